{{- if (.Values.reviews).enabled -}}
{{- $networkPolicy := .Values.reviews.networkPolicy | default dict -}}
{{- $scheme := ternary "https" "http" .Values.tls.enabled -}}
{{- /* A Service of its own, so that exposing the documents never exposes the reviews. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "issuer-discovery.namedMetadata" (list . (include "issuer-discovery.reviewsName" .)) | nindent 2 }}
spec:
  selector:
    {{- include "issuer-discovery.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
  - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: {{ .Values.reviews.port | default 443 | int }}, targetPort: reviews}
{{- if or $networkPolicy.enabled .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "issuer-discovery.metadata" (list . "-reviews") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "issuer-discovery.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8444, protocol: TCP}]
    {{- with ternary $networkPolicy.from .Values.networkPolicy.from (not (empty $networkPolicy.enabled)) }}
    from:
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if not .Values.networkPolicy.enabled }}
  {{- /* A policy closes every port that none opens. */}}
  - ports: [{port: 8443, protocol: TCP}{{ if not (include "issuer-discovery.closesAdminPort" .) }}, {port: 8081, protocol: TCP}{{ end }}]
  {{- end }}
{{- end }}
{{- end }}
