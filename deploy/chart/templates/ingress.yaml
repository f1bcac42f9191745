{{- if .Values.ingress.enabled -}}
{{- $routes := include "issuer-discovery.routes" . | fromJson -}}
{{- $backendProtocol := ternary (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") (dict) .Values.tls.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "issuer-discovery.metadata" (list . "" dict (merge (dict) (.Values.ingress.annotations | default dict) $backendProtocol)) | nindent 2 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
  - hosts: {{ keys $routes | sortAlpha | toJson }}
    {{- with .Values.ingress.tlsSecretName }}
    secretName: {{ quote . }}
    {{- end }}
  rules:
  {{- range $host, $paths := $routes }}
  - host: {{ quote $host }}
    http:
      paths:
      {{- range $paths }}
      {{- /* ingress-nginx refuses a dot in a Prefix path. The other type is exact on some controllers, so each document is named. */}}
      {{- $plain := regexMatch `^[\w/-]*$` . }}
      {{- range ternary (list .) (list . (print . "/.well-known/openid-configuration") (print . "/openid/v1/jwks")) $plain }}
      - path: {{ quote . }}
        pathType: {{ ternary "Prefix" "ImplementationSpecific" $plain }}
        backend:
          service:
            name: {{ include "issuer-discovery.name" $ }}
            port: {number: {{ int $.Values.service.port }}}
      {{- end }}
      {{- end }}
  {{- end }}
{{- end }}
{{- if include "issuer-discovery.hasServersTransport" . }}
---
apiVersion: traefik.io/v1alpha1
kind: ServersTransport
metadata:
  {{- include "issuer-discovery.metadata" (list . "") | nindent 2 }}
spec:
  serverName: {{ include "issuer-discovery.serviceHost" . }}
  {{- /* Traefik before 3.4 would refuse its successor, rootCAs. */}}
  rootCAsSecrets: [{{ include "issuer-discovery.tlsSecret" . | quote }}]
{{- end }}
