package fleet

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// endingInterval is how often Run looks whether time has moved a removal on.
	endingInterval = time.Second
	// roundTrip is how many refresh intervals it takes another process to see a mark, and this one to see it cleared.
	roundTrip = 3
	// storedPatience is how long a cleared mark is left alone by a process that never ran the issuer.
	storedPatience = 10 * time.Minute
	// keepCleared is how long a cleared mark is kept, so that the process which set it learns of that.
	keepCleared = 24 * time.Hour
)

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
	if t.Before(s.due) {
		s.due = t
	}
	return true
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
func (f *Fleet) checkRemovals(urls []string) {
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
	if f.unanswered > 0 {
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
	f.removalsChanged()
}

// sweep takes every removal as far as time has moved it: cleared, ended or forgotten.
func (f *Fleet) sweep() {
	f.advance()
	if f.unanswered > 0 {
		return
	}
	f.schedule.due = time.Now().Add(keepEnded)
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
	runs := issuer != nil && !issuer.onlyRemembers(removal)
	if runs || !f.Owns(removal.Fleet) {
		delete(f.removedHere, name)
	}
	ranHere, removedHere := f.removedHere[name]
	switch {
	case runs && !removal.IsCleared():
		if f.Owns(removal.Fleet) {
			f.LoggerOf(removal.URL).Info("an issuer that was removed is running")
		} else {
			// It has come from another fleet, and is this one's to end from now on.
			issuer.claimRun()
		}
		removal.Fleet = f.ID()
		removal.ClearedAt = now()
		f.removals.Put(name, removal)
	case removal.IsCleared() && removedHere:
		// The process that cleared the mark may have been stopped since, as in a rollout. If not, it clears this one too.
		if f.schedule.waitFor(removal.ClearedAt.Add(f.patience(ranHere))) {
			return
		}
		// As in mayEnd, a doubt is asked about again soon.
		f.schedule.waitFor(time.Now().Add(endingInterval))
		if !f.input.Load().MayName(removal.URL) {
			removal.RemovedAt = now()
			removal.EndedAt = time.Time{}
			removal.ClearedAt = time.Time{}
			f.removals.Put(name, removal)
			f.recordRemoval(removal.URL)
		}
	case removal.IsCleared():
		if !f.schedule.waitFor(removal.ClearedAt.Add(keepCleared)) {
			f.removals.Delete(name)
		}
	case f.Owns(removal.Fleet) && !removal.HasEnded() && !removal.Moved:
		if !f.schedule.waitFor(f.endsAt(removal)) && f.mayEnd(name, removal) {
			removal.EndedAt = now()
			f.removals.Put(name, removal)
			f.logRemoval(removal)
			f.recordRemoval(removal.URL)
		}
	}
}

// onlyRemembers reports whether another process has seen the issuer's object go, and this one's watch can't say otherwise.
func (i *Issuer) onlyRemembers(removal record.Removal) bool {
	c := i.config.Load()
	wasSeenToGo := c.Object != nil && removal.ID == c.ID && (removal.Moved || removal.EndedAt.Equal(removal.RemovedAt))
	return wasSeenToGo && c.InlineKeys.Err != nil
}

// patience is how long to wait before a mark that was cleared is set again.
func (f *Fleet) patience(ranHere bool) time.Duration {
	patience := max(roundTrip*f.config.RefreshInterval, f.config.RemovalDelay/4)
	if ranHere {
		return patience
	}
	return max(patience, storedPatience)
}

// mayEnd reports whether nothing casts doubt on a removal whose delay is over. If something does, it is asked again soon.
func (f *Fleet) mayEnd(name string, removal record.Removal) bool {
	// A process that runs the issuer can object only through the stores.
	storesFail := !f.syncers.AreUsable() || len(f.removals.Problems(name)) > 0
	if storesFail {
		f.schedule.storesFailedAt = time.Now()
	}
	mayBeUnheard := storesFail || time.Since(f.schedule.storesFailedAt) < roundTrip*f.config.RefreshInterval
	if mayBeUnheard || f.input.Load().MayName(removal.URL) || !f.syncers.ConfirmListed() {
		f.schedule.waitFor(time.Now().Add(endingInterval))
		return false
	}
	return true
}
