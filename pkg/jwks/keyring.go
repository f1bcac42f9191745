package jwks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// KeyringConfig configures a [Keyring]. Only Sources is required.
type KeyringConfig struct {
	Sources []Source
	// RefreshInterval is the longest wait between two reads of a source. The default is 10 seconds.
	RefreshInterval time.Duration
	// Retention is how long a key that no source lists stays published. The default is not at all,
	// because a retained key is one that the cluster no longer trusts. Keyrings that share a record each apply their own.
	Retention time.Duration
	// Logger is told of changes and failures during Run. The default is slog.Default().
	Logger *slog.Logger
}

// Keyring publishes the union of its sources' keys, plus retained keys, minus revoked ones.
// A source that fails keeps its last good keys. It is safe for concurrent use.
type Keyring struct {
	sources   []*source
	interval  time.Duration
	retention time.Duration
	logger    *slog.Logger
	// owner is nil outside this module.
	owner ledger.Owner
	// now has no monotonic reading, because its times are stored and compared between processes.
	now func() time.Time

	// updating is held while subscribers are called, so that they see changes in order.
	updating    sync.Mutex
	subscribers []func(Set)

	mu      sync.Mutex
	ledger  ledger.Ledger
	revoked []string
	outcome outcome
	run     *run
	// impatient is set once the first keys no longer wait for sources that are yet to answer.
	impatient bool
	// withdrewAllAt is the last time at which the sources were seen to withdraw all keys.
	withdrewAllAt time.Time
}

// source is a Source and what the keyring knows of it.
type source struct {
	Source
	name string
	// reading serializes calls of Read. The fields below it are guarded by Keyring.mu.
	reading sync.Mutex

	last        Reading
	lastSuccess time.Time
	err         error
	failures    uint64
	logged      string
}

func (s *source) tried() bool { return s.err != nil || !s.lastSuccess.IsZero() }
func (s *source) live() bool  { return s.err == nil && !s.lastSuccess.IsZero() }

// NewKeyring returns a keyring that has read nothing yet. Of sources with one name, the first counts.
func NewKeyring(config KeyringConfig) (*Keyring, error) {
	if len(config.Sources) == 0 || slices.Contains(config.Sources, nil) {
		return nil, errors.New("a keyring needs at least one source, and none may be nil")
	}
	if config.RefreshInterval < 0 || config.Retention < 0 {
		return nil, fmt.Errorf("the refresh interval (%s) and the retention (%s) must not be negative", config.RefreshInterval, config.Retention)
	}
	k := &Keyring{
		interval:  cmp.Or(config.RefreshInterval, 10*time.Second),
		retention: config.Retention,
		logger:    cmp.Or(config.Logger, slog.Default()),
		now:       func() time.Time { return time.Now().UTC().Round(0) },
	}
	for _, s := range config.Sources {
		if name := s.Name(); !k.hasSource(name) {
			k.sources = append(k.sources, &source{Source: s, name: name})
		}
	}
	if owned, ok := config.Sources[0].(ledger.Owned); ok {
		k.owner = owned.Owner()
		k.owner.SetKeeper(keeper{k})
	}
	return k, nil
}

func (k *Keyring) hasSource(name string) bool {
	return slices.ContainsFunc(k.sources, func(s *source) bool { return s.name == name })
}

func (k *Keyring) sourcesRead() (names []string) {
	for _, s := range k.sources {
		if !s.lastSuccess.IsZero() {
			names = append(names, s.name)
		}
	}
	return names
}

// Keys returns the published set. ok is false until the first keys have arrived.
func (k *Keyring) Keys() (keys Set, ok bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.outcome.keys, k.outcome.ready
}

// Subscribe has changed called with the published set: now, if there is one, and after each change to
// it or to what [Keyring.Sync] would store. Calls come one at a time, and hold up further changes.
// changed may call Keys and Status, but no other method.
func (k *Keyring) Subscribe(changed func(Set)) {
	k.updating.Lock()
	defer k.updating.Unlock()
	k.subscribers = append(k.subscribers, changed)
	if keys, ok := k.Keys(); ok {
		changed(keys)
	}
}

// SetRevoked replaces the list of revoked key IDs and fingerprints. A revoked key is withdrawn from
// whatever source, under every ID that it has. Taken off the list, it returns once a source that
// answers lists it.
func (k *Keyring) SetRevoked(ids []string) {
	k.update(func(time.Time) { k.revoked = slices.Compact(slices.Sorted(slices.Values(ids))) })
}

// Refresh reads the named sources once, or all of them if none is named. Its error joins their
// failures and any conflict between keys. Call it before Run to refuse to start on a bad source.
func (k *Keyring) Refresh(ctx context.Context, names ...string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return !k.hasSource(name) }); i >= 0 {
		return fmt.Errorf("the keyring has no source named %q; give the Name of one of its sources", names[i])
	}
	var sources []*source
	for _, s := range k.sources {
		if len(names) == 0 || slices.Contains(names, s.name) {
			sources = append(sources, s)
		}
	}
	readErr := k.read(ctx, sources...)
	conflicts := errors.Join(k.Status().Conflicts...)
	return errors.Join(readErr, conflicts)
}

// read applies the sources' answers together, so that no set in between is published.
func (k *Keyring) read(ctx context.Context, sources ...*source) error {
	readings := make([]Reading, len(sources))
	errs := make([]error, len(sources))
	var reads sync.WaitGroup
	for i, s := range sources {
		s.reading.Lock()
		defer s.reading.Unlock()
		k.mu.Lock()
		previous := k.remembered(s)
		k.mu.Unlock()
		read := func() { readings[i], errs[i] = s.Read(ctx, previous) }
		if i < len(sources)-1 {
			reads.Go(read)
		} else {
			read()
		}
	}
	reads.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	k.update(func(now time.Time) {
		for i, s := range sources {
			if errs[i] == nil {
				errs[i] = k.checkRoom(s, readings[i].Keys)
			}
			s.err = errs[i]
			if s.err != nil {
				s.failures++
				continue
			}
			s.last = readings[i]
			s.lastSuccess = now
			answer := ledger.Listing{Keys: s.last.Keys.publicKeys(), Leaked: slices.Clone(s.last.Leaked), Issuer: s.last.Issuer}
			k.ledger.Observe(s.name, answer, now)
		}
	})
	return errors.Join(errs...)
}

func (k *Keyring) checkRoom(changed *source, keys Set) error {
	ids := map[string]bool{}
	for _, s := range k.sources {
		listed := k.listed(s)
		if s == changed {
			listed = keys
		}
		for _, key := range listed.keys {
			ids[key.ID()] = true
		}
	}
	if len(ids) > maxKeys {
		return fmt.Errorf("with %s the issuer %w", changed.name, errTooManyKeys)
	}
	return nil
}

// listed returns a source's own answer, or while it has none the newest that any replica has seen.
func (k *Keyring) listed(s *source) Set {
	if s.live() {
		return s.last.Keys
	}
	return k.remembered(s)
}

// leaked is like listed, for the fingerprints of the keys whose private halves the source serves.
func (k *Keyring) leaked(s *source) []string {
	if s.live() {
		return s.last.Leaked
	}
	listing, _ := k.ledger.Listing(s.name)
	return listing.Leaked
}

// remembered returns the keys of a source's newest listing.
func (k *Keyring) remembered(s *source) Set {
	listing, _ := k.ledger.Listing(s.name)
	return setOf(listing.Keys)
}

// update makes a change, works out what follows from it, and tells the subscribers.
func (k *Keyring) update(change func(now time.Time)) { k.apply(change, false) }

func (k *Keyring) apply(change func(now time.Time), merging bool) {
	k.updating.Lock()
	defer k.updating.Unlock()

	k.mu.Lock()
	now := k.now()
	before := k.outcome
	knew := k.ledger.Clone()
	change(now)
	k.outcome = k.decide(now, merging)
	current := k.outcome
	changed := k.ledger.AddsTo(knew) || current.ready != before.ready || !current.keys.Equal(before.keys)
	if k.run != nil {
		k.run.expireAt(current.nextExpiry, now)
		k.logChanges()
	}
	k.mu.Unlock()

	if changed && current.ready {
		for _, subscriber := range k.subscribers {
			subscriber(current.keys)
		}
	}
}
