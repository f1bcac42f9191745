{{- if .Values.httpRoute.enabled -}}
{{- $name := include "issuer-discovery.name" . -}}
{{- /* A route's paths apply to all its hosts, so each host has a route of its own. */ -}}
{{- range $host, $paths := include "issuer-discovery.routes" . | fromJson }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "issuer-discovery.metadata" (list $ (printf "-%s" $host | replace "*" "wildcard")) | nindent 2 }}
spec:
  parentRefs:
  {{- include "issuer-discovery.withDefaults" (list $.Values.httpRoute.parentRefs (dict "group" "gateway.networking.k8s.io" "kind" "Gateway")) | nindent 2 }}
  hostnames: [{{ quote $host }}]
  rules:
  - matches:
    {{- range $paths }}
    - path: {type: PathPrefix, value: {{ quote . }}}
    {{- end }}
    backendRefs:
    - {group: "", kind: Service, name: {{ $name }}, port: {{ int $.Values.service.port }}, weight: 1}
{{- end }}
{{- if .Values.tls.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- include "issuer-discovery.metadata" (list . "") | nindent 2 }}
spec:
  targetRefs:
  - {group: "", kind: Service, name: {{ $name }}}
  validation:
    {{- $public := (.Values.tls.certManager).publicNamesOnly }}
    hostname: {{ ternary (include "issuer-discovery.routes" . | fromJson | keys | sortAlpha | first | toString | replace "*" "any") (include "issuer-discovery.serviceHost" .) (not (empty $public)) }}
    {{- if and $public (not .Values.tls.caConfigMap) }}
    wellKnownCACertificates: System
    {{- else }}
    caCertificateRefs:
    - group: ""
      kind: ConfigMap
      name: {{ include "issuer-discovery.caConfigMap" . | required "httpRoute.enabled with a certificate of your own needs tls.caConfigMap, so that the gateway can check it; or set tls.enabled=false" | quote }}
    {{- end }}
{{- end }}
{{- end }}
