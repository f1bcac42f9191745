{{/*
An upgrade with --reuse-values has only the values of the chart that was installed, so every template
allows for a missing one.
*/}}

{{/* Short enough for the longest suffix that a Service gets. */}}
{{- define "issuer-discovery.name" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name)) -}}
{{- $name = $name | replace "." "-" | trunc 57 | trimAll "-" -}}
{{- /* Before Kubernetes 1.36 a Service's name must start with a letter. One that the cluster has taken stays. */ -}}
{{- if and (regexMatch "^[0-9]" $name) (not .Values.fullnameOverride) (not (lookup "v1" "Service" .Release.Namespace $name)) -}}
  {{- $name = printf "oidc-%s" $name | trunc 57 | trimAll "-" -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "issuer-discovery.reviewsName" -}}
{{ include "issuer-discovery.name" . | trunc 55 | trimSuffix "-" }}-reviews
{{- end -}}

{{/*
Not empty unless the release only writes ConfigMaps, for another release to serve. Any other server with 0 replicas is just
scaled down, and keeps its Service and its CA.
*/}}
{{- define "issuer-discovery.hasServer" -}}
{{- $v := .Values -}}
{{- $isReached := or $v.ingress.enabled $v.httpRoute.enabled ($v.reviews).enabled (ne $v.service.type "ClusterIP") -}}
{{ if or $v.replicas $isReached (not (include "issuer-discovery.configMapDestinations" . | fromJsonArray)) }}true{{ end }}
{{- end -}}

{{- define "issuer-discovery.serverAccount" -}}
{{ (.Values.serviceAccount).name | default (include "issuer-discovery.name" .) }}
{{- end -}}

{{- define "issuer-discovery.publisherAccount" -}}
{{ .Values.publisher.serviceAccountName | default (printf "%s-publisher" (include "issuer-discovery.name" .)) }}
{{- end -}}

{{- define "issuer-discovery.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimAll "-." | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's labels. It takes a list of the root and the object's own. */}}
{{- define "issuer-discovery.labels" -}}
{{- $root := first . -}}
{{- $chart := printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" -}}
{{- $fixed := merge (include "issuer-discovery.selector" $root | fromYaml) (dict "app.kubernetes.io/managed-by" $root.Release.Service "helm.sh/chart" $chart) -}}
{{ merge $fixed (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml }}
{{- end -}}

{{/* An object's metadata. It takes a list of the root, the name's suffix, and maybe labels and annotations. */}}
{{- define "issuer-discovery.metadata" -}}
{{- include "issuer-discovery.namedMetadata" (concat (list (first .) (print (include "issuer-discovery.name" (first .)) (index . 1))) (slice . 2)) -}}
{{- end -}}

{{/* The same with a whole name. */}}
{{- define "issuer-discovery.namedMetadata" -}}
{{- $arguments := concat . (list dict dict) -}}
name: {{ index . 1 | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "issuer-discovery.labels" (list (first .) (index $arguments 2)) | nindent 2 }}
{{- with index $arguments 3 }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "issuer-discovery.serviceHost" -}}
{{ include "issuer-discovery.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "issuer-discovery.serviceURL" -}}
{{ ternary "https" "http" .Values.tls.enabled }}://{{ include "issuer-discovery.serviceHost" . }}
{{- if ne (int .Values.service.port) (ternary 443 80 .Values.tls.enabled) }}:{{ int .Values.service.port }}{{ end }}
{{- end -}}

{{/* Not empty if a public host of an issuer leads here. */}}
{{- define "issuer-discovery.exposed" -}}
{{ if and (or .Values.ingress.enabled .Values.httpRoute.enabled (ne .Values.service.type "ClusterIP")) (include "issuer-discovery.routes" . | fromJson) }}true{{ end }}
{{- end -}}

{{/* A default issuer resolves to kube-apiserver, so jwks_uri is built only on an issuer that leads here. */}}
{{- define "issuer-discovery.jwksURI" -}}
{{- if .Values.jwksURI -}}
{{ .Values.jwksURI }}
{{- else if not (include "issuer-discovery.exposed" .) -}}
{{ include "issuer-discovery.serviceURL" . }}/openid/v1/jwks
{{- else -}}
  {{- $issuers := .Values.issuers | default list -}}
  {{- $routes := include "issuer-discovery.routes" . | fromJson -}}
  {{- $routed := list -}}
  {{- range $issuers -}}
    {{- if hasKey $routes ((urlParse .).hostname | lower | trimSuffix ".") -}}
      {{- $routed = append $routed . -}}
    {{- end -}}
  {{- end -}}
  {{- if and $routed (lt (len $routed) (len $issuers)) -}}
{{ first $routed | trimSuffix "/" }}/openid/v1/jwks
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
The paths to route for each public host, as JSON. A fleet takes whole hosts, so that its routes
don't grow with it. A host with placeholders becomes a wildcard.
*/}}
{{- define "issuer-discovery.routes" -}}
{{- $urls := append (.Values.issuers | default list) .Values.jwksURI -}}
{{- range (.Values.config | default dict).issuers -}}
  {{- $urls = concat $urls (list .url .jwksURI) (.additionalURLs | default list) -}}
{{- end -}}
{{- range (.Values.config | default dict).issuerTemplates -}}
  {{- range compact (list .url .jwksURI) -}}
    {{- $urls = append $urls (regexReplaceAll `^https://[^/]*\}` . "https://*") -}}
  {{- end -}}
{{- end -}}
{{- $routes := dict -}}
{{- range compact $urls -}}
  {{- $url := urlParse . -}}
  {{- $host := lower $url.hostname | trimSuffix "." -}}
  {{- $path := ternary "/" (trimSuffix "/" $url.path | default "/") (not (empty $.Values.config)) -}}
  {{- if not (or (regexMatch `^kubernetes(\.default)?$|\.svc$|^[0-9.]+$|:` $host) (hasSuffix (printf ".svc.%s" $.Values.clusterDomain | lower | trimSuffix ".") $host)) -}}
    {{- $_ := set $routes $host (append (get $routes $host | default list) $path | uniq) -}}
  {{- end -}}
{{- end -}}
{{- toJson $routes -}}
{{- end -}}

{{- define "issuer-discovery.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" (include "issuer-discovery.name" .)) }}
{{- end -}}

{{/* Not empty if the chart makes the certificate. */}}
{{- define "issuer-discovery.ownCA" -}}
{{ if and (include "issuer-discovery.hasServer" .) .Values.tls.enabled (not .Values.tls.secretName) (not (.Values.tls.certManager).issuerRef) (not (.Values.tls.certManager).createCA) }}true{{ end }}
{{- end -}}

{{- define "issuer-discovery.caConfigMap" -}}
{{ if include "issuer-discovery.ownCA" . }}{{ include "issuer-discovery.name" . }}-ca{{ else }}{{ .Values.tls.caConfigMap }}{{ end }}
{{- end -}}

{{/* The names for the pods' certificate, as JSON. */}}
{{- define "issuer-discovery.dnsNames" -}}
{{- $host := include "issuer-discovery.serviceHost" . -}}
{{- $public := include "issuer-discovery.routes" . | fromJson | keys | sortAlpha -}}
{{- $extra := .Values.tls.extraDNSNames | default list -}}
{{- $names := concat (list $host (printf "%s.%s" $host .Values.clusterDomain)) $extra -}}
{{- if (.Values.reviews).enabled -}}
  {{- $reviews := printf "%s.%s.svc" (include "issuer-discovery.reviewsName" .) .Release.Namespace -}}
  {{- $names = concat $names (list $reviews (printf "%s.%s" $reviews .Values.clusterDomain)) -}}
{{- end -}}
{{- /* Such a Service is reached under the public names, with nothing in front of it to end TLS. */ -}}
{{- if ne .Values.service.type "ClusterIP" -}}
  {{- $names = concat $names $public -}}
{{- end -}}
{{- if (.Values.tls.certManager).publicNamesOnly -}}
  {{- $names = concat $public $extra -}}
{{- end -}}
{{- uniq $names | toJson -}}
{{- end -}}

{{/* The same with the Service's short names, which only the chart's own CA would sign. */}}
{{- define "issuer-discovery.ownDNSNames" -}}
{{- $name := include "issuer-discovery.name" . -}}
{{ concat (include "issuer-discovery.dnsNames" . | fromJsonArray) (list (printf "%s.%s" $name .Release.Namespace) $name) | uniq | toJson }}
{{- end -}}

{{/* Not empty if the admin port, which lists a fleet's tenants, gets a NetworkPolicy of its own. */}}
{{- define "issuer-discovery.closesAdminPort" -}}
{{ if and .Values.config (not .Values.networkPolicy.enabled) (ne (toString .Values.networkPolicy.closeAdminPort) "false") }}true{{ end }}
{{- end -}}

{{/*
Not empty if the chart tells Traefik how to check the pods' certificate. Left alone, Traefik expects a pod's IP address in it.
The chart knows the CA and the names only of a certificate that it has asked for.
*/}}
{{- define "issuer-discovery.hasServersTransport" -}}
{{- $v := .Values -}}
{{- $isKnown := or (include "issuer-discovery.ownCA" .) (and $v.tls.enabled ($v.tls.certManager).createCA) -}}
{{- $hasTraefik := .Capabilities.APIVersions.Has "traefik.io/v1alpha1/ServersTransport" -}}
{{- $hasOwn := hasKey ($v.service.annotations | default dict) "traefik.ingress.kubernetes.io/service.serverstransport" -}}
{{ if and $v.ingress.enabled $isKnown $hasTraefik (not $hasOwn) }}true{{ end }}
{{- end -}}

{{/* A list of mappings as YAML, each with the defaults that it lacks. Argo CD reports one that the apiserver adds as a difference. */}}
{{- define "issuer-discovery.withDefaults" -}}
{{- $items := list -}}
{{- range $given := first . -}}
  {{- $item := deepCopy (last $) -}}
  {{- range $key, $value := $given }}{{ $_ := set $item $key $value }}{{ end -}}
  {{- $items = append $items $item -}}
{{- end -}}
{{- toYaml $items -}}
{{- end -}}
