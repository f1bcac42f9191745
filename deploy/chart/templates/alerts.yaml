{{- if .Values.alerts.enabled -}}
{{- $job := printf `job="%s-admin",namespace="%s"` (include "issuer-discovery.name" .) .Release.Namespace -}}
{{- $stale := int .Values.alerts.staleAfterSeconds -}}
{{- $runbook := .Values.alerts.runbookURL | default "https://github.com/issuerdiscovery/issuer-discovery/blob/main/docs/alerts.md" -}}
{{- $perIssuer := ne (toString .Values.metricsPerIssuer) "false" -}}
{{- $keys := printf `issuer_discovery_keys{%s,state=~"active|retained"}` $job -}}
{{- $published := printf `sum by (namespace, pod, issuer) (%s)` $keys -}}
{{- $newestKey := printf `max by (namespace, issuer) (max_over_time(issuer_discovery_newest_key_timestamp_seconds{%s}[15m]) > 0)` $job -}}
{{- $changes := dict "job" $job "counter" "key_changes_total" -}}
{{- /* An issuer that is yet to be adopted has no URL, and answers 503 even if a key file has given it keys. */ -}}
{{- $down := printf `(%s == 0 or sum by (namespace, pod, issuer) (issuer_discovery_keys{%s,issuer=""}))` $published $job -}}
{{- /* These are for Prometheus to expand. */ -}}
{{- $issuer := "{{ or $labels.issuer `the cluster's issuer` }}" -}}
{{- $anIssuer := "{{ or $labels.issuer `an issuer` }}" -}}
{{- $pod := "{{ $labels.pod }}" -}}
{{- $source := "{{ $labels.source }}" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "issuer-discovery.metadata" (list . "" .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
  - name: issuer-discovery
    rules:
    {{- if .Values.replicas }}
    - alert: IssuerDiscoveryDown
      expr: absent(up{ {{- $job }},container="server"} == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        runbook_url: "{{ $runbook }}#down"
        summary: No server is up.
    {{- end }}
    {{- if not $perIssuer }}
    {{- range $state, $severity := dict "down" "critical" "degraded" "warning" }}
    - alert: IssuerDiscoveryIssuers{{ title $state }}
      expr: issuer_discovery_issuers{ {{- $job }},state="{{ $state }}"} > 0
      for: {{ ternary "5m" (printf "%ds" (add $stale 300)) (eq $state "down") }}
      labels: {severity: {{ $severity }}}
      annotations:
        runbook_url: "{{ $runbook }}#issuers{{ $state }}"
        summary: "{{ $pod }} has issuers that are {{ $state }}."
        description: Run issuer-discovery keys in the pod, or get /status?unhealthy=true, to see which and why.
    {{- end }}
    {{- end }}
    - alert: IssuerDiscoveryNoKeys
      expr: {{ $down }}
      for: 5m
      labels: {severity: critical}
      annotations:
        runbook_url: "{{ $runbook }}#nokeys"
        summary: "{{ $pod }} publishes no key for {{ $issuer }}."
    {{- /* An issuer with no key is down, not degraded, so it has only the alert above. */}}
    - alert: IssuerDiscoverySourceStale
      expr: >-
        time() - issuer_discovery_source_last_success_timestamp_seconds{ {{- $job }}} > {{ $stale }}
        unless on (namespace, pod, issuer) {{ $down }}
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#sourcestale"
        summary: "{{ $pod }} has nothing recent from {{ $source }}, and would miss a rotation."
        description: Run issuer-discovery keys in the pod to see whether it can't be read, or its publisher is silent.
    - alert: IssuerDiscoveryInvalidIssuers
      expr: issuer_discovery_invalid_issuers{ {{- $job }}} > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#invalidissuers"
        summary: "{{ $pod }} has invalid entries in its configuration, and would not start again."
        description: Run issuer-discovery keys in the pod to see each entry's error.
    - alert: IssuerDiscoveryConfigurationNotApplied
      expr: issuer_discovery_configuration_applied{ {{- $job }}} == 0 unless issuer_discovery_invalid_issuers{ {{- $job }}} > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#configurationnotapplied"
        summary: "{{ $pod }} hasn't applied the last edit of its configuration or its revocation list."
        description: A key that the edit revokes may still be published. Run issuer-discovery keys in the pod to see why.
    {{- if (.Values.config | default dict).issuerTemplates }}
    - alert: IssuerDiscoveryWatchFailing
      expr: issuer_discovery_failing_watches{ {{- $job }}} > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#watchfailing"
        summary: "{{ $pod }} can't watch a template's objects, and would miss a new cluster, a rotation or a revocation."
        description: Run issuer-discovery keys in the pod to see which and why.
    - alert: IssuerDiscoveryObjectsRefused
      expr: issuer_discovery_refused_objects{ {{- $job }}} > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#objectsrefused"
        summary: "{{ $pod }} gives no issuer to some objects that a template selects."
        description: Run issuer-discovery keys in the pod to see which and why.
    {{- end }}
    {{- if (.Values.reviews).enabled }}
    - alert: IssuerDiscoveryReviewPoliciesNotApplied
      expr: issuer_discovery_review_policies_applied{ {{- $job }}} == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#reviewpoliciesnotapplied"
        summary: "{{ $pod }} hasn't applied the last edit of its review policies, and would not start again."
        description: A caller that the edit removes is still allowed. Run issuer-discovery keys in the pod to see why.
    {{- end }}
    - alert: IssuerDiscoveryStateUnhealthy
      expr: issuer_discovery_state_healthy{ {{- $job }}} == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#stateunhealthy"
        summary: "{{ $pod }} can't read or write its state, so a restart could lose retained keys."
        description: Run issuer-discovery keys in the pod to see which store or record.
    {{- /* The counter stands in where no issuer can be named. It may see a key a little later, so it keeps quiet for longer. */}}
    - alert: IssuerDiscoveryKeyAdded
      expr: |-
        time() - {{ $newestKey }} < 15 * 60
        or
        {{- include "issuer-discovery.counted" (merge (dict "matcher" `change="added"` "minutes" 15) $changes) | nindent 8 }}
        unless on (namespace) time() - {{ $newestKey }} < 25 * 60
      labels: {severity: info}
      annotations:
        runbook_url: "{{ $runbook }}#keyadded"
        summary: "A key was added to {{ $anIssuer }}."
        description: Whoever holds it can make that issuer's tokens. Run issuer-discovery keys history in a pod to see its source.
    - alert: IssuerDiscoveryKeyUnrevoked
      expr: |-
        {{- include "issuer-discovery.counted" (merge (dict "matcher" `change="unrevoked"` "minutes" 15) $changes) | nindent 8 }}
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#keyunrevoked"
        summary: A key is no longer revoked, so its tokens may verify again.
        description: Run issuer-discovery keys history in a pod to see which.
    {{- /* A return doesn't end it, since the counters can't say whether the issuer that has returned is the one that was removed. */}}
    - alert: IssuerDiscoveryIssuerRemoved
      expr: |-
        {{- include "issuer-discovery.counted" (merge (dict "matcher" `change="issuer_removed"` "minutes" 10) $changes) | nindent 8 }}
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#issuerremoved"
        summary: An issuer was removed. If that was a mistake, undo it now.
        description: Run issuer-discovery keys history in a pod to see which.
    {{- /* Counts name the issuer, and the hash finds the rest. Counts that differ only for a moment must not reset the hash's wait. */}}
    - alert: IssuerDiscoveryReplicasDisagree
      expr: |-
        stddev by (namespace, issuer) ({{ $published }}) > 0
        or max by (namespace) (issuer_discovery_key_set_hash{ {{- $job }}}) != min by (namespace) (issuer_discovery_key_set_hash{ {{- $job }}})
        unless on (namespace) (
          stddev by (namespace, issuer) ({{ $published }}) > 0
          and stddev by (namespace, issuer) (sum by (namespace, pod, issuer) ({{ $keys }} offset 5m)) > 0
        )
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#replicasdisagree"
        summary: "The pods publish different keys for {{ $anIssuer }}."
    - alert: IssuerDiscoveryTooManyKeys
      expr: max by (namespace, issuer) ({{ $published }}) > 100
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#toomanykeys"
        summary: "{{ $issuer }} has over 100 keys, where some clouds stop reading."
    - alert: IssuerDiscoveryRequestsFailing
      expr: >-
        sum by (namespace) (rate(issuer_discovery_requests_total{ {{- $job }},document=~"discovery|jwks",code=~"5.."}[5m]))
        / sum by (namespace) (rate(issuer_discovery_requests_total{ {{- $job }},document=~"discovery|jwks"}[5m])) > 0.05
      for: 10m
      labels: {severity: critical}
      annotations:
        runbook_url: "{{ $runbook }}#requestsfailing"
        summary: Over 5% of requests for the documents fail.
    - alert: IssuerDiscoveryCertificateExpiring
      expr: min by (namespace) (issuer_discovery_serving_certificate_overdue_timestamp_seconds{ {{- $job }}}) < time()
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#certificateexpiring"
        summary: A serving certificate is near its end, and has not been renewed.
    {{- if .Values.publisher.enabled }}
    - alert: IssuerDiscoveryPublisherDown
      expr: absent(up{ {{- $job }},container="publisher"} == 1)
      for: 15m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#publisherdown"
        summary: The publisher is down, so the copy would miss a rotation.
    {{- if not $perIssuer }}
    - alert: IssuerDiscoveryCopiesFailing
      expr: issuer_discovery_publish_failing_copies{ {{- $job }}} > 0
      for: {{ add $stale 300 }}s
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#copiesfailing"
        summary: Some copies can't be checked or written.
    {{- end }}
    {{- /* A quiet bucket is read only every 3 minutes, and a scrape may add to that. */}}
    - alert: IssuerDiscoveryCopyStale
      expr: time() - issuer_discovery_publish_last_success_timestamp_seconds{ {{- $job }}} > {{ max $stale 300 }}
      for: 5m
      labels: {severity: warning}
      annotations:
        runbook_url: "{{ $runbook }}#copystale"
        summary: "The copy of {{ $issuer }} can't be checked or written."
    - alert: IssuerDiscoveryForeignKeyInCopy
      expr: |-
        {{- include "issuer-discovery.counted" (dict "job" $job "counter" "publish_foreign_keys_total" "matcher" "" "minutes" 60) | nindent 8 }}
      labels: {severity: critical}
      annotations:
        runbook_url: "{{ $runbook }}#foreignkeyincopy"
        summary: Someone else has put a key in a published copy, and relying parties may have fetched it.
        description: Run issuer-discovery keys in the publisher's pod to see which key and copy.
    {{- end }}
{{- end }}
