image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
authorizationMode: AlwaysAllow
tls: {enabled: true, secretName: mine, caConfigMap: my-ca}
ingress: {enabled: true, className: edge, annotations: {a: b}, tlsSecretName: public}
httpRoute: {enabled: true, parentRefs: [{name: edge}]}
publisher: {enabled: true}
config:
  apiVersion: issuer-discovery/v1
  kind: Configuration
  issuers:
  - url: https://oidc.example.com/blue
    additionalURLs: [https://old.example.com]
    jwksURI: https://keys.example.com/blue.json
    hosts: [issuer-discovery.identity.svc]
    sources:
    - file: {path: /keys/blue.pub}
    - apiserver: {kubeconfig: /keys/kubeconfig, context: blue}
    - jwks: {url: https://signer.example.com/jwks, certificateAuthority: /keys/ca.crt}
    keyRetention: 24h
    revokedKeyIDs: [leaked]
    extraMetadata: {claims_supported: [sub]}
    publishTo: s3://oidc/blue
  # What a template leaves of fields that it has no value for.
  - url: https://oidc.example.com/nulls
    additionalURLs:
    jwksURI:
    hosts:
    sources: [{apiserver: }]
    keyRetention:
    revokedKeyIDs:
    extraMetadata:
    publishTo:
  - url: https://oidc.example.com/empty
    additionalURLs: []
    jwksURI: ""
    sources: [{apiserver: {context: ""}}, {jwks: {url: https://signer.example.com/empty, certificateAuthority: ""}}]
    keyRetention: ""
    publishTo: ""
  - url: https://oidc.example.com/numbers
    sources: [{apiserver: {context: 1}}]
    keyRetention: 0
    revokedKeyIDs: [12345]
