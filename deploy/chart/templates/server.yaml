{{- define "issuer-discovery.serveArgs" -}}
- serve
- --listen-address=:8443
- --authorization-mode={{ .Values.authorizationMode }}
- --shutdown-delay={{ int .Values.shutdownDelaySeconds }}s
{{- /* An upgrade with --reuse-values may lack it. */}}
{{- with .Values.maxConnections }}
- --max-connections={{ int . }}
{{- end }}
{{- if .Values.tls.enabled }}
- --tls-cert-file=/etc/issuer-discovery/tls/tls.crt
- --tls-private-key-file=/etc/issuer-discovery/tls/tls.key
{{- else }}
- --insecure-http
{{- end }}
{{- /* The load balancers of GKE and AWS ask the serving port for /, and want a 200. */}}
{{- if or .Values.ingress.enabled .Values.httpRoute.enabled }}
- --health-check-path=/
{{- end }}
{{- if (.Values.reviews).enabled }}
- --review-address=:8444
- --review-policy-file=/etc/issuer-discovery/config/policies.yaml
{{- end }}
{{- range .Values.apiAudiences }}
- {{ include "issuer-discovery.flag" (list "api-audiences" .) }}
{{- end }}
{{- with and (not .Values.config) (include "issuer-discovery.jwksURI" .) }}
- {{ include "issuer-discovery.flag" (list "service-account-jwks-uri" .) }}
{{- end }}
{{ include "issuer-discovery.commonArgs" . }}
{{- with .Values.extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- if include "issuer-discovery.hasServer" . -}}
{{- $scheme := ternary "https" "http" .Values.tls.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "issuer-discovery.metadata" (list . "" dict .Values.deploymentAnnotations) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- include "issuer-discovery.pods" (dict "root" . "component" "server" "account" (include "issuer-discovery.serverAccount" .) "args" (include "issuer-discovery.serveArgs" .) "env" .Values.extraEnv "tls" .Values.tls.enabled) | nindent 2 }}
---
{{- $service := .Values.service }}
{{- /* GKE's Ingress reads this annotation, and not appProtocol. */}}
{{- $protocol := ternary (dict "cloud.google.com/app-protocols" `{"https":"HTTPS"}`) (dict) (and .Values.ingress.enabled .Values.tls.enabled) }}
{{- if include "issuer-discovery.hasServersTransport" . }}
  {{- $transport := regexReplaceAll "-+" (printf "%s-%s@kubernetescrd" .Release.Namespace (include "issuer-discovery.name" .)) "-" }}
  {{- $_ := set $protocol "traefik.ingress.kubernetes.io/service.serverstransport" $transport }}
{{- end }}
{{- /* GKE's Gateway knows only the upper case. */}}
{{- $appProtocol := ternary "HTTPS" $scheme (and .Values.httpRoute.enabled .Values.tls.enabled) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "issuer-discovery.metadata" (list . "" $service.labels (merge (dict) ($service.annotations | default dict) $protocol)) | nindent 2 }}
spec:
  type: {{ $service.type }}
  {{- range $field := list "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" "ipFamilyPolicy" }}
  {{- with get $service $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "issuer-discovery.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
  - {name: {{ $scheme }}, appProtocol: {{ $appProtocol }}, port: {{ int $service.port }}, targetPort: documents{{ with $service.nodePort }}, nodePort: {{ int . }}{{ end }}}
{{- $budget := mergeOverwrite (dict "enabled" true "maxUnavailable" 1 "minAvailable" "") (.Values.podDisruptionBudget | default dict) }}
{{- if and $budget.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "issuer-discovery.metadata" (list . "") | nindent 2 }}
spec:
  {{- ternary "maxUnavailable" "minAvailable" (eq (toString $budget.minAvailable) "") | pick $budget | toYaml | nindent 2 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "issuer-discovery.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
{{- end }}
{{- end }}
