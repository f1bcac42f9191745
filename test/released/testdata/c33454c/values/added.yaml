nameOverride: chosen-name
fullnameOverride: chosen-full-name
commonLabels: {common: chosen}
authorizationMode: AlwaysAllow
issuers: [https://oidc.example.com/blue]
revokedKeyIDs: [chosen-key]
revokedKeysConfigMap: chosen-revocations
maxConnections: 777
metricsPerIssuer: false
tls: {certManager: {createCA: true}}
service:
  type: LoadBalancer
  nodePort: 30777
  labels: {service: chosen}
  loadBalancerClass: example.com/chosen
  loadBalancerIP: 192.0.2.7
  loadBalancerSourceRanges: [192.0.2.0/24]
  externalTrafficPolicy: Local
  ipFamilyPolicy: PreferDualStack
reviews:
  enabled: true
  port: 8444
  policies:
  - {name: orders, audiences: [orders], allow: [{namespace: shop, serviceAccount: checkout, usernamePrefix: ""}]}
  networkPolicy: {enabled: true, from: [{podSelector: {matchLabels: {app: chosen}}}]}
serviceMonitor:
  enabled: true
  interval: 77s
  scrapeTimeout: 77s
  relabelings: [{targetLabel: chosen_target, replacement: a}]
  metricRelabelings: [{targetLabel: chosen_metric, replacement: a}]
alerts: {enabled: true, runbookURL: https://docs.example.com/chosen}
dashboard: {enabled: true, labels: {dashboard: chosen}, annotations: {folder: chosen}}
publisher: {enabled: true, destination: gs://oidc/blue, serviceAccountName: chosen-publisher, podLabels: {publisher: chosen}}
serviceAccount: {name: chosen-account, annotations: {account: chosen}}
podDisruptionBudget: {minAvailable: 77%}
extraContainers: [{name: chosen-sidecar, image: registry.example.com/sidecar}]
extraInitContainers: [{name: chosen-init, image: registry.example.com/init}]
deploymentAnnotations: {deployment: chosen}
securityContext: {seLinuxOptions: {type: chosen}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: chosen, whenUnsatisfiable: DoNotSchedule}]
hostAliases: [{ip: 192.0.2.8, hostnames: [signer.example.com]}]
dnsConfig: {searches: [chosen.example.com]}
extraObjects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-mapping"}}
- "{apiVersion: v1, kind: ConfigMap, metadata: {name: string}}"
