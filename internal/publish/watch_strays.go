package publish

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// shortestRescan has changes that come close together looked at together.
const shortestRescan = 50 * time.Millisecond

// strayWorker is what a Watcher knows of a stray. Watcher.mu guards it.
type strayWorker struct {
	stray
	health health
	// warnings are the last pass's.
	warnings []string
	// revoked is as in worker.
	revoked []string
}

func (k *strayWorker) isUrgent() bool { return k.issuer != nil && hasRevokedMore(k.issuer, k.revoked) }

// unclaimed has the names of the copies' records that may be no running issuer's: those that were none at the last rescan,
// those that have changed since, and those whose issuer has stopped. So a rescan needn't look at the others.
type unclaimed struct {
	mu    sync.Mutex
	names sets.Set[string]
}

func (u *unclaimed) add(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.names == nil {
		u.names = sets.New[string]()
	}
	u.names.Insert(name)
}

func (u *unclaimed) take() sets.Set[string] {
	u.mu.Lock()
	defer u.mu.Unlock()
	names := u.names
	u.names = nil
	return names
}

// unclaimedCopies yields each record that is no running issuer's, as it is when its turn comes.
func (w *Watcher) unclaimedCopies() iter.Seq2[string, record.Copy] {
	var names []string
	for name := range w.unclaimed.take() {
		saved, _ := w.fleet.Copies().Get(name)
		d, err := destination.Parse(saved.Destination)
		if err == nil && w.issuerAt(d) == nil {
			names = append(names, name)
			w.unclaimed.add(name)
		}
	}
	return func(yield func(string, record.Copy) bool) {
		for _, name := range names {
			saved, found := w.fleet.Copies().Get(name)
			if found && !yield(name, saved) {
				return
			}
		}
	}
}

func (w *Watcher) requestRescan() {
	select {
	case w.rescan <- struct{}{}:
	default:
	}
}

// wakeStrays follows a change of an issuer.
func (w *Watcher) wakeStrays(issuer *fleet.Issuer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.straysOf[issuer] {
		w.promote(d)
		w.queue.Add(d)
	}
}

// followStrays queues each stray that is new or has changed, and all of them once a key has been revoked.
func (w *Watcher) followStrays(ctx context.Context) {
	var revocations uint64
	for {
		start := time.Now()
		before := revocations
		revocations = w.fleet.RevocationEdits()
		copies := w.unclaimedCopies()
		w.reconciler.handOverStrays(copies)
		w.setStrays(w.reconciler.findStrays(copies), revocations != before)
		select {
		case <-ctx.Done():
		case <-time.After(max(shortestRescan, 4*time.Since(start))):
		}
		select {
		case <-ctx.Done():
			return
		case <-w.rescan:
		}
	}
}

func (w *Watcher) setStrays(strays []stray, queueAll bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.strays
	w.strays = make(map[destination.Address]*strayWorker, len(strays))
	w.straysOf = map[*fleet.Issuer][]destination.Address{}
	for _, s := range strays {
		k := before[s.destination]
		if k == nil {
			k = &strayWorker{}
		}
		if queueAll || k.stray != s {
			w.queue.Add(s.destination)
		}
		k.stray = s
		w.strays[s.destination] = k
		if s.issuer != nil {
			w.straysOf[s.issuer] = append(w.straysOf[s.issuer], s.destination)
		}
	}
}

// workOnStray is work for a destination that has no worker.
func (w *Watcher) workOnStray(ctx context.Context, d destination.Address) {
	saved, _ := w.fleet.Copies().Get(recordName(d))
	s, isStray := strayOf(w.fleet, saved)
	w.mu.Lock()
	k := w.strays[d]
	if k == nil || !isStray {
		delete(w.strays, d)
		w.mu.Unlock()
		w.queue.Forget(d)
		return
	}
	before := *k
	w.mu.Unlock()

	var revoked []string
	if s.issuer != nil {
		revoked = s.issuer.Revoked()
	}
	result, err := w.reconciler.reconcileStray(ctx, s, update)
	if ctx.Err() != nil {
		return
	}
	warnings := result.Warnings
	if slices.Equal(warnings, before.warnings) {
		result.Warnings = nil
	}
	now := w.logPass(before.health, result, err)
	w.mu.Lock()
	k.health = now
	k.warnings = warnings
	if err == nil {
		k.revoked = revoked
	}
	w.mu.Unlock()
	w.requeue(d, result, err != nil)
	w.scheduleHeartbeat(d, result)
}

// strayErrors says why strays may hold keys that they shouldn't.
func (w *Watcher) strayErrors() (errs []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for d, k := range w.strays {
		if k.health.err != nil {
			errs = append(errs, fmt.Errorf("%s, a former destination of %s, may have keys that it shouldn't: %w", d, k.url, k.health.err))
		}
	}
	return errs
}
