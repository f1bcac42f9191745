{{- /* The Job's spec. Its labels keep its pod out of the Services, the budget and the NetworkPolicies. */ -}}
{{- define "issuer-discovery.tlsJob" -}}
{{- $v := .root.Values -}}
{{- $name := include "issuer-discovery.name" .root -}}
{{- $selector := include "issuer-discovery.selector" .root | fromYaml -}}
{{- $labels := dict "app.kubernetes.io/name" "issuer-discovery-tls-job" "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/component" "tls-job" -}}
{{- /* A mesh's sidecar would keep the Job from ending. */ -}}
{{- $noSidecar := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" -}}
backoffLimit: 2
activeDeadlineSeconds: 600
{{- /* With kubectl apply, a Job that finished in the last 5 minutes runs again only if it is deleted first. */}}
ttlSecondsAfterFinished: 300
template:
  metadata:
    labels:
      {{- merge $labels $noSidecar ($v.podLabels | default dict) ($v.commonLabels | default dict) | toYaml | nindent 6 }}
    annotations:
      linkerd.io/inject: disabled
      consul.hashicorp.com/connect-inject: "false"
  spec:
    restartPolicy: Never
    serviceAccountName: {{ quote .account }}
    {{- /* Affinity to or against the server's pods could leave this one without a node. */}}
    {{- $placed := set (omit $v "affinity") "affinity" (pick ($v.affinity | default dict) "nodeAffinity") }}
    {{- include "issuer-discovery.podFields" (dict "Values" $placed) | nindent 4 }}
    containers:
    - name: tls
      {{- include "issuer-discovery.containerFields" .root | nindent 6 }}
      terminationMessagePolicy: FallbackToLogsOnError
      args:
      - chart-tls
      - {{ quote .root.Release.Namespace }}
      - {{ quote $name }}
      {{- range include "issuer-discovery.ownDNSNames" .root | fromJsonArray }}
      - {{ include "issuer-discovery.flag" (list "dns-name" .) }}
      {{- end }}
      {{- $pairs := list }}
      {{- range $key, $value := merge $selector ($v.commonLabels | default dict) }}
        {{- $pairs = append $pairs (printf "%s=%s" $key $value) }}
      {{- end }}
      - {{ include "issuer-discovery.flag" (list "labels" (join "," $pairs)) }}
{{- end -}}

{{- if and (include "issuer-discovery.ownCA" .) (not (include "issuer-discovery.inheritsCA" .)) -}}
{{- $name := include "issuer-discovery.name" . -}}
{{- $account := .Values.tls.jobServiceAccountName | default (printf "%s-tls-job" $name) -}}
{{- /* It runs first, because pods can't start without the Secret, and Argo CD prunes what it hasn't marked yet. */ -}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- if not .Values.tls.jobServiceAccountName }}
{{- $metadata := include "issuer-discovery.namedMetadata" (list . $account dict (merge (dict "helm.sh/hook-weight" "-1") $hook)) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
{{- /* The Job creates by server-side apply, so the names limit create too. */}}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-ca, {{ $name }}-tls], verbs: [get, create, patch, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [get, create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $account }}}
subjects:
- {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
{{- $spec := include "issuer-discovery.tlsJob" (dict "root" . "account" $account) }}
{{- /* kubectl apply can't change a Job's pod, so another spec gets another name. */}}
{{- $job := printf "%s-tls-%s" (trunc 50 $name | trimSuffix "-") (sha256sum $spec | trunc 8) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "issuer-discovery.namedMetadata" (list . $job dict (merge (dict "helm.sh/hook-output-log-policy" "hook-failed") $hook)) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
