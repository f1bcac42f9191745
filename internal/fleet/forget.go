package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// overflow is ending.Overflow, with a sweep when the next item is to go.
func overflow[T any](s *schedule, remnants []ending.Remnant[T]) []T {
	items, due := ending.Overflow(remnants, time.Now())
	s.sweepAt(due)
	return items
}

// Everything below is called with Fleet.mu held.

// forget deletes what is kept of the issuers that ended too long ago, or that are too many, but for an operator's revocations.
func (f *Fleet) forget() {
	urls := f.forgetRemovals()
	for _, e := range f.records.Free() {
		if f.isOwn(e.Claim) && urls.HasAny(f.asRunByCommand(e.Claim).URLs...) {
			f.dropRecord(e)
		}
	}
	for _, e := range overflow(&f.schedule, f.spentRecords()) {
		f.dropRecord(e)
		urls.Insert(e.URLs...)
	}
	if urls.Len() == 0 {
		return
	}
	if f.syncers.AreUsable() {
		f.records.DeleteDangling()
	}
	for url := range urls {
		_, isRemoved := f.Removed(url)
		// A later object may have the URL.
		if !isRemoved && !f.isKnown(url) {
			f.revocations.ForgetTenants(url)
			f.seniority.forget(url)
		}
	}
}

// forgetRemovals also deletes their histories and the records of their copies, and returns their URLs.
func (f *Fleet) forgetRemovals() sets.Set[issuerurl.Address] {
	var remnants []ending.Remnant[string]
	for name, removal := range f.removals.All {
		// One that was moved is kept for as long as if it had ended.
		isOver := removal.HasEnded() || removal.Moved && !removal.IsCleared()
		if isOver && f.Owns(removal.Fleet) {
			remnants = append(remnants, ending.Remnant[string]{Item: name, EndedAt: f.timing.EndsAt(removal), Namespace: removal.Namespace})
		}
	}
	urls := sets.New[issuerurl.Address]()
	names := overflow(&f.schedule, remnants)
	if len(names) == 0 {
		return urls
	}
	copies := map[issuerurl.Address][]string{}
	unemptied := sets.New[issuerurl.Address]()
	for name, copied := range f.copies.All {
		if f.Owns(copied.Fleet) && f.IssuerAt(copied.Issuer) == nil {
			copies[copied.Issuer] = append(copies[copied.Issuer], name)
			if !copied.Emptied && !copied.Missing {
				unemptied.Insert(copied.Issuer)
			}
		}
	}
	for _, name := range names {
		removal, _ := f.removals.Get(name)
		if unemptied.Has(removal.URL) && !removal.Moved {
			f.schedule.sweepAt(time.Now().Add(f.config.RefreshInterval))
			continue
		}
		if unemptied.Has(removal.URL) {
			f.config.Logger.Warn("a moved issuer is forgotten, so no revocation reaches its copies from here", "issuer", removal.URL)
		}
		for _, copied := range copies[removal.URL] {
			f.copies.Delete(copied)
		}
		f.histories.Forget(removal.URL)
		f.removals.Delete(name)
		delete(f.removedHere, name)
		urls.Insert(removal.URL)
	}
	return urls
}

// spentRecords returns the free records of this fleet's issuers that have ended, or whose URLs have gone to others.
func (f *Fleet) spentRecords() (remnants []ending.Remnant[*state.Entry]) {
	for _, e := range f.records.Free() {
		_, isMissing := f.missingObjects[e.ID]
		if !f.isOwn(e.Claim) || !e.IsRemoved() || isMissing && e.Object != nil {
			continue
		}
		endedAt := e.RemovedAt
		if !e.Gone {
			endedAt = endedAt.Add(f.config.RemovalDelay)
		}
		if !f.schedule.waitFor(endedAt) {
			remnants = append(remnants, ending.Remnant[*state.Entry]{Item: e, EndedAt: endedAt, Namespace: e.Namespace(), Keys: e.Ledger.Len()})
		}
	}
	return remnants
}

// dropRecord leaves a record to the other command, if a fleet of that is yet to forget it.
func (f *Fleet) dropRecord(e *state.Entry) {
	claim := e.WithoutRunBy(f.config.Provider.Command)
	if slices.ContainsFunc(claim.Runs, func(run record.Run) bool { return run.Fleet != "" }) {
		f.records.SetClaim(e, claim)
	} else {
		f.records.Delete(e)
	}
}

// isKnown reports whether a URL is that of an issuer that runs or has a record.
func (f *Fleet) isKnown(url issuerurl.Address) bool {
	hasURL := func(e *state.Entry) bool { return slices.Contains(e.URLs, url) }
	return f.IssuerAt(url) != nil || slices.ContainsFunc(f.freeMentioning(mentionOfURL(url)), hasURL)
}
