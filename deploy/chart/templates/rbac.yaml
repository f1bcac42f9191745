{{- $name := include "issuer-discovery.name" . -}}
{{- $templates := (.Values.config | default dict).issuerTemplates -}}
{{- $server := dict "kind" "ServiceAccount" "name" (include "issuer-discovery.serverAccount" .) "namespace" .Release.Namespace -}}
{{- $publisher := dict "kind" "ServiceAccount" "name" (include "issuer-discovery.publisherAccount" .) "namespace" .Release.Namespace -}}
{{- $hasServer := include "issuer-discovery.hasServer" . -}}
{{- /* The pod of helm test has this account too. */ -}}
{{- if and (or $hasServer (include "issuer-discovery.clientFlags" .)) (ne (toString (.Values.serviceAccount).create) "false") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "issuer-discovery.namedMetadata" (list . $server.name dict (.Values.serviceAccount).annotations) | nindent 2 }}
{{- end }}
{{- if ne (toString (.Values.rbac).create) "false" }}
{{- if and $hasServer (eq .Values.authorizationMode "RBAC") }}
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
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "issuer-discovery.metadata" (list . "-state") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-state}
subjects:
{{- if $hasServer }}
- {{ toJson $server }}
{{- end }}
{{- if .Values.publisher.enabled }}
- {{ toJson $publisher }}
{{- end }}
{{- end }}

{{- /* The rules for reading objects in each namespace, and under "*" in all. */}}
{{- $reads := dict }}
{{- range $templates }}
  {{- $rule := dict "resources" (list (printf "%ss" (lower .objects.kind))) "verbs" (list "list" "watch") }}
  {{- with .objects.name }}{{ $_ := set $rule "resourceNames" (list .) }}{{ end }}
  {{- range .objects.namespaces | default (list "*") }}
    {{- $_ := set $reads . (append (get $reads . | default list) $rule | uniq) }}
  {{- end }}
{{- end }}
{{- $readers := concat (ternary list (list $server) (empty .Values.replicas)) (ternary (list $publisher) list .Values.publisher.enabled) }}
{{- range $namespace, $rules := $reads }}
{{- $rules = append $rules (dict "resources" (list "events") "verbs" (list "create")) }}
{{ include "issuer-discovery.grant" (dict "root" $ "suffix" "objects" "namespace" $namespace "rules" $rules "subjects" $readers) }}
{{- end }}

{{- /* The names of the ConfigMaps to write in each namespace, unless they are another cluster's. */}}
{{- $writes := dict }}
{{- if not (or .Values.publisher.destinationKubeconfigSecret (contains "\"--destination-kubeconfig" (toJson .Values.publisher.extraArgs))) }}
  {{- range include "issuer-discovery.configMapDestinations" . | fromJsonArray }}
    {{- $_ := set $writes .namespace (append (get $writes .namespace | default list) .name) }}
  {{- end }}
{{- end }}
{{- range $namespace, $names := $writes }}
{{- $update := dict "resources" (list "configmaps") "verbs" (list "get" "update") }}
{{- if not (has "*" $names) }}{{ $_ := set $update "resourceNames" (uniq $names) }}{{ end }}
{{- /* RBAC can't limit create to a name. */}}
{{- $rules := list $update (dict "resources" (list "configmaps") "verbs" (list "create")) }}
{{ include "issuer-discovery.grant" (dict "root" $ "suffix" "copies" "namespace" $namespace "rules" $rules "subjects" (list $publisher)) }}
{{- end }}
{{- end }}
