{{- /* Combinations of values that the schema can't explain. All are reported together. */ -}}
{{- $v := .Values -}}
{{- $open := eq $v.authorizationMode "AlwaysAllow" -}}
{{- $problems := list -}}
{{- $hasServer := include "issuer-discovery.hasServer" . -}}

{{- range $name := list "ingress" "httpRoute" -}}
  {{- if (get $v $name).enabled -}}
    {{- if not $open -}}
      {{- $problems = append $problems (printf "%s.enabled needs authorizationMode=AlwaysAllow: relying parties outside the cluster send no token" $name) -}}
    {{- end -}}
    {{- if not (and (or $v.issuers $v.config) (include "issuer-discovery.routes" $ | fromJson)) -}}
      {{- $problems = append $problems (printf "%s.enabled needs an explicit issuer with a public host name, such as issuers={https://oidc.example.com}: a cluster's default issuer resolves to kube-apiserver" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and $v.httpRoute.enabled (not $v.httpRoute.parentRefs) -}}
  {{- $problems = append $problems "httpRoute.enabled needs httpRoute.parentRefs, to name the Gateway" -}}
{{- end -}}

{{- if $v.config -}}
  {{- if not (or $v.config.issuers $v.config.issuerTemplates) -}}
    {{- $problems = append $problems "config lists no issuers; add one with a url and sources, or add issuerTemplates" -}}
  {{- end -}}
  {{- range $v.config.issuerTemplates -}}
    {{- range $url := compact (list .url .jwksURI) -}}
      {{- if and $v.ingress.enabled (regexMatch `^https://[^/]*\.\{` $url) -}}
        {{- $problems = append $problems (printf "ingress.enabled can't route %s: an Ingress has a wildcard only for a host's first label; put the placeholders in the path, or use httpRoute" $url) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if and $hasServer (not $open) -}}
    {{- $problems = append $problems "config needs authorizationMode=AlwaysAllow: one cluster's RBAC can't speak for the others" -}}
  {{- end -}}
  {{- if and $v.publisher.enabled (not (or $v.state.configMaps $v.state.emptyDir)) -}}
    {{- $problems = append $problems "publisher.enabled with config needs a store, such as state.configMaps, to find the copies of the issuers that are removed later" -}}
  {{- end -}}
  {{- $own := merge (pick $v "issuers" "jwksURI" "keyRetention" "extraMetadata") (dict "sources.keyFiles" $v.sources.keyFiles "sources.jwksURLs" $v.sources.jwksURLs "publisher.destination" $v.publisher.destination) -}}
  {{- range $name, $value := $own -}}
    {{- if $value -}}
      {{- $problems = append $problems (printf "%s has no effect with config; set it on each entry of config.issuers" $name) -}}
    {{- end -}}
  {{- end -}}
{{- else -}}
  {{- if not (or $v.sources.apiserver $v.sources.keyFiles $v.sources.jwksURLs) -}}
    {{- $problems = append $problems "sources names no source of keys; turn sources.apiserver on, or add a key file or a JWKS URL" -}}
  {{- end -}}
  {{- if not (or $v.sources.apiserver $v.issuers) -}}
    {{- $problems = append $problems "sources.apiserver=false needs issuers: there is no cluster to take the issuer from" -}}
  {{- end -}}
  {{- if and $v.publisher.enabled (not $v.publisher.destination) -}}
    {{- $problems = append $problems "publisher.enabled needs publisher.destination, such as s3://bucket/prefix" -}}
  {{- end -}}
  {{- if and $hasServer (hasPrefix "http://" (include "issuer-discovery.jwksURI" .)) -}}
    {{- $problems = append $problems "tls.enabled=false needs ingress, httpRoute or jwksURI: jwks_uri must be https, and the Service wouldn't be" -}}
  {{- end -}}
{{- end -}}
{{- if and $v.publisher.destinationKubeconfigSecret (not (include "issuer-discovery.configMapDestinations" . | fromJsonArray)) -}}
  {{- $problems = append $problems "publisher.destinationKubeconfigSecret needs publisher.enabled, and a configmap:// destination or publishTo" -}}
{{- end -}}

{{- $policyNames := dict -}}
{{- range $policy := ($v.reviews).policies -}}
  {{- if hasKey $policyNames .name -}}
    {{- $problems = append $problems (printf "two review policies have the name %s" .name) -}}
  {{- end -}}
  {{- $_ := set $policyNames .name true -}}
  {{- $issuers := dict }}{{ $prefixes := dict }}{{ $pairs := dict -}}
  {{- range .allow -}}
    {{- if and $v.config (not .issuer) -}}
      {{- $problems = append $problems (printf "the review policy %s needs an issuer in each rule, because config can have several" $policy.name) -}}
    {{- end -}}
    {{- /* Without config there is one issuer, however the rules name it. */ -}}
    {{- $issuer := ternary "" (toString .issuer) (empty $v.config) -}}
    {{- $_ = list (set $issuers $issuer true) (set $prefixes .usernamePrefix true) (set $pairs (print $issuer " " .usernamePrefix) true) -}}
  {{- end -}}
  {{- $named := list }}{{ range .allow }}{{ $named = append $named .issuer | compact | uniq }}{{ end -}}
  {{- if or (ne (len $pairs) (len $issuers)) (ne (len $pairs) (len $prefixes)) (gt (len $named) (len $issuers)) (and (gt (len $issuers) 1) (hasKey $prefixes "")) -}}
    {{- $problems = append $problems (printf "the review policy %s must give each issuer one usernamePrefix of its own, which may be empty only with one issuer" $policy.name) -}}
  {{- end -}}
{{- end -}}
{{- if and (($v.reviews).networkPolicy).from (not $v.reviews.networkPolicy.enabled) -}}
  {{- $problems = append $problems "reviews.networkPolicy.from has no effect without reviews.networkPolicy.enabled" -}}
{{- end -}}
{{- $certManager := $v.tls.certManager | default dict -}}
{{- if and $certManager.createCA $certManager.issuerRef -}}
  {{- $problems = append $problems "tls.certManager has both createCA and issuerRef; keep one" -}}
{{- end -}}
{{- if $certManager.publicNamesOnly -}}
  {{- if not (and $certManager.issuerRef (include "issuer-discovery.exposed" .)) -}}
    {{- $problems = append $problems "tls.certManager.publicNamesOnly needs issuerRef, and an issuer that is exposed under a public host name" -}}
  {{- end -}}
  {{- if ($v.reviews).enabled -}}
    {{- $problems = append $problems "reviews.enabled needs a .svc name, which tls.certManager.publicNamesOnly leaves out; use tls.certManager.createCA, and put the public certificate on the Ingress" -}}
  {{- end -}}
{{- end -}}
{{- range $field, $types := dict "nodePort" "NodePort or LoadBalancer" "externalTrafficPolicy" "NodePort or LoadBalancer" "loadBalancerClass" "LoadBalancer" "loadBalancerIP" "LoadBalancer" "loadBalancerSourceRanges" "LoadBalancer" -}}
  {{- if and (get $v.service $field) (not (contains $v.service.type $types)) -}}
    {{- $problems = append $problems (printf "service.%s needs service.type=%s" $field $types) -}}
  {{- end -}}
{{- end -}}
{{- if and $open $v.apiAudiences -}}
  {{- $problems = append $problems "apiAudiences has no effect with authorizationMode=AlwaysAllow; leave one of them out" -}}
{{- end -}}
{{- if and $v.networkPolicy.enabled $v.serviceMonitor.enabled (not $v.networkPolicy.adminFrom) -}}
  {{- $problems = append $problems "serviceMonitor.enabled with networkPolicy.enabled needs networkPolicy.adminFrom, to let Prometheus in" -}}
{{- end -}}
{{- if and (include "issuer-discovery.closesAdminPort" .) (not $v.networkPolicy.adminFrom) -}}
  {{- $example := "[{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]" -}}
  {{- $annotated := eq (get ($v.podAnnotations | default dict) "prometheus.io/scrape") "true" -}}
  {{- range $name, $isScraped := dict "serviceMonitor.enabled" $v.serviceMonitor.enabled "the pod annotation prometheus.io/scrape" $annotated -}}
    {{- if $isScraped -}}
      {{- $problems = append $problems (printf "%s with config needs networkPolicy.adminFrom, because the admin port is closed to other namespaces; say where Prometheus is, such as %s" $name $example) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and (include "issuer-discovery.closesAdminPort" .) (not (kindIs "bool" $v.networkPolicy.closeAdminPort)) -}}
  {{- $others := list -}}
  {{- $ours := printf "^%s(-reviews|-server-admin|-publisher-admin)?$" (include "issuer-discovery.name" .) -}}
  {{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace "").items -}}
    {{- if and (has "Ingress" .spec.policyTypes) (not (regexMatch $ours .metadata.name)) -}}
      {{- $others = append $others .metadata.name -}}
    {{- end -}}
  {{- end -}}
  {{- if contains "NetworkPolicy" (toJson $v.extraObjects) -}}
    {{- $others = append $others "one in extraObjects" -}}
  {{- end -}}
  {{- if $others -}}
    {{- $problems = append $problems (printf "config needs networkPolicy.closeAdminPort, because the namespace has other NetworkPolicies (%s): the chart's own opens every port of its pods but the admin port, whatever those say. Set false if yours cover these pods, and otherwise true" (join ", " $others)) -}}
  {{- end -}}
{{- end -}}
{{- if and $v.alerts.enabled (not $v.serviceMonitor.enabled) -}}
  {{- $problems = append $problems "alerts.enabled needs serviceMonitor.enabled: the rules select its job" -}}
{{- end -}}

{{- with $problems -}}
  {{- fail (printf "\n- %s" (join "\n- " .)) -}}
{{- end -}}
