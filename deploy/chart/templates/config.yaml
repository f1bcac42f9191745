{{- /* The pods reload this, so they carry no checksum of it and a change restarts none. */ -}}
{{- /* Argo CD sees no change in a hook, so a new name for the certificate has to show in some other object. */ -}}
{{- $names := dict "checksum/dns-names" (include "issuer-discovery.dnsNames" . | sha256sum) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "issuer-discovery.metadata" (list . "" dict (and (include "issuer-discovery.ownCA" .) $names)) | nindent 2 }}
data:
  {{- if .Values.config }}
  config.yaml: |
    {{- merge (dict "apiVersion" "issuer-discovery/v1" "kind" "Configuration") .Values.config | toYaml | nindent 4 }}
  {{- end }}
  {{- if (.Values.reviews).enabled }}
  policies.yaml: |
    {{- dict "apiVersion" "issuer-discovery/v1" "kind" "ReviewPolicies" "policies" (.Values.reviews.policies | default list) | toYaml | nindent 4 }}
  {{- end }}
  revoked-keys: |
    # Key IDs to withdraw, one a line.
    {{- range .Values.revokedKeyIDs }}
    {{ . }}
    {{- end }}
