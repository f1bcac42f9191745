# Cases for `promtool test rules`. Time starts at 0, and a series has a value each minute.
rule_files: [rules.yaml]
tests:
- name: nothing fires just short of each threshold
  interval: 1m
  input_series:
  - series: 'up{job="issuer-discovery-admin",namespace="identity",container="server",pod="a"}'
    values: 1x30
  - series: 'up{job="issuer-discovery-admin",namespace="identity",container="server",pod="b"}'
    values: 0x30
  - series: 'up{job="issuer-discovery-admin",namespace="identity",container="publisher"}'
    values: 1x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="blue",state="active"}'
    values: 99x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="blue",state="retained"}'
    values: 1x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="blue",state="revoked"}'
    values: 5x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="b",issuer="blue",state="active"}'
    values: 100x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="green",state="active"}'
    values: 0x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="green",state="retained"}'
    values: 1x30
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",issuer="blue",source="s"}'
    values: -590+60x30
  - series: 'issuer_discovery_publish_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",issuer="blue"}'
    values: -590+60x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="jwks",code="200"}'
    values: 0+96x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="jwks",code="503"}'
    values: 0+4x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="other",code="503"}'
    values: 0+100x30
  - series: 'issuer_discovery_serving_certificate_overdue_timestamp_seconds{job="issuer-discovery-admin",namespace="identity"}'
    values: 960x30
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 1x25 0x4
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="b"}'
    values: 1x25 0x4
  - series: 'issuer_discovery_invalid_issuers{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 0x30
  - series: 'issuer_discovery_invalid_issuers{job="issuer-discovery-admin",namespace="identity",pod="b"}'
    values: 0x25 1x4
  - series: 'issuer_discovery_state_healthy{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 1x15 0x14
  promql_expr_test:
  - eval_time: 30m
    expr: count by (alertname, issuer) (ALERTS{alertstate="firing"})
    exp_samples: []

- name: each fires once its fault has lasted
  interval: 1m
  input_series:
  - series: 'up{job="issuer-discovery-admin",namespace="identity",container="server"}'
    values: 0x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="empty",state="active"}'
    values: 0x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="empty",state="revoked"}'
    values: 1x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="split",state="active"}'
    values: 1x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="b",issuer="split",state="active"}'
    values: 2x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="crowded",state="active"}'
    values: 100x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="crowded",state="retained"}'
    values: 1x30
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",issuer="stale",source="s"}'
    values: 0x30
  - series: 'issuer_discovery_publish_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",issuer="unwritten"}'
    values: 0x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="jwks",code="200"}'
    values: 0+94x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="discovery",code="503"}'
    values: 0+6x30
  - series: 'issuer_discovery_requests_total{job="issuer-discovery-admin",namespace="identity",document="other",code="404"}'
    values: 0+1000x30
  - series: 'issuer_discovery_serving_certificate_overdue_timestamp_seconds{job="issuer-discovery-admin",namespace="identity"}'
    values: 0x30
  promql_expr_test:
  - eval_time: 4m
    expr: count by (alertname, issuer) (ALERTS{alertstate="firing"})
    exp_samples: []
  - eval_time: 30m
    expr: count by (alertname, issuer) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryDown"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryNoKeys",issuer="empty"}', value: 1}
    - {labels: '{alertname="IssuerDiscoverySourceStale",issuer="stale"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryReplicasDisagree",issuer="split"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryTooManyKeys",issuer="crowded"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryRequestsFailing"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryCertificateExpiring"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryPublisherDown"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryCopyStale",issuer="unwritten"}', value: 1}

- name: a 6-day certificate fires only if it isn't renewed, on any pod
  interval: 1m
  input_series:
  # It has two days left. One pod loads the next after an hour, and the other never does.
  - series: 'issuer_discovery_serving_certificate_expiry_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 172800x60 522000x690
  - series: 'issuer_discovery_serving_certificate_overdue_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 43200x60 392400x690
  - series: 'issuer_discovery_serving_certificate_expiry_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="b"}'
    values: 172800x750
  - series: 'issuer_discovery_serving_certificate_overdue_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="b"}'
    values: 43200x750
  promql_expr_test:
  - eval_time: 12h
    expr: count by (alertname) (ALERTS{alertname="IssuerDiscoveryCertificateExpiring"})
    exp_samples: []
  - eval_time: 12h20m
    expr: count by (alertname) (ALERTS{alertname="IssuerDiscoveryCertificateExpiring",alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryCertificateExpiring"}', value: 1}

- name: an edit that isn't applied has one alert for each pod, and so has unhealthy state
  interval: 1m
  input_series:
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="typo"}'
    values: 0x30
  - series: 'issuer_discovery_invalid_issuers{job="issuer-discovery-admin",namespace="identity",pod="typo"}'
    values: 2x30
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="unparsable"}'
    values: 0x30
  - series: 'issuer_discovery_invalid_issuers{job="issuer-discovery-admin",namespace="identity",pod="unparsable"}'
    values: 0x30
  # During an upgrade, an older pod doesn't count invalid entries.
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="older"}'
    values: 0x30
  - series: 'issuer_discovery_configuration_applied{job="issuer-discovery-admin",namespace="identity",pod="forbidden"}'
    values: 1x30
  - series: 'issuer_discovery_invalid_issuers{job="issuer-discovery-admin",namespace="identity",pod="forbidden"}'
    values: 0x30
  - series: 'issuer_discovery_state_healthy{job="issuer-discovery-admin",namespace="identity",pod="forbidden"}'
    values: 0x30
  - series: 'issuer_discovery_state_healthy{job="issuer-discovery-admin",namespace="identity",pod="typo"}'
    values: 1x30
  promql_expr_test:
  - eval_time: 4m
    expr: count by (alertname, pod) (ALERTS{alertstate="firing",pod!=""})
    exp_samples: []
  - eval_time: 15m
    expr: count by (alertname, pod) (ALERTS{alertstate="firing",pod!=""})
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryInvalidIssuers",pod="typo"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryConfigurationNotApplied",pod="unparsable"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryConfigurationNotApplied",pod="older"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryStateUnhealthy",pod="forbidden"}', value: 1}

- name: an issuer whose source fails is down without a key, and degraded with one
  interval: 1m
  input_series:
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="keyless",state="active"}'
    values: 0x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="keyless",state="retained"}'
    values: 0x30
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="keyless",source="s"}'
    values: 0x30
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="remembered",state="active"}'
    values: 1x30
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="remembered",source="s"}'
    values: 0x30
  promql_expr_test:
  - eval_time: 30m
    expr: count by (alertname, issuer, severity) (ALERTS{alertstate="firing",pod!=""})
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryNoKeys",issuer="keyless",severity="critical"}', value: 1}
    - {labels: '{alertname="IssuerDiscoverySourceStale",issuer="remembered",severity="warning"}', value: 1}

- name: an issuer that can't be adopted is down, though a key file has given it a key
  interval: 1m
  input_series:
  - series: 'issuer_discovery_keys{job="issuer-discovery-admin",namespace="identity",pod="a",state="active"}'
    values: 1x30
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a",source="s"}'
    values: 0x30
  alert_rule_test:
  - eval_time: 30m
    alertname: IssuerDiscoverySourceStale
  - eval_time: 30m
    alertname: IssuerDiscoveryNoKeys
    exp_alerts:
    - exp_labels: {namespace: identity, pod: a, severity: critical}
      exp_annotations:
        summary: a publishes no key for the cluster's issuer.
        runbook_url: https://github.com/issuerdiscovery/issuer-discovery/blob/main/docs/alerts.md#nokeys
- name: issuers and copies are counted without their own series
  interval: 1m
  input_series:
  - {series: 'up{job="issuer-discovery-admin",namespace="identity",container="server"}', values: 1x30}
  - {series: 'up{job="issuer-discovery-admin",namespace="identity",container="publisher"}', values: 1x30}
  - {series: 'issuer_discovery_issuers{job="issuer-discovery-admin",namespace="identity",pod="a",state="healthy"}', values: 9x30}
  - {series: 'issuer_discovery_issuers{job="issuer-discovery-admin",namespace="identity",pod="a",state="degraded"}', values: 1x30}
  - {series: 'issuer_discovery_issuers{job="issuer-discovery-admin",namespace="identity",pod="a",state="down"}', values: 2x30}
  - {series: 'issuer_discovery_publish_failing_copies{job="issuer-discovery-admin",namespace="identity",pod="a"}', values: 1x30}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 14m
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryIssuersDown"}', value: 1}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 16m
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryIssuersDown"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryIssuersDegraded"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryCopiesFailing"}', value: 1}
- name: a watch that fails, and an object that is refused
  interval: 1m
  input_series:
  - {series: 'issuer_discovery_failing_watches{job="issuer-discovery-admin",namespace="identity",pod="a"}', values: 1x30}
  - {series: 'issuer_discovery_failing_watches{job="issuer-discovery-admin",namespace="identity",pod="b"}', values: 1x2 0x28}
  - {series: 'issuer_discovery_refused_objects{job="issuer-discovery-admin",namespace="identity",pod="a"}', values: 0x30}
  - {series: 'issuer_discovery_refused_objects{job="issuer-discovery-admin",namespace="identity",pod="b"}', values: 2x30}
  promql_expr_test:
  - expr: count by (alertname, pod) (ALERTS{alertstate="firing",pod!=""})
    eval_time: 16m
    exp_samples:
    - {labels: '{alertname="IssuerDiscoveryWatchFailing",pod="a"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryObjectsRefused",pod="b"}', value: 1}
- name: an edit of the review policies is refused
  interval: 1m
  input_series:
  - series: 'issuer_discovery_review_policies_applied{job="issuer-discovery-admin",namespace="identity",pod="a"}'
    values: 0x10
  - series: 'issuer_discovery_review_policies_applied{job="issuer-discovery-admin",namespace="identity",pod="b"}'
    values: 1x10
  promql_expr_test:
  - expr: count by (pod) (ALERTS{alertname="IssuerDiscoveryReviewPoliciesNotApplied",alertstate="firing"})
    eval_time: 10m
    exp_samples: [{labels: '{pod="a"}', value: 1}]
- name: an edge renews every 3 minutes, and another is silent from the start
  interval: 1m
  input_series:
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="live"}'
    values: 0x2 180x2 360x2 540x2 720x2 900x2 1080x2 1260x2 1440x2
  - series: 'issuer_discovery_source_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity",pod="a",issuer="silent"}'
    values: 0x26
  - {series: 'issuer_discovery_issuers{job="issuer-discovery-admin",namespace="identity",pod="a",state="degraded"}', values: 0x10 1x15}
  promql_expr_test:
  - {expr: 'count(ALERTS{alertstate="firing",pod="a"})', eval_time: 15m}
  - expr: count by (alertname, issuer) (ALERTS{alertstate="firing",pod="a"})
    eval_time: 16m
    exp_samples:
    - {labels: '{alertname="IssuerDiscoverySourceStale",issuer="silent"}', value: 1}
  - {expr: 'count(ALERTS{alertstate="firing",alertname="IssuerDiscoveryIssuersDegraded"})', eval_time: 25m}
  - expr: count by (alertname, issuer) (ALERTS{alertstate="firing",pod="a"})
    eval_time: 26m
    exp_samples:
    - {labels: '{alertname="IssuerDiscoverySourceStale",issuer="silent"}', value: 1}
    - {labels: '{alertname="IssuerDiscoveryIssuersDegraded"}', value: 1}
