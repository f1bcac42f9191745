{{- $name := include "issuer-discovery.name" . -}}
{{- $templates := (.Values.config | default dict).issuerTemplates -}}
{{- $server := dict "kind" "ServiceAccount" "name" (include "issuer-discovery.serverAccount" .) "namespace" .Release.Namespace -}}
{{- $publisher := dict "kind" "ServiceAccount" "name" (include "issuer-discovery.publisherAccount" .) "namespace" .Release.Namespace -}}
{{- if ne (toString (.Values.serviceAccount).create) "false" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "issuer-discovery.namedMetadata" (list . $server.name dict (.Values.serviceAccount).annotations) | nindent 2 }}
{{- end }}
{{- if ne (toString (.Values.rbac).create) "false" }}
{{- if eq .Values.authorizationMode "RBAC" }}
{{- $clusterName := printf "%s:%s:reviews" .Release.Namespace $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "issuer-discovery.labels" (list . dict) | nindent 4 }}
rules:
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "issuer-discovery.labels" (list . dict) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName | quote }}}
subjects:
- {{ toJson $server }}
{{- end }}
{{- if .Values.state.configMaps }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "issuer-discovery.metadata" (list . "-state") | nindent 2 }}
rules:
{{- /* A record's name comes from its issuer, and RBAC can't match a prefix. */}}
- {apiGroups: [""], resources: [configmaps], verbs: [list, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "issuer-discovery.metadata" (list . "-state") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-state}
subjects:
- {{ toJson $server }}
{{- if .Values.publisher.enabled }}
- {{ toJson $publisher }}
{{- end }}
{{- end }}
{{- /* The resources to read in each namespace, and under "*" in all. */}}
{{- $watched := dict }}
{{- range $template := $templates }}
  {{- range .objects.namespaces | default (list "*") }}
    {{- $_ := set $watched . (append (get $watched . | default list) (printf "%ss" (lower $template.objects.kind)) | uniq) }}
  {{- end }}
{{- end }}
{{- range $namespace, $resources := $watched }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") }}
{{- $metadata := dict "name" (printf "%s:%s:objects" $.Release.Namespace $name) "labels" (include "issuer-discovery.labels" (list $ dict) | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
- {apiGroups: [""], resources: {{ toJson $resources }}, verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects:
{{- if $.Values.replicas }}
- {{ toJson $server }}
{{- end }}
{{- if $.Values.publisher.enabled }}
- {{ toJson $publisher }}
{{- end }}
{{- end }}
{{- end }}
