package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	longestRemovalPause = 5 * time.Minute
	// A failed look, as while a replica restarts, is made up for by a good one within this time.
	longestRemovalBlindness = 3 * longestRemovalPause
)

// Unseen is what a yes can't vouch for.
var Unseen = []string{
	"a workload that read its token once, and still uses it",
	"tokens from TokenRequest that live longer than the wait, such as one in a mirror's kubeconfig",
	"kube-controller-manager's --service-account-private-key-file, which signs new legacy Secrets",
	"a replica that the balancer never sent this client to",
}

// Cluster is what a removal looks at. An error that no retry can mend is a [Refused].
type Cluster interface {
	// Keys returns those that any replica lists.
	Keys(context.Context) (jwks.Set, error)
	// NewTokens returns one from each of many connections.
	NewTokens(context.Context) ([]string, error)
	// OwnToken returns the bearer token of this very client, or nothing.
	OwnToken() string
	// LegacyTokens visits each, with its Secret's namespace and name.
	LegacyTokens(_ context.Context, visit func(secret, token string)) error
}

// Refused is a check that the cluster doesn't allow.
type Refused struct{ error }

// Removal asks whether a key may leave the cluster's key files.
type Removal struct {
	Subject
	Cluster Cluster
	// For is how long nothing may use the key.
	For time.Duration
	// Report is called after each look that finds no use.
	Report func(Progress)
}

// Run returns no reasons once the key has been unused for long enough, and otherwise all that the first bad look found.
func (r Removal) Run(ctx context.Context) (progress Progress, reasons []error) {
	// These go by the wall clock, which also runs while the machine sleeps.
	var since, lastGood time.Time
	for {
		started := time.Now().Round(0)
		keys, uses, failures := r.look(ctx)
		blind := !since.IsZero() && time.Now().Round(0).Sub(lastGood) > longestRemovalBlindness
		pause := min(r.For/fewestPolls, longestRemovalPause)
		switch {
		case ctx.Err() != nil:
			return progress, []error{fmt.Errorf("the check was interrupted after %s of %s", round(progress.Held), r.For)}
		case blind:
			return progress, slices.Concat(uses, failures, []error{fmt.Errorf("the cluster went unwatched for more than %s; run the check again", longestRemovalBlindness)})
		case len(uses) > 0 || len(failures) > 0 && since.IsZero() || slices.ContainsFunc(failures, isRefused):
			return progress, append(uses, failures...)
		case len(failures) > 0:
			progress.Failure = errors.Join(failures...)
			pause = longestPause
		default:
			lastGood = time.Now().Round(0)
			if since.IsZero() {
				since = lastGood
			}
			progress = Progress{Keys: keys, State: "the key " + strings.Join(r.IDs(), ", ") + " has been unused", Held: max(started.Sub(since), 0), Needed: r.For}
			pause = min(pause, r.For-progress.Held)
		}
		r.Report(progress)
		if progress.Failure == nil && progress.Held >= r.For {
			return progress, nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func isRefused(err error) bool {
	_, refused := errors.AsType[Refused](err)
	return refused
}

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
