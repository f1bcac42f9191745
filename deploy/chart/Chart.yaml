apiVersion: v2
name: issuer-discovery
description: OIDC discovery for Kubernetes service-account tokens
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.27.0-0"
