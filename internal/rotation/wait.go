// Package rotation answers the two questions of a key rotation. [Wait.Run] says when a new key may sign, or an old one is
// no longer published. [Removal.Run] says when the cluster no longer needs an old one.
package rotation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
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

// Subject is the key that is asked about: the one with KeyID, or else every one in Keys.
type Subject struct {
	KeyID string
	Keys  jwks.Set
}

// IDs returns the subject's own.
func (s Subject) IDs() []string {
	if s.KeyID != "" {
		return []string{s.KeyID}
	}
	return IDs(s.Keys.Keys())
}

// IDs returns those of the keys.
func IDs(keys []jwks.Key) []string {
	ids := []string{}
	for _, key := range keys {
		ids = append(ids, key.ID())
	}
	return ids
}

// in returns the subject's keys among others, under every ID that they have there. KeyID is read as in a revocation list.
func (s Subject) in(keys []jwks.Key) []jwks.Key {
	wanted := revocation.Refs(s.Keys.Keys())
	if s.KeyID != "" {
		wanted = revocation.Named(s.KeyID).Match(revocation.Refs(keys))
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key jwks.Key) bool {
		return !slices.ContainsFunc(wanted, func(ref publickey.Ref) bool { return ref.Fingerprint == key.Fingerprint() })
	})
}

func sameMaterial(keys []jwks.Key, key jwks.Key) []jwks.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(other jwks.Key) bool { return other.Fingerprint() != key.Fingerprint() })
}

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

// look fails closed both ways: a key is in sight only if every relying party can use it, and gone only if none might.
func (c Wait) look(ctx context.Context, published relyingparty.Published) (keys []jwks.Key, err error) {
	var cluster jwks.Reading
	if c.Replicas != nil {
		cluster, err = c.Replicas(ctx)
		if err != nil {
			return nil, err
		}
	}
	served := doctor.Inspect(published)
	visible := IDs(c.in(served.Listed))
	for _, id := range c.IDs() {
		if served.Names(id) {
			visible = append(visible, id)
		}
	}
	switch listed := c.in(cluster.Keys.Keys()); {
	case c.Gone && len(visible) > 0:
		return nil, fmt.Errorf("the issuer still publishes the key %s", visible[0])
	case c.Gone && len(listed) > 0:
		return nil, fmt.Errorf("an apiserver replica still lists the key %s", listed[0].ID())
	case c.Gone && served.Incomplete:
		return nil, fmt.Errorf("the JWKS has a malformed entry that may be the key (%w)", served.Failure)
	case c.Gone:
		return nil, nil
	case (len(visible) > 0 || served.Incomplete) && served.Failure != nil:
		return nil, fmt.Errorf("relying parties would refuse what the issuer publishes (%w); issuer-discovery doctor has the fix", served.Failure)
	case len(c.in(served.Listed)) > 0 && len(c.in(served.Usable)) == 0:
		return nil, fmt.Errorf("the issuer lists the key %s, but relying parties would skip it; issuer-discovery doctor says why", visible[0])
	}
	usable, err := jwks.NewSet(served.Usable...)
	if err == nil {
		keys, err = c.asTokensNameThem(usable, cluster)
	}
	for _, key := range keys {
		if err == nil {
			err = c.checkPublished(usable, key)
		}
	}
	if err != nil {
		return nil, err
	}
	return keys, nil
}

// asTokensNameThem returns the keys under the IDs that the cluster has for them, or else under the subject's own.
func (c Wait) asTokensNameThem(published jwks.Set, cluster jwks.Reading) (named []jwks.Key, _ error) {
	wanted := c.Keys.Keys()
	if key, ok := published.Lookup(c.KeyID); ok {
		wanted = []jwks.Key{key}
	} else if c.KeyID != "" {
		// Another spelling of a fingerprint stands for the ID that Kubernetes derives.
		matches := c.in(published.Keys())
		wanted = slices.DeleteFunc(slices.Clone(matches), func(key jwks.Key) bool { return key.ID() != key.Fingerprint() })
		if len(matches) == 0 {
			return nil, fmt.Errorf("the issuer doesn't publish the key %s", c.KeyID)
		}
		if len(wanted) == 0 {
			return nil, fmt.Errorf("the issuer publishes the key %s only under the ID %s, so tokens that name it would be refused", c.KeyID, matches[0].ID())
		}
	}
	if c.Replicas == nil {
		return wanted, nil
	}
	for _, key := range wanted {
		listed := sameMaterial(cluster.Keys.Keys(), key)
		if len(listed) == 0 {
			return nil, fmt.Errorf("no apiserver replica lists the key %s", key.ID())
		}
		for _, key := range listed {
			if slices.Contains(cluster.Disputed, key.ID()) {
				return nil, fmt.Errorf("only some apiserver replicas list the key %s", key.ID())
			}
		}
		named = append(named, listed...)
	}
	return named, nil
}

func (c Wait) checkPublished(published jwks.Set, key jwks.Key) error {
	others := sameMaterial(published.Keys(), key)
	switch {
	case slices.Contains(others, key):
		return nil
	case len(others) == 0:
		return fmt.Errorf("the issuer doesn't publish the key %s", key.ID())
	case c.Replicas == nil:
		return fmt.Errorf("the issuer publishes the key under the ID %s, but kube-apiserver will put %s in tokens; publish it under that, or with an external signer give --kubeconfig or --kid", others[0].ID(), key.ID())
	}
	return fmt.Errorf("the issuer publishes the key under the ID %s, but the cluster will put %s in tokens; publish the cluster's own JWKS", others[0].ID(), key.ID())
}
