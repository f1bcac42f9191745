{{- if include "issuer-discovery.closesAdminPort" . -}}
{{- $v := .Values -}}
{{- $components := dict "server" (include "issuer-discovery.hasServer" .) "publisher" $v.publisher.enabled -}}
{{- range $component, $runs := $components }}
{{- if $runs }}
{{- $isServer := eq $component "server" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "issuer-discovery.metadata" (list $ (printf "-%s-admin" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "issuer-discovery.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  policyTypes: [Ingress]
  ingress:
  {{- /* No policy keeps out the pod's own node, so the kubelet's probes need no rule. */}}
  - ports: [{port: 8081, protocol: TCP}]
    from:
    {{- prepend ($v.networkPolicy.adminFrom | default list) (dict "podSelector" dict) | toYaml | nindent 4 }}
  {{- /* A policy closes every port that none opens. That of the reviews decides for the server's others. */}}
  {{- if not (and $isServer ($v.reviews).enabled (($v.reviews).networkPolicy).enabled) }}
  - ports:
    - {port: 1, endPort: 8080, protocol: TCP}
    - {port: 8082, endPort: 65535, protocol: TCP}
    - {protocol: UDP}
    - {protocol: SCTP}
  {{- if $isServer }}
  {{- /* The known ports again, for a network plugin that has no ranges. */}}
  - ports:
    - {port: 8443, protocol: TCP}
    - {port: 8444, protocol: TCP}
    {{- range $v.extraContainers }}
    {{- range .ports }}
    {{- if ne (int .containerPort) 8081 }}
    - {port: {{ int .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
    {{- end }}
    {{- end }}
    {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
