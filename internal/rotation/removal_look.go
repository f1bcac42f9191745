package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// findings are the result of one look at the cluster.
type findings struct {
	// keys are the subject's keys as the cluster lists them.
	keys []jwks.Key
	// uses are the reasons to keep them.
	uses []error
	// failures say which checks couldn't be made.
	failures []error
}

func (f *findings) add(uses []error, failure error) {
	f.uses = append(f.uses, uses...)
	if failure != nil {
		f.failures = append(f.failures, failure)
	}
}

func (f *findings) reasons() []error { return slices.Concat(f.uses, f.failures) }

// look makes every check once, even if an earlier one fails.
func (r Removal) look(ctx context.Context) *findings {
	listed, err := r.Cluster.Keys(ctx)
	found := &findings{keys: r.among(listed.Keys())}
	if err != nil {
		found.add(nil, err)
	} else {
		found.add(r.checkListed(listed, found.keys), nil)
	}
	candidates := append(r.Keys.Keys(), found.keys...)
	found.add(r.checkNewTokens(ctx, candidates))
	found.add(r.checkOwnToken(candidates), nil)
	found.add(r.checkLegacyTokens(ctx, candidates))
	return found
}

// checkListed objects to each key that the cluster doesn't list, since the key or the cluster may then be the wrong one.
func (r Removal) checkListed(listed jwks.Set, matches []jwks.Key) (uses []error) {
	var unlisted []string
	for _, key := range r.Keys.Keys() {
		if len(sameMaterial(matches, key)) == 0 {
			unlisted = append(unlisted, key.ID())
		}
	}
	if r.KeyID != "" && len(matches) == 0 {
		unlisted = r.IDs()
	}
	for _, id := range unlisted {
		uses = append(uses, fmt.Errorf("the cluster doesn't list the key %s, only %s; check the key, and the kubeconfig's context",
			id, strings.Join(IDs(listed.Keys()), ", ")))
	}
	return uses
}

func (r Removal) checkNewTokens(ctx context.Context, candidates []jwks.Key) (uses []error, failure error) {
	// The tokens that were issued before a failure still count.
	tokens, failure := r.Cluster.NewTokens(ctx)
	var signers []string
	for _, rawToken := range tokens {
		if id := signerOf(rawToken, candidates); id != "" {
			signers = append(signers, id)
		}
	}
	if len(signers) > 0 {
		uses = append(uses, fmt.Errorf("an apiserver replica still signs with the key %s, as it did %d of %d new tokens; "+
			"give every replica the new --service-account-signing-key-file", signers[0], len(signers), len(tokens)))
	}
	return uses, failure
}

func (r Removal) checkOwnToken(candidates []jwks.Key) (uses []error) {
	rawToken := r.Cluster.OwnToken()
	id := signerOf(rawToken, candidates)
	kind := longLived(rawToken)
	if id != "" && kind != "" {
		uses = append(uses, fmt.Errorf("this command's own credential is %s, and the key %s signed it; "+
			"replace it, and any others that were issued like it", kind, id))
	}
	return uses
}

func (r Removal) checkLegacyTokens(ctx context.Context, candidates []jwks.Key) (uses []error, failure error) {
	failure = r.Cluster.LegacyTokens(ctx, func(secret, rawToken string) {
		if id := signerOf(rawToken, candidates); id != "" {
			kind := cmp.Or(longLived(rawToken), "a legacy token")
			uses = append(uses, fmt.Errorf("the Secret %s holds %s that the key %s signed; "+
				"create it anew, and give the new token to whoever uses it", secret, kind, id))
		}
	})
	return uses, failure
}

// signerOf returns the ID of the candidate that signed a token, or "". It goes by the signature, since the ID in a token
// proves nothing and a legacy token may have none.
func signerOf(rawToken string, candidates []jwks.Key) string {
	parsed, err := token.Parse(strings.TrimSpace(rawToken))
	if err != nil {
		return ""
	}
	for _, key := range candidates {
		if parsed.SignedBy(key.Public()) {
			return key.ID()
		}
	}
	return ""
}

// longLived describes a token that no kubelet is going to replace within a day. It returns nothing for any other.
func longLived(rawToken string) string {
	parsed, err := token.Parse(strings.TrimSpace(rawToken))
	if err != nil || parsed.Claims.Expiry == nil {
		return ""
	}
	if token.CheckLifetime(&parsed.Claims, token.DefaultMaxLifetime, time.Now()) == nil {
		return ""
	}
	return "a long-lived token (until " + timestamp.Format(parsed.Claims.Expiry.Time()) + ")"
}
