package verify

import (
	"context"
	"crypto"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// How long fetched keys are fresh: their max-age within these bounds, or the default without one.
	minLifetime     = time.Second
	defaultLifetime = 5 * time.Minute
	maxLifetime     = time.Hour

	// coolDown spaces out the fetches that follow a failure, and those that unknown key IDs cause.
	coolDown = 5 * time.Second
	// outageMemory is how long a failed fetch counts as proof that the issuer is down. It covers
	// the cool-down and the next attempt's two timeouts.
	outageMemory = 30 * time.Second
)

// key is parsed once for each fetch, not for each token.
type key struct {
	jwks.Key
	public crypto.PublicKey
}

// keyState is the immutable outcome of the fetches so far.
type keyState struct {
	keys map[string]key
	// asked is when the fetch of keys began.
	asked    time.Time
	lifetime time.Duration
	// err is set if the latest fetch failed, which it did at failed.
	err    error
	failed time.Time
}

func (s *keyState) fresh(now time.Time) bool {
	return s.keys != nil && now.Sub(s.asked) < s.lifetime
}

func (s *keyState) failedWithin(period time.Duration, now time.Time) bool {
	return s.err != nil && now.Sub(s.failed) < period
}

// keyCache holds one issuer's keys.
type keyCache struct {
	client   *relyingparty.Client
	maxStale time.Duration
	logger   *slog.Logger
	state    atomic.Pointer[keyState]

	mu sync.Mutex
	// fetching is closed when the fetch under way ends. It is nil between fetches.
	fetching chan struct{}
	// changed is closed and replaced when any fetch ends.
	changed chan struct{}
	// missed is when an unknown key ID last caused a fetch.
	missed time.Time
}

func newKeyCache(client *relyingparty.Client, maxStale time.Duration, logger *slog.Logger) *keyCache {
	c := &keyCache{client: client, maxStale: maxStale, logger: logger, changed: make(chan struct{})}
	c.state.Store(&keyState{})
	return c
}

// usable reports whether the keys are fresh, or may stand in during an outage.
func (c *keyCache) usable(s *keyState, now time.Time) bool {
	staleFor := now.Sub(s.asked) - s.lifetime
	inOutage := s.keys != nil && s.failedWithin(outageMemory, now)
	return s.fresh(now) || inOutage && staleFor < c.maxStale
}

// Trusts reports whether k is good now with no fetch due. It takes no lock.
func (c *keyCache) Trusts(k jwks.Key, now time.Time) bool {
	s := c.state.Load()
	return s.keys[k.ID()].Key == k && (s.fresh(now) || s.failedWithin(coolDown, now) && c.usable(s, now))
}

// Lookup returns the key with the given ID, after a fetch if one is called for.
func (c *keyCache) Lookup(ctx context.Context, id string) (jwks.Key, crypto.PublicKey, error) {
	k, err := c.lookup(ctx, id)
	return k.Key, k.public, err
}

func (c *keyCache) lookup(ctx context.Context, id string) (key, error) {
	arrived := time.Now()
	s := c.state.Load()
	if k, ok := s.keys[id]; ok && s.fresh(arrived) {
		return k, nil
	}
	for {
		k, wait, err := c.decide(ctx, id, arrived, s)
		if wait == nil {
			return k, err
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return key{}, fmt.Errorf("%w: %w", ErrUnavailable, context.Cause(ctx))
		}
	}
}

// decide answers a lookup that arrived to find the state before, or returns a fetch to wait for.
func (c *keyCache) decide(ctx context.Context, id string, arrived time.Time, before *keyState) (_ key, wait <-chan struct{}, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state.Load()
	now := time.Now()
	k, known := s.keys[id]
	// Keys are judged at the lookup's arrival, or those of a slow issuer would never be fresh enough.
	usable := s.fresh(arrived) || c.usable(s, now)
	mayFetch := !s.failedWithin(coolDown, now)
	// The fetch is shared, so it must outlive the caller that happens to start it.
	shared := context.WithoutCancel(ctx)

	switch {
	case known && usable:
		if !s.fresh(arrived) && mayFetch {
			c.start(shared)
		}
		return k, nil, nil
	case s != before && s.err == nil && !s.asked.Before(arrived):
		// The issuer has been asked since the token arrived.
	case c.fetching != nil:
		return key{}, c.fetching, nil
	case mayFetch && !usable:
		return key{}, c.start(shared), nil
	case mayFetch && now.Sub(c.missed) >= coolDown:
		c.missed = now
		return key{}, c.start(shared), nil
	}
	if s.err != nil {
		return key{}, nil, fmt.Errorf("%w: %w", ErrUnavailable, s.err)
	}
	return key{}, nil, &Error{ErrUnknownKey, token.Quote(id), token.Quote(s.ids()...)}
}

func (s *keyState) ids() []string { return slices.Sorted(maps.Keys(s.keys)) }

// start returns the fetch under way, after starting one if need be. The caller holds c.mu.
func (c *keyCache) start(ctx context.Context) <-chan struct{} {
	if c.fetching == nil {
		c.fetching = make(chan struct{})
		go func() {
			next := c.fetch(ctx, c.state.Load())
			c.mu.Lock()
			defer c.mu.Unlock()
			c.state.Store(next)
			close(c.fetching)
			close(c.changed)
			c.fetching = nil
			c.changed = make(chan struct{})
		}()
	}
	return c.fetching
}

func (c *keyCache) fetch(ctx context.Context, previous *keyState) *keyState {
	asked := time.Now()
	published, err := c.client.Keys(ctx)
	if err != nil && ctx.Err() != nil {
		// Run was stopped, which says nothing about the issuer.
		return previous
	}
	if err != nil {
		if previous.err == nil || previous.err.Error() != err.Error() {
			c.logger.Warn("can't fetch the issuer's keys", "err", err)
		}
		next := *previous
		next.err = err
		next.failed = time.Now()
		return &next
	}
	next := &keyState{keys: map[string]key{}, asked: asked, lifetime: defaultLifetime}
	if published.Stated {
		next.lifetime = min(max(published.MaxAge-published.Age, minLifetime), maxLifetime)
	}
	for _, k := range published.Keys.Keys() {
		next.keys[k.ID()] = key{k, k.Public()}
	}
	if previous.err != nil || !maps.EqualFunc(previous.keys, next.keys, func(a, b key) bool { return a.Key == b.Key }) {
		c.logger.Info("fetched the issuer's keys", "keys", next.ids())
		for _, warning := range published.Warnings {
			c.logger.Warn("the issuer's JWKS has a fault", "fault", warning)
		}
	}
	return next
}

// run fetches when a quarter of the keys' lifetime is left, so that lookups needn't wait.
func (c *keyCache) run(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		s := c.state.Load()
		changed := c.changed
		due := s.asked.Add(s.lifetime * 3 / 4)
		if s.err != nil {
			due = s.failed.Add(coolDown)
		}
		var own <-chan struct{}
		var timer <-chan time.Time
		if wait := time.Until(due); wait > 0 {
			timer = time.After(wait)
		} else if c.fetching == nil {
			own = c.start(ctx)
		}
		c.mu.Unlock()

		if own != nil {
			<-own
			continue
		}
		select {
		case <-timer:
		case <-changed:
		case <-ctx.Done():
		}
	}
}
