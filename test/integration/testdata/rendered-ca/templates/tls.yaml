{{- $ca := genCA "issuer-discovery CA" 3650 -}}
{{- $host := printf "issuer-discovery.%s" .Release.Namespace -}}
{{- $names := list "issuer-discovery" $host (print $host ".svc") (print $host ".svc.cluster.local") -}}
{{- range $suffix, $pair := dict "ca" $ca "tls" (genSignedCert "issuer-discovery" nil $names 3650 $ca) }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: issuer-discovery-{{ $suffix }}
  labels: {app.kubernetes.io/name: issuer-discovery}
  annotations: {checksum/ca-and-names: {{ printf "%s %s" $ca.Cert (sortAlpha $names | join " ") | sha256sum | quote }}}
data:
  tls.crt: {{ b64enc $pair.Cert }}
  tls.key: {{ b64enc $pair.Key }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: issuer-discovery-ca, labels: {app.kubernetes.io/name: issuer-discovery}}
data:
  ca.crt: {{ quote $ca.Cert }}
