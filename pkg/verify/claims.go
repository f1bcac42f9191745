package verify

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// Identity is who a token belongs to. Every cluster has its own namespaces and accounts, so with
// more than one issuer, a decision must look at Issuer too.
type Identity struct {
	Issuer         string `json:"issuer"`
	Namespace      string `json:"namespace"`
	ServiceAccount Object `json:"serviceAccount"`
	// Pod is zero unless the token is bound to a pod.
	Pod Object `json:"pod,omitzero"`
	// Node is the node that the token is bound to, or that its pod was on.
	Node Object `json:"node,omitzero"`
	// Audiences are all of the token's.
	Audiences []string  `json:"audiences"`
	Expiry    time.Time `json:"expiry"`
}

// Object names a Kubernetes object. One that is deleted and made again has a new UID.
type Object struct {
	Name string `json:"name"`
	UID  string `json:"uid,omitempty"`
}

func identityOf(claims *token.Claims) Identity {
	return Identity{
		Issuer:         claims.Issuer,
		Namespace:      claims.Kubernetes.Namespace,
		ServiceAccount: Object(claims.Kubernetes.ServiceAccount),
		Pod:            Object(claims.Kubernetes.Pod),
		Node:           Object(claims.Kubernetes.Node),
		Audiences:      slices.Clone(claims.Audience),
		Expiry:         claims.Expiry.Time().UTC(),
	}
}
