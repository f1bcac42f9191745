package jwks

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

const (
	firstBackoff = 250 * time.Millisecond
	// How long the first keys wait for a source that has neither answered nor failed.
	startPatience = 2 * time.Second
)

// run is the state of one call of Start. Its work is done on timers, so that an idle keyring needs no
// goroutine. Keyring.mu guards it.
type run struct {
	keyring *Keyring
	ctx     context.Context
	cancel  context.CancelFunc
	// pollers parallels the keyring's sources.
	pollers []poller
	// expiry is nil while no key is retained, and patience if there were keys from the start.
	expiry   *time.Timer
	patience *time.Timer
	busy     sync.WaitGroup
	logged   logged
}

// poller schedules the reads of one source.
type poller struct {
	timer *time.Timer
	// stopNotify is nil unless the source is a Notifier.
	stopNotify func()
	backoff    time.Duration
	reading    bool
	// notified is set by a change that the last read may have started too early to see.
	notified bool
}

// Run keeps the keyring current until ctx is done: it reads each source when it changes and at the
// refresh interval, and ends retentions. It retries a failure with backoff, but asks a cluster or a URL no
// sooner than the interval, or than its Retry-After. Call it once at a time.
func (k *Keyring) Run(ctx context.Context) {
	stop := k.Start(ctx)
	defer stop()
	<-ctx.Done()
}

// Start is Run for a program with thousands of keyrings, which can't spare each a goroutine. It returns at
// once. stop ends the work and waits for it, and must be called even after ctx is done.
func (k *Keyring) Start(ctx context.Context) (stop func()) {
	r := &run{keyring: k, pollers: make([]poller, len(k.sources))}
	r.ctx, r.cancel = context.WithCancel(ctx)
	k.update(func(time.Time) { k.run = r })
	for i, s := range k.sources {
		r.poll(s, &r.pollers[i])
	}
	if _, ready := k.Keys(); !ready {
		r.patience = r.afterFunc(startPatience, func() { k.update(func(time.Time) { k.impatient = true }) })
	}
	return r.stop
}

func (r *run) stop() {
	k := r.keyring
	r.cancel()
	k.mu.Lock()
	r.cancelExpiry()
	k.run = nil
	k.mu.Unlock()
	r.busy.Wait()
	for i := range r.pollers {
		p := &r.pollers[i]
		if p.stopNotify != nil {
			p.stopNotify()
		}
		p.timer.Stop()
	}
	if r.patience != nil {
		r.patience.Stop()
	}
}

// afterFunc is time.AfterFunc for work that r waits for, and that doesn't start once r has ended.
func (r *run) afterFunc(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		if r.begin() {
			defer r.busy.Done()
			work()
		}
	})
}

// begin counts one more piece of work, unless r has ended.
func (r *run) begin() (ok bool) {
	r.keyring.mu.Lock()
	defer r.keyring.mu.Unlock()
	if r.keyring.run != r {
		return false
	}
	r.busy.Add(1)
	return true
}

// expireAt has the keys decided anew at when, or never if that is zero.
func (r *run) expireAt(when, now time.Time) {
	r.cancelExpiry()
	if !when.IsZero() {
		r.expiry = r.afterFunc(when.Sub(now), func() { r.keyring.update(func(time.Time) {}) })
	}
}

func (r *run) cancelExpiry() {
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.expiry = nil
}

func (r *run) poll(s *source, p *poller) {
	k := r.keyring
	k.mu.Lock()
	var delay time.Duration
	if s.live() {
		delay = rand.N(k.refreshInterval()) //nolint:gosec // It only spreads load.
	}
	p.timer = r.afterFunc(delay, func() { r.keyring.pollOnce(r.ctx, s, p) })
	k.mu.Unlock()

	if notifier, ok := s.Source.(Notifier); ok {
		p.stopNotify = notifier.Notify(func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			p.notified = true
			p.timer.Reset(0)
		})
	}
}

func (k *Keyring) pollOnce(ctx context.Context, s *source, p *poller) {
	k.mu.Lock()
	if p.reading {
		k.mu.Unlock()
		return
	}
	p.reading = true
	p.notified = false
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
