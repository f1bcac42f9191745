global: {region: a}
enabled: true
image: {repository: registry.example.com/issuer-discovery, tag: v1, pullPolicy: Always}
imagePullSecrets: [{name: pull}]
replicas: 3
authorizationMode: RBAC
apiAudiences: [api]
issuers: [https://oidc.example.com/blue, https://kubernetes.default.svc]
jwksURI: https://keys.example.com/blue.json
sources: {apiserver: true, keyFiles: [/keys/sa.pub], jwksURLs: [https://signer.example.com/jwks]}
keyRetention: 24h
revokedKeyIDs: [leaked]
extraMetadata: {claims_supported: [sub]}
refreshInterval: 30s
cacheMaxAge: 1m
shutdownDelaySeconds: 10
logFormat: json
state: {configMaps: true, emptyDir: false}
tls: {certManager: {issuerRef: {kind: ClusterIssuer, name: internal, group: cert-manager.io}}, extraDNSNames: [oidc.example.com]}
clusterDomain: blue.local
service: {type: LoadBalancer, port: 8443, annotations: {a: b}}
networkPolicy: {enabled: true, from: [{podSelector: {}}], adminFrom: [{namespaceSelector: {}}]}
serviceMonitor: {enabled: true, labels: {a: b}}
alerts: {enabled: true, labels: {a: b}, staleAfterSeconds: 900}
publisher:
  enabled: true
  destination: s3://oidc/blue
  serviceAccountAnnotations: {a: b}
  extraArgs: [--s3-path-style]
  extraEnv: [{name: AWS_REGION, value: a}]
extraArgs: [-v=1]
extraEnv: [{name: A, value: b}]
extraVolumes: [{name: keys, configMap: {name: keys}}]
extraVolumeMounts: [{name: keys, mountPath: /keys}]
resources: {limits: {memory: 1Gi}}
podAnnotations: {a: b}
podLabels: {a: b}
podSecurityContext: {runAsUser: 1000}
priorityClassName: high
nodeSelector: {a: b}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
