package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	longestRemovalPause = 5 * time.Minute
	// A look may fail, as while a replica restarts. The check goes on if a good look follows within this time of the last.
	longestRemovalUnwatched = 3 * longestRemovalPause
)

// Unseen lists the uses of a key that a [Removal] can't detect.
var Unseen = []string{
	"a workload that read its token once, and still uses it",
	"tokens from TokenRequest that live longer than the wait, such as one in a mirror's kubeconfig",
	"kube-controller-manager's --service-account-private-key-file, which signs new legacy Secrets",
	"a replica that the balancer never sent this client to",
}

// Cluster is what a removal looks at. Its methods return a [Refused] for an error that no retry can mend.
type Cluster interface {
	// Keys returns the keys that any replica lists.
	Keys(context.Context) (jwks.Set, error)
	// NewTokens requests a token on each of many connections, so as to reach every replica.
	NewTokens(context.Context) ([]string, error)
	// OwnToken returns the bearer token of this very client, or nothing.
	OwnToken() string
	// LegacyTokens visits each token that is kept in a Secret, with that Secret's namespace and name.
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

// Run watches the cluster until the key has been unused for long enough, and then returns no reasons. It stops at the first
// look that finds a reason to keep the key, and returns all the reasons of that look.
func (r Removal) Run(ctx context.Context) (progress Progress, reasons []error) {
	var since, lastGood time.Time // The first and the last look that found the key unused.
	for {
		started := wallClock(time.Now())
		found := r.look(ctx)
		now := wallClock(time.Now())
		firstLook := since.IsZero()
		unwatched := !firstLook && now.Sub(lastGood) > longestRemovalUnwatched
		failed := len(found.failures) > 0
		mayRetry := !firstLook && !slices.ContainsFunc(found.failures, isRefused)
		pause := min(r.For/fewestPolls, longestRemovalPause)
		switch {
		case ctx.Err() != nil:
			return progress, []error{fmt.Errorf("the check was interrupted after %s of %s", round(progress.Held), r.For)}
		case unwatched:
			gap := fmt.Errorf("the cluster went unwatched for more than %s; run the check again", longestRemovalUnwatched)
			return progress, append(found.reasons(), gap)
		case len(found.uses) > 0, failed && !mayRetry:
			return progress, found.reasons()
		case failed:
			progress.Failure = errors.Join(found.failures...)
			pause = longestPause
		default:
			lastGood = now
			if firstLook {
				since = now
			}
			progress = Progress{
				Keys:   found.keys,
				State:  r.describe() + " has been unused",
				Held:   max(started.Sub(since), 0),
				Needed: r.For,
			}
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
