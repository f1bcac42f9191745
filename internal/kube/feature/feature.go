// Package feature defines the feature gate, apart from package mount so that the standalone server
// doesn't link a GenericAPIServer. Call [AddTo] before flags are bound.
package feature

import "k8s.io/component-base/featuregate"

// IssuerDiscovery turns both documents on.
const IssuerDiscovery featuregate.Feature = "ServiceAccountIssuerDiscovery"

// AddTo registers the feature, on by default.
func AddTo(gate featuregate.MutableFeatureGate) error {
	return gate.Add(map[featuregate.Feature]featuregate.FeatureSpec{
		IssuerDiscovery: {Default: true, PreRelease: featuregate.Beta},
	})
}
