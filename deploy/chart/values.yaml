# README.md is made from the comment above each value. Run make generate after a change.

image:
  # No image is published. Build one with deploy/image.sh, and push it.
  repository: localhost/issuer-discovery
  # The chart's appVersion by default.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  # When the kubelet pulls it.
  pullPolicy: IfNotPresent
# Secrets for the registry.
imagePullSecrets: []
# Replaces the chart's name in labels and object names. It can't be changed after the install.
nameOverride: ""
# Replaces the start of every object's name.
fullnameOverride: ""
# Added to every object and pod.
commonLabels: {}

# 0 runs only the publisher. If that writes ConfigMaps, the release has no Service or certificate either.
replicas: 2
# RBAC admits the callers that the cluster does. AlwaysAllow opens the documents to everyone.
authorizationMode: RBAC
# The audiences that callers' tokens may have in RBAC mode. The cluster's by default.
apiAudiences: []

# The issuer URLs to serve. The cluster's own by default. If the cluster's isn't among them, its keys are refused.
issuers: []
# The jwks_uri to advertise. By default it is on the Service, or under the issuer once that is exposed.
jwksURI: ""
sources:
  # Mirror the keys of the cluster that the pods run in.
  apiserver: true
  # Paths of key files in extraVolumeMounts.
  keyFiles: []
  # JWKS URLs to follow.
  jwksURLs: []
# How long a key stays published after its source drops it, such as 24h.
keyRetention: ""
# More fields for the discovery document.
extraMetadata: {}

# For many clusters: the configuration file's issuers and issuerTemplates, in place of the values from issuers to
# extraMetadata. A server needs AlwaysAllow for it. The pods may then list and watch each template's objects.
config: {}

# Keys to withdraw from every issuer, with no restart. With state.configMaps they stay revoked until keys unrevoke undoes that.
revokedKeyIDs: []
# A ConfigMap of your own with more, one key ID a line under the key revoked-keys. It must exist before the pods start.
revokedKeysConfigMap: ""

# How many connections each pod holds at once, of which reviews get half. More wait their turn. Allow 400 kB of the memory limit for each.
maxConnections: 2048
# false keeps /metrics small for a large fleet. The alerts then count issuers instead of naming them.
metricsPerIssuer: true
# How often the sources are read.
refreshInterval: 10s
# How long relying parties may cache the documents.
cacheMaxAge: 5m
# With config, how long after an edit removes an issuer its keys are replaced by an empty set.
removalDelay: 1h
# How long a pod keeps serving after it is told to stop.
shutdownDelaySeconds: 5
# text or json.
logFormat: text

state:
  # Remember keys and revocations in ConfigMaps, for all replicas. Whoever can write ConfigMaps in the namespace can then add a key.
  configMaps: true
  # Remember keys in each pod too, for a restart while the apiserver is down. A new pod starts without it, so it can't end a removed issuer.
  emptyDir: true

tls:
  # false serves plain HTTP, for use behind something that terminates TLS.
  enabled: true
  # A TLS Secret of your own. Without this or certManager, a hook Job makes a CA and the certificate.
  secretName: ""
  # An account of your own for that Job. Without it the chart makes one with a Role, whatever serviceAccount.create and rbac.create say.
  # It needs get, create, patch and update on the Secrets NAME-ca and NAME-tls, and on the ConfigMap NAME-ca.
  jobServiceAccountName: ""
  certManager:
    # Have cert-manager make a CA for this release, and sign the certificate with it.
    createCA: false
    # Or name an issuer, such as {kind: ClusterIssuer, name: internal}.
    issuerRef: {}
    # Ask only for the issuers' public hosts and extraDNSNames. An ACME issuer needs this, as it can't sign .svc names.
    publicNamesOnly: false
  # A ConfigMap with the ca.crt of your own or cert-manager's certificate, for the gateway of httpRoute.
  caConfigMap: ""
  # More names for the certificate.
  extraDNSNames: []
# The cluster's DNS suffix.
clusterDomain: cluster.local

service:
  # ClusterIP, NodePort or LoadBalancer.
  type: ClusterIP
  # The port of the documents.
  port: 443
  # For NodePort and LoadBalancer. 0 lets the cluster choose.
  nodePort: 0
  # For the Service of the documents.
  annotations: {}
  # For the Service of the documents.
  labels: {}
  # Which controller makes the load balancer.
  loadBalancerClass: ""
  # The address to ask for.
  loadBalancerIP: ""
  # The networks that the load balancer admits.
  loadBalancerSourceRanges: []
  # Local keeps the clients' addresses.
  externalTrafficPolicy: ""
  # Such as PreferDualStack.
  ipFamilyPolicy: ""

ingress:
  # Route the issuers' hosts and paths. It needs AlwaysAllow and an explicit issuer.
  enabled: false
  # The IngressClass.
  className: ""
  # For the Ingress.
  annotations: {}
  # The Secret with the public certificate.
  tlsSecretName: ""
httpRoute:
  # The same with the Gateway API. Unless tls.enabled is false, it needs version 1.4, for its BackendTLSPolicy.
  enabled: false
  # The Gateways.
  parentRefs: []

networkPolicy:
  # Close every port of the pods, except to the peers below.
  enabled: false
  # Peers that may read the documents. Empty admits all.
  from: []
  # Peers that may read /metrics, /status and /history. Empty admits none, or under closeAdminPort only the namespace's own pods.
  adminFrom: []
  # With config and without enabled, close the admin port to other namespaces, and allow all other ports. Set false if your own policies cover these pods. null is true, but Helm asks you to choose if it finds such a policy in the namespace.
  closeAdminPort: null

reviews:
  # Answer whether a token is good, on a Service of its own that is never exposed.
  enabled: false
  # The policies of the policy file.
  policies: []
  # That Service's port.
  port: 443
  networkPolicy:
    # Limit who may ask. Without it, the limits are those of the documents. It also closes the ports of extraContainers.
    enabled: false
    # Peers that may ask. Empty admits all.
    from: []

serviceMonitor:
  # It needs the Prometheus Operator. With config or networkPolicy.enabled, name Prometheus in networkPolicy.adminFrom.
  enabled: false
  # Labels that your Prometheus selects.
  labels: {}
  # Prometheus's own by default.
  interval: ""
  # Prometheus's own by default.
  scrapeTimeout: ""
  # Applied before the scrape. The alerts and the dashboard need job, namespace, pod and container unchanged.
  relabelings: []
  # Applied to each sample.
  metricRelabelings: []
alerts:
  # A PrometheusRule. It needs serviceMonitor.
  enabled: false
  # Labels that your Prometheus selects.
  labels: {}
  # When a source counts as stale. Keep it at several times refreshInterval, and at 600 or more for edge clusters.
  staleAfterSeconds: 600
  # The address of your own copy of docs/alerts.md, for each alert's runbook_url.
  runbookURL: ""
dashboard:
  # A ConfigMap with dashboard.json, for Grafana's sidecar.
  enabled: false
  # Labels that the sidecar selects.
  labels: {grafana_dashboard: "1"}
  # Such as the folder to put it in.
  annotations: {}

publisher:
  # Run one pod that keeps a copy of the documents in a bucket or a ConfigMap.
  enabled: false
  # An s3://, gs://, azblob:// or configmap:// URL. With config, each issuer has a publishTo instead.
  destination: ""
  # A Secret whose key kubeconfig leads to the cluster of the configmap:// destinations. Without it they are in this cluster, and the publisher may write them.
  destinationKubeconfigSecret: ""
  # The publisher's own account. NAME-publisher by default.
  serviceAccountName: ""
  # For workload identity.
  serviceAccountAnnotations: {}
  # For workload identity on Azure.
  podLabels: {}
  # For the publisher.
  extraArgs: []
  # For the publisher.
  extraEnv: []

serviceAccount:
  # false uses accounts that you make for the server and the publisher.
  create: true
  # The server's account. The release's name by default.
  name: ""
  # For the server's account.
  annotations: {}
rbac:
  # false leaves the server's and the publisher's roles and bindings to you.
  create: true

podDisruptionBudget:
  # It applies with more than one replica.
  enabled: true
  # A number or a percentage.
  maxUnavailable: 1
  # Takes the place of maxUnavailable.
  minAvailable: ""

# For the server.
extraArgs: []
# For the server.
extraEnv: []
# Sidecars of the server.
extraContainers: []
# For the server and the publisher, as are all the values below but the last.
extraInitContainers: []
# Volumes of the pods.
extraVolumes: []
# Mounts of the main container.
extraVolumeMounts: []
# A memory limit in Mi or Gi also sets GOMEMLIMIT to three quarters of it.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 1Gi}
# Annotations of the Deployments.
deploymentAnnotations: {}
# Annotations of the pods.
podAnnotations: {}
# Labels of the pods.
podLabels: {}
# With securityContext, it passes the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
# That of the main container. You can override these defaults, but not remove them.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# The pods' PriorityClass.
priorityClassName: ""
# Added to kubernetes.io/os: linux.
nodeSelector: {}
# The pods' tolerations.
tolerations: []
# The pods' affinity.
affinity: {}
# By default the pods prefer different nodes. A constraint without a labelSelector gets the pods' own.
topologySpreadConstraints: []
# Entries for the pods' hosts file.
hostAliases: []
# The pods' resolver settings.
dnsConfig: {}
# More objects for the release, each a mapping or a string. Helm expands them as templates.
extraObjects: []
