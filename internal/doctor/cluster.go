package doctor

import (
	"context"
	"regexp"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// managedIssuer matches the issuers of EKS, GKE and AKS.
var managedIssuer = regexp.MustCompile(`^https://(oidc[.-]eks\.[\w.-]+\.(amazonaws\.com|api\.aws)|` +
	`container\.googleapis\.com/|[\w.-]+\.(azure\.com|azmk8s\.io)\b)`)

// checkCluster compares the issuer and the published keys with those of the cluster's apiservers.
func (e *exam) checkCluster(ctx context.Context) {
	cluster, err := e.Cluster.Read(ctx, jwks.Set{})
	if err != nil {
		e.fail("cluster", "check that kubectl get --raw /openid/v1/jwks works with this kubeconfig and context", "%v", err)
		return
	}
	switch cluster.Issuer {
	case e.expectedIss():
		e.ok("cluster", "it puts this issuer in its tokens")
	case e.issuer:
		e.warnOfChangingIssuer("cluster", "its tokens name")
	default:
		e.fail("cluster", "check the kubeconfig's context, and that this issuer is kube-apiserver's first --service-account-issuer",
			"it %v", &relyingparty.MismatchError{Expected: e.expectedIss(), Found: cluster.Issuer})
	}
	for _, warning := range cluster.Warnings {
		e.warn("cluster", "check each kube-apiserver's --service-account flags", "%s", warning)
	}
	for _, id := range cluster.Disputed {
		e.warn("cluster", "give every kube-apiserver the same key files and restart it, before this key signs",
			"only some of its replicas know the key %.100q", id)
	}
	if e.keys == nil {
		e.skipWithoutKeys("cluster")
		return
	}
	managed := managedIssuer.MatchString(cluster.Issuer)
	e.compareKeys(cluster.Keys, managed)
	if managed && e.token == nil {
		e.warn("cluster", "check a new token with --token-file",
			"it is a managed cluster, and those have been reported to sign with a key that their apiserver doesn't list")
	}
}

func (e *exam) compareKeys(cluster jwks.Set, managed bool) {
	before := e.faults()
	for _, key := range cluster.Keys() {
		e.checkClusterKeyIsPublished(key)
	}
	for _, key := range e.keys.usable {
		alike := func(own jwks.Key) bool { return own.ID() == key.ID() || own.Fingerprint() == key.Fingerprint() }
		if !slices.ContainsFunc(cluster.Keys(), alike) {
			e.warnOfExtraKey(key, managed)
		}
	}
	if e.faults() == before {
		e.ok("cluster", "its keys are exactly the published ones")
	}
}

func (e *exam) checkClusterKeyIsPublished(key jwks.Key) {
	const fix = "the published copy is stale or another cluster's; publish again, and keep it current with issuer-discovery serve or publish"
	same := func(other jwks.Key) bool { return other.Fingerprint() == key.Fingerprint() }
	byID, hasID := e.keys.lookup(key.ID())
	byMaterial, hasMaterial := e.keys.find(same)
	position := e.keys.positionOf(key.ID(), same)
	switch {
	case byID == key:
	case hasID:
		e.fail("cluster", fix, "a different key is published under the ID of its key %.100q", key.ID())
	case position > 0 && !hasMaterial:
		e.fail("cluster", "correct that key", "its key %.100q is published, but can't be used: see key %d", key.ID(), position)
	case hasMaterial:
		e.fail("cluster", fixKeyID, "its tokens name the key %.100q, but that key is published under the ID %.100q", key.ID(), byMaterial.ID())
	default:
		e.fail("cluster", fixUnpublished, "its key %.100q is missing from the published keys", key.ID())
	}
}

func (e *exam) warnOfExtraKey(key jwks.Key, managed bool) {
	if managed {
		e.warn("cluster", "keep it: follow the provider's JWKS URL, and don't mirror this apiserver",
			"the published key %.100q is not in the apiserver's JWKS, and may be the one that signs", key.ID())
		return
	}
	e.warn("cluster", "unless it is about to sign or is retained on purpose, remove it: relying parties accept whatever it signs",
		"the published key %.100q is extra: the cluster doesn't list it", key.ID())
}
