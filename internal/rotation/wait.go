// Package rotation answers the two questions of a key rotation. [Wait.Run] says when a new key may sign, or an old one is
// no longer published. [Removal.Run] says when the cluster no longer needs an old one.
package rotation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// A stretch is polled this many times after the poll that starts it, or more.
	fewestPolls = 5
	// The longest pauses between polls, with the key in sight and without.
	longestPause = 15 * time.Second
	searchPause  = time.Second
	// A key must be gone for at least this long by default, and for the longer time if the JWKS states no max-age.
	shortestAbsence, unstatedMaxAge = 5 * time.Second, 5 * time.Minute
	// A longer time between two polls, as on a laptop that slept, could hide a gap.
	longestBlindness = longestPause + 4*fetch.Timeout
)

// Wait says what to wait for.
type Wait struct {
	Subject
	// Gone waits for the key to be out of sight, and not in sight.
	Gone bool
	// For is how long that must last. Nil means the served max-age, plus status.RelyingPartyLag unless Gone is set.
	For *time.Duration

	Issuer func(context.Context) (relyingparty.Published, error)
	// Replicas, if set, reads what the cluster's apiservers list.
	Replicas func(context.Context) (jwks.Reading, error)
	// Report is called after each poll.
	Report func(Progress)
}

// Progress is where a wait stands.
type Progress struct {
	// Keys are those waited for, as they are published.
	Keys []jwks.Key
	// State is what has held for Held, and must for Needed.
	State        string
	Held, Needed time.Duration
	// Gap says why the clock isn't running.
	Gap error
	// Failure is that of a look which a later one may make up for.
	Failure error
}

// Run returns once the wanted state has lasted without a gap for long enough, or with ctx's error.
func (c Wait) Run(ctx context.Context) (Progress, error) {
	state := "visible"
	lag := status.RelyingPartyLag
	if c.Gone {
		state = "gone"
		lag = 0
	}
	state = "the key " + strings.Join(c.IDs(), ", ") + " has been " + state
	var progress Progress
	var since, lastPoll time.Time
	var maxAge time.Duration
	for polls := 0; ; {
		started := time.Now()
		var keys []jwks.Key
		published, gap := c.Issuer(ctx)
		if gap == nil {
			keys, gap = c.look(ctx, published)
		}
		if ctx.Err() != nil {
			return progress, ctx.Err()
		}
		// The monotonic clock stops while the machine sleeps, and Round strips it.
		now := time.Now()
		blind := now.Round(0).Sub(lastPoll.Round(0)) > longestBlindness
		polls++
		if gap != nil || blind || !slices.Equal(keys, progress.Keys) {
			since = now
			polls = 0
		}
		lastPoll = now
		maxAge = max(maxAge, c.cacheTime(published))
		// The poll that ends a stretch vouches only for the moment that it began.
		progress = Progress{Keys: keys, State: state, Held: max(started.Sub(since), 0), Needed: maxAge + lag, Gap: gap}
		if c.For != nil {
			progress.Needed = *c.For
		}
		c.Report(progress)
		if gap == nil && progress.Held >= progress.Needed && (polls >= fewestPolls || progress.Needed == 0) {
			return progress, nil
		}
		select {
		case <-ctx.Done():
			return progress, ctx.Err()
		case <-time.After(progress.pause() - time.Since(started)):
		}
	}
}

// cacheTime is how long anyone may go on using a JWKS that was just served. A failed poll has none.
func (c Wait) cacheTime(published relyingparty.Published) time.Duration {
	longest := max(published.MaxAge, published.SharedMaxAge)
	switch {
	case !c.Gone || published.JWKS == nil:
		return longest
	case !published.Stated:
		return max(longest, unstatedMaxAge)
	}
	return max(longest, shortestAbsence)
}

func (p Progress) pause() time.Duration {
	if p.Gap != nil {
		return min(max(p.Needed/fewestPolls, searchPause/10), searchPause)
	}
	return min(p.Needed/fewestPolls, longestPause)
}
