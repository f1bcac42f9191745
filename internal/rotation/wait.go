// Package rotation answers the two questions of a key rotation. [Wait.Run] says when a new key may sign, or an old one is
// no longer published. [Removal.Run] says when the cluster no longer needs an old one.
package rotation

import (
	"context"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// fewestPolls is how many polls must confirm the wanted state, after the one that first sees it.
	fewestPolls = 5
	// longestPause is the longest time between polls while the wanted state holds, and searchPause while it doesn't.
	longestPause = 15 * time.Second
	searchPause  = time.Second
	// shortestAbsence is how long a key must be gone by default, however short the JWKS's max-age is.
	shortestAbsence = 5 * time.Second
	// unstatedMaxAge takes the place of max-age for a key that must be gone, if the JWKS states none or its issuer has ended.
	unstatedMaxAge = 5 * time.Minute
	// longestUnwatched is the time between two polls that restarts the clock. On a laptop that slept, it could hide a gap.
	longestUnwatched = longestPause + 4*fetch.Timeout
)

// Wait says what to wait for.
type Wait struct {
	Subject
	// Gone waits until the key is no longer published. Without it, the wait is until the key is published.
	Gone bool
	// For is how long that must last. Nil means the served max-age, plus status.RelyingPartyLag unless Gone is set.
	For *time.Duration

	// Issuer fetches the published documents.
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
	// State is the wanted state in words, such as "the key K has been visible".
	State string
	// Held is how long the state has lasted, and Needed how long it must.
	Held   time.Duration
	Needed time.Duration
	// Gap says why the clock isn't running.
	Gap error
	// Failure says why the last check failed, if that leaves the clock running and the check is tried again.
	Failure error
}

// Run returns once the wanted state has lasted without a gap for long enough, or with ctx's error.
func (w Wait) Run(ctx context.Context) (Progress, error) {
	var (
		progress Progress
		since    time.Time // When the wanted state was first seen.
		polls    int       // How many have confirmed it.
		lastPoll time.Time
		maxAge   time.Duration // The longest that any poll has seen.
	)
	for {
		started := time.Now()
		var keys []jwks.Key
		published, gap := w.Issuer(ctx)
		if gap == nil {
			keys, gap = w.look(ctx, published)
		}
		if ctx.Err() != nil {
			return progress, ctx.Err()
		}

		now := time.Now()
		unwatched := wallClock(now).Sub(wallClock(lastPoll)) > longestUnwatched
		keysChanged := !slices.Equal(keys, progress.Keys)
		if gap != nil || unwatched || keysChanged {
			since = now
			polls = 0
		} else {
			polls++
		}
		lastPoll = now
		maxAge = max(maxAge, w.cacheTime(published))

		progress = Progress{
			Keys:  keys,
			State: w.wantedState(),
			// A poll proves the state only up to the moment that the poll began.
			Held:   max(started.Sub(since), 0),
			Needed: w.needed(maxAge),
			Gap:    gap,
		}
		w.Report(progress)
		confirmed := polls >= fewestPolls || progress.Needed == 0
		if gap == nil && confirmed && progress.Held >= progress.Needed {
			return progress, nil
		}
		select {
		case <-ctx.Done():
			return progress, ctx.Err()
		case <-time.After(progress.pause() - time.Since(started)):
		}
	}
}

// wallClock strips t's monotonic reading, since that clock stops while the machine sleeps.
func wallClock(t time.Time) time.Time { return t.Round(0) }

func (w Wait) wantedState() string {
	if w.Gone {
		return w.describe() + " has been gone"
	}
	return w.describe() + " has been visible"
}

// needed is how long the wanted state must last, if the JWKS may be cached for maxAge.
func (w Wait) needed(maxAge time.Duration) time.Duration {
	switch {
	case w.For != nil:
		return *w.For
	case w.Gone:
		return maxAge
	}
	return maxAge + status.RelyingPartyLag
}

// cacheTime is how long anyone may go on using a JWKS that was just served. A failed poll has none.
func (w Wait) cacheTime(published relyingparty.Published) time.Duration {
	longest := max(published.MaxAge, published.SharedMaxAge)
	// The max-age of an issuer that has ended says nothing of the one that its keys were served with.
	mayHaveEnded := published.Keys.Len() == 0 && published.MaxAge == render.ShortMaxAge
	switch {
	case !w.Gone || published.JWKS == nil:
		return longest
	case !published.Stated, mayHaveEnded:
		return max(longest, unstatedMaxAge)
	}
	return max(longest, shortestAbsence)
}

// pause is the time from the start of one poll to the start of the next.
func (p Progress) pause() time.Duration {
	if p.Gap != nil {
		return min(max(p.Needed/fewestPolls, searchPause/10), searchPause)
	}
	return min(p.Needed/fewestPolls, longestPause)
}
