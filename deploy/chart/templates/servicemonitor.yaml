{{- if .Values.serviceMonitor.enabled -}}
{{- /* A Service of its own, so that exposing the documents never exposes the admin port. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "issuer-discovery.metadata" (list . "-admin" (dict "app.kubernetes.io/component" "admin")) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "issuer-discovery.selector" . | nindent 4 }}
  ports:
  - {name: admin, port: 8081, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "issuer-discovery.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "issuer-discovery.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
  - port: admin
    path: /metrics
    {{- range $field := list "interval" "scrapeTimeout" }}
    {{- with get $.Values.serviceMonitor $field }}
    {{- dict $field . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    {{- range $field := list "relabelings" "metricRelabelings" }}
    {{- with get $.Values.serviceMonitor $field }}
    {{ $field }}:
    {{- include "issuer-discovery.withDefaults" (list . (dict "action" "replace")) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
