{{- $name := include "issuer-discovery.name" . -}}
{{- $certManager := .Values.tls.certManager | default dict -}}
{{- if and (include "issuer-discovery.hasServer" .) .Values.tls.enabled (or $certManager.issuerRef $certManager.createCA) -}}
{{- if $certManager.createCA }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "issuer-discovery.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "issuer-discovery.metadata" (list . "-root") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-root
  duration: 87600h
  {{- /* With the same key, clients' copies of the CA outlast its renewal. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "issuer-discovery.metadata" (list . "") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-root}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "issuer-discovery.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "issuer-discovery.tlsSecret" . | quote }}
  dnsNames: {{ include "issuer-discovery.dnsNames" . }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- $certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- end }}
