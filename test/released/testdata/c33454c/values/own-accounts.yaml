authorizationMode: AlwaysAllow
issuers: [https://oidc.example.com/blue]
tls: {certManager: {issuerRef: {kind: ClusterIssuer, name: chosen-acme}, publicNamesOnly: true}}
ingress: {enabled: true}
serviceAccount: {create: false, name: chosen-account}
rbac: {create: false}
podDisruptionBudget: {enabled: true, maxUnavailable: 77%}
