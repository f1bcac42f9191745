authorizationMode: AlwaysAllow
replicas: 0
publisher: {enabled: true}
config:
  issuers:
  - id: blue-1
    url: https://oidc.example.com/blue
    sources: [{file: {path: /keys/blue.pub}}]
    publishTo: azblob://account/oidc/blue
  issuerTemplates:
  - objects: {kind: Secret, namespaces: [chosen-clusters], labelSelector: cluster, nameSuffix: -sa, key: tls.crt}
    url: https://oidc.example.com/clusters/{name}
    jwksURI: https://oidc.example.com/clusters/{name}/keys.json
    hosts: [issuer-discovery.identity.svc]
    keyRetention: 24h
    extraMetadata: {cluster: "{uid}"}
    publishTo: s3://oidc/clusters/{name}
  - objects: {kind: ConfigMap, labelSelector: edge, key: jwks}
    url: https://edges.example.com/{namespace}/{name}
