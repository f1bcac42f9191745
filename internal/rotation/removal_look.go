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

// look returns the keys, each reason to keep them, and why a check couldn't be made.
func (r Removal) look(ctx context.Context) (keys []jwks.Key, uses, failures []error) {
	listed, err := r.Cluster.Keys(ctx)
	keys = r.in(listed.Keys())
	if err != nil {
		failures = append(failures, err)
	} else {
		unlisted := IDs(slices.DeleteFunc(r.Keys.Keys(), func(key jwks.Key) bool { return len(sameMaterial(keys, key)) > 0 }))
		if r.KeyID != "" && len(keys) == 0 {
			unlisted = r.IDs()
		}
		for _, id := range unlisted {
			uses = append(uses, fmt.Errorf("the cluster doesn't list the key %s, only %s; check the key, and the kubeconfig's context", id, strings.Join(IDs(listed.Keys()), ", ")))
		}
	}
	// An ID in a token proves nothing, and legacy tokens may have none.
	candidates := append(r.Keys.Keys(), keys...)
	signer := func(rawToken string) string {
		parsed, err := token.Parse(strings.TrimSpace(rawToken))
		if i := slices.IndexFunc(candidates, func(key jwks.Key) bool { return err == nil && parsed.SignedBy(key.Public()) }); i >= 0 {
			return candidates[i].ID()
		}
		return ""
	}
	tokens, tokensErr := r.Cluster.NewTokens(ctx)
	if signed := slices.DeleteFunc(slices.Clone(tokens), func(rawToken string) bool { return signer(rawToken) == "" }); len(signed) > 0 {
		uses = append(uses, fmt.Errorf("an apiserver replica still signs with the key %s, as it did %d of %d new tokens; give every replica the new --service-account-signing-key-file",
			signer(signed[0]), len(signed), len(tokens)))
	}
	own := r.Cluster.OwnToken()
	ownKey := signer(own)
	ownKind := longLived(own)
	if ownKey != "" && ownKind != "" {
		uses = append(uses, fmt.Errorf("this command's own credential is %s, and the key %s signed it; "+
			"replace it, and any others that were issued like it", ownKind, ownKey))
	}
	legacyErr := r.Cluster.LegacyTokens(ctx, func(secret, rawToken string) {
		if id := signer(rawToken); id != "" {
			uses = append(uses, fmt.Errorf("the Secret %s holds %s that the key %s signed; "+
				"create it anew, and give the new token to whoever uses it", secret, cmp.Or(longLived(rawToken), "a legacy token"), id))
		}
	})
	return keys, uses, slices.DeleteFunc(append(failures, tokensErr, legacyErr), func(err error) bool { return err == nil })
}

// longLived describes a token that no kubelet is going to replace within a day. It returns nothing for any other.
func longLived(rawToken string) string {
	parsed, err := token.Parse(strings.TrimSpace(rawToken))
	if err != nil || parsed.Claims.Expiry == nil || token.CheckLifetime(&parsed.Claims, token.DefaultMaxLifetime, time.Now()) == nil {
		return ""
	}
	return "a long-lived token (until " + timestamp.Format(parsed.Claims.Expiry.Time()) + ")"
}
