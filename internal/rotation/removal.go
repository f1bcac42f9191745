package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
