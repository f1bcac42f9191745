{{- /*
Not empty if the CA belongs to this Helm release, because an earlier chart rendered it. It then stays there, and Helm goes on signing with it:
Helm deletes what leaves a release unless a hook has marked it, and Helm 3 can't roll back past such an object.
lookup finds nothing for helm template or Argo CD, and a CA that the Job has made belongs to no release.
*/ -}}
{{- define "issuer-discovery.inheritsCA" -}}
{{- $found := lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" (include "issuer-discovery.name" .)) -}}
{{ if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name }}true{{ end }}
{{- end -}}

{{- if and (include "issuer-discovery.ownCA" .) (include "issuer-discovery.inheritsCA" .) -}}
{{- $name := include "issuer-discovery.name" . -}}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data -}}
{{- $ca := buildCustomCert (get $stored "tls.crt") (get $stored "tls.key") -}}
{{- $names := include "issuer-discovery.ownDNSNames" . | fromJsonArray -}}
{{- $issuedFor := printf "%s %s" $ca.Cert (sortAlpha $names | join " ") | sha256sum -}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) -}}
{{- $certificate := dict -}}
{{- if eq (dig "metadata" "annotations" "checksum/ca-and-names" "" $kept) $issuedFor -}}
  {{- $certificate = buildCustomCert (get $kept.data "tls.crt") (get $kept.data "tls.key") -}}
{{- else -}}
  {{- $certificate = genSignedCert $name nil $names 3650 $ca -}}
{{- end -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "issuer-discovery.metadata" (list . "-ca") | nindent 2 }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "issuer-discovery.metadata" (list . "-tls" dict (dict "checksum/ca-and-names" $issuedFor)) | nindent 2 }}
data:
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- /* Traefik reads the CA from the Secret. */}}
  ca.crt: {{ b64enc $ca.Cert }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "issuer-discovery.metadata" (list . "-ca") | nindent 2 }}
data:
  ca.crt: {{ quote $ca.Cert }}
{{- end }}
