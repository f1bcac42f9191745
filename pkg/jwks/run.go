package jwks

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/fetch"
)

const (
	firstBackoff = 250 * time.Millisecond
	// How long the first keys wait for a source that has neither answered nor failed.
	startPatience = 2 * time.Second
)

// run is the state of one call of Start. Its work is done on timers, so that an idle keyring needs no
// goroutine. Keyring.mu guards it.
type run struct {
	// expiry is nil while no key is retained.
	expiry *time.Timer
	busy   sync.WaitGroup
	logged outcome
}

// poller schedules the reads of one source.
type poller struct {
	timer   *time.Timer
	backoff time.Duration
	reading bool
	// notified is set by a change that the last read may have started too early to see.
	notified bool
}

// Run keeps the keyring current until ctx is done: it reads each source when it changes and at the
// refresh interval, and ends retentions. It retries a failure with backoff, but asks a cluster or a URL no
// sooner than the interval, or than its Retry-After. Call it once at a time.
func (k *Keyring) Run(ctx context.Context) {
	defer k.Start(ctx)()
	<-ctx.Done()
}

// Start is Run for a program with thousands of keyrings, which can't spare each a goroutine. It returns at
// once. stop ends the work and waits for it, and must be called even after ctx is done.
func (k *Keyring) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	r := &run{}
	var stops []func()
	k.update(func(time.Time) { k.run = r })
	for _, s := range k.sources {
		stops = append(stops, k.poll(ctx, r, s))
	}
	if _, ready := k.Keys(); !ready {
		patience := k.afterFunc(r, startPatience, func() { k.update(func(time.Time) { k.impatient = true }) })
		stops = append(stops, func() { patience.Stop() })
	}
	return func() {
		cancel()
		k.mu.Lock()
		k.expireAt(r, time.Time{}, time.Time{})
		k.run = nil
		k.mu.Unlock()
		r.busy.Wait()
		for _, stop := range stops {
			stop()
		}
	}
}

// afterFunc is time.AfterFunc for work that r waits for, and that doesn't start once r has ended.
func (k *Keyring) afterFunc(r *run, delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.run == r {
			r.busy.Go(work)
		}
	})
}

// expireAt has the keys decided anew at when, or never if that is zero.
func (k *Keyring) expireAt(r *run, when, now time.Time) {
	if r.expiry != nil {
		r.expiry.Stop()
	}
	if r.expiry = nil; !when.IsZero() {
		r.expiry = k.afterFunc(r, when.Sub(now), func() { k.update(func(time.Time) {}) })
	}
}

func (k *Keyring) poll(ctx context.Context, r *run, s *source) (stop func()) {
	p := &poller{}
	k.mu.Lock()
	var delay time.Duration
	if s.live() {
		delay = rand.N(k.refreshInterval()) //nolint:gosec // It only spreads load.
	}
	p.timer = k.afterFunc(r, delay, func() { k.pollOnce(ctx, s, p) })
	k.mu.Unlock()

	stopNotify := func() {}
	if notifier, ok := s.Source.(Notifier); ok {
		stopNotify = notifier.Notify(func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			p.notified = true
			p.timer.Reset(0)
		})
	}
	return func() {
		stopNotify()
		p.timer.Stop()
	}
}

func (k *Keyring) pollOnce(ctx context.Context, s *source, p *poller) {
	k.mu.Lock()
	if p.reading {
		k.mu.Unlock()
		return
	}
	p.reading, p.notified = true, false
	k.mu.Unlock()

	err := k.read(ctx, s)

	k.mu.Lock()
	defer k.mu.Unlock()
	p.reading = false
	p.timer.Reset(p.nextDelay(err, k.refreshInterval(), s.lastSuccess.IsZero()))
}

func (k *Keyring) refreshInterval() time.Duration {
	if k.owner != nil {
		return k.owner.RefreshInterval()
	}
	return k.interval
}

// nextDelay returns the time from the end of one read to the start of the next.
func (p *poller) nextDelay(err error, interval time.Duration, starting bool) time.Duration {
	remote, isRemote := errors.AsType[*fetch.RemoteError](err)
	switch {
	case p.notified:
		return 0
	case err == nil:
		p.backoff = 0
		return jitter(interval)
	// A server that is yet to come up is no busier for being looked for.
	case isRemote && (!starting || !remote.NotListening()):
		return max(interval, time.Until(remote.NotBefore)+interval-jitter(interval))
	}
	p.backoff = min(max(2*p.backoff, firstBackoff), interval)
	return jitter(p.backoff)
}

// jitter only shortens, so that the refresh interval stays an upper bound.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) } //nolint:gosec // It only spreads load.
