package fleet

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// tickInterval is how often Run checks whether time has moved a removal on.
const tickInterval = time.Second

// schedule says when advance has something to do.
type schedule struct {
	// due is when to look at every removal. Until then, only the names in removals need a look.
	due      time.Time
	removals sets.Set[string]
	// storesFailedAt is the last time that a store was found to be down.
	storesFailedAt time.Time
}

// waitFor reports whether t is still to come, and then has a sweep made at that time.
func (s *schedule) waitFor(t time.Time) bool {
	if !t.After(time.Now()) {
		return false
	}
	s.sweepAt(t)
	return true
}

// sweepAt has a sweep made at t at the latest.
func (s *schedule) sweepAt(t time.Time) {
	if t.Before(s.due) {
		s.due = t
	}
}

// sweepSoon has one sweep made at the next tick, for however many changes. Any of them may leave too much to keep.
func (s *schedule) sweepSoon() { s.due = time.Time{} }

func (f *Fleet) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.syncers.AreUsable() {
		f.schedule.storesFailedAt = time.Now()
	}
	f.reassign()
	if !time.Now().Before(f.schedule.due) {
		f.sweep()
	}
}

// Everything below is called with Fleet.mu held.

// checkRemoval has the next advance look at a removal.
func (f *Fleet) checkRemoval(name string) { f.schedule.removals.Insert(name) }

// checkRemovals does that for any removal of some URLs.
func (f *Fleet) checkRemovals(urls []issuerurl.Address) {
	for _, url := range urls {
		name := f.removalName(url)
		if _, found := f.removals.Get(name); found {
			f.checkRemoval(name)
		}
	}
}

// advance follows up what has changed: it marks the departures, and clears or ends the removals that they and the issuers affect.
func (f *Fleet) advance() {
	f.reindex()
	if f.awaitedStores > 0 {
		return
	}
	f.markDepartures()
	if f.schedule.removals.Len() == 0 {
		return
	}
	for _, name := range f.schedule.removals.UnsortedList() {
		if removal, found := f.removals.Get(name); found {
			f.advanceOne(name, removal)
		}
	}
	f.indexEnded(f.schedule.removals)
	f.schedule.removals = sets.New[string]()
	f.schedule.sweepSoon()
	f.onRemovals()
}

// sweep takes every removal as far as time has moved it: cleared, ended or forgotten.
func (f *Fleet) sweep() {
	f.advance()
	if f.awaitedStores > 0 {
		return
	}
	f.schedule.due = time.Now().Add(ending.KeepEnded)
	for name, removal := range f.removals.All {
		f.advanceOne(name, removal)
	}
	f.forget()
	f.advance()
}

func (f *Fleet) advanceOne(name string, removal record.Removal) {
	if !strings.HasSuffix(name, "."+f.config.Provider.Command) {
		return
	}
	issuer := f.IssuerAt(removal.URL)
	facts := ending.Facts{Runs: issuer != nil && !issuer.onlyRemembers(removal), IsOwn: f.Owns(removal.Fleet)}
	if facts.Runs || !facts.IsOwn {
		delete(f.removedHere, name)
	}
	facts.RanHere, facts.RemovedHere = f.removedHere[name]

	step, due := f.timing.Next(removal, facts)
	if f.schedule.waitFor(due) {
		return
	}
	switch step {
	case ending.Clear:
		f.clearRemoval(name, removal, issuer)
	case ending.MarkAgain:
		f.markAgain(name, removal)
	case ending.Delete:
		f.removals.Delete(name)
	case ending.End:
		f.end(name, removal)
	case ending.Keep:
	}
}

func (f *Fleet) clearRemoval(name string, removal record.Removal, running *Issuer) {
	if f.Owns(removal.Fleet) {
		f.LoggerOf(removal.URL).Info("an issuer that was removed is running")
	} else {
		// It has come from another fleet, and is this one's to end from now on.
		running.claimRun()
	}
	removal.Fleet = f.ID()
	removal.ClearedAt = now()
	f.removals.Put(name, removal)
}

// markAgain does nothing while an invalid entry or an object that is yet to be listed may have the URL. It is then tried again soon.
func (f *Fleet) markAgain(name string, removal record.Removal) {
	f.schedule.sweepAt(time.Now().Add(tickInterval))
	if f.input.Load().MayName(removal.URL) {
		return
	}
	removal.RemovedAt = now()
	removal.EndedAt = time.Time{}
	removal.ClearedAt = time.Time{}
	f.removals.Put(name, removal)
	f.recordRemoval(removal.URL)
}

// end does nothing while the removal is in doubt. It is then tried again soon.
func (f *Fleet) end(name string, removal record.Removal) {
	if f.isInDoubt(name, removal) {
		f.schedule.sweepAt(time.Now().Add(tickInterval))
		return
	}
	removal.EndedAt = now()
	f.removals.Put(name, removal)
	f.logRemoval(removal)
	f.recordRemoval(removal.URL)
}

// onlyRemembers reports whether another process has seen the issuer's object go, and this one's watch can't say otherwise.
func (i *Issuer) onlyRemembers(removal record.Removal) bool {
	c := i.config.Load()
	wasSeenToGo := c.Object != nil && removal.ID == c.ID && (removal.Moved || removal.EndedAt.Equal(removal.RemovedAt))
	return wasSeenToGo && c.InlineKeys.Err != nil
}

// isInDoubt reports whether the issuer of a removal whose delay is over may still be wanted, here or in another process.
func (f *Fleet) isInDoubt(name string, removal record.Removal) bool {
	// A process that runs the issuer can object only through the stores.
	storesFail := !f.syncers.AreUsable() || len(f.removals.Problems(name)) > 0
	if storesFail {
		f.schedule.storesFailedAt = time.Now()
	}
	mayBeUnheard := storesFail || time.Since(f.schedule.storesFailedAt) < f.timing.RoundTrip()
	return mayBeUnheard || f.input.Load().MayName(removal.URL) || !f.syncers.ConfirmListed()
}
