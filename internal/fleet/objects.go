package fleet

import (
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// maxInheritedKeys is what an earlier object may have listed and retained, and a later one with its URL may list.
const maxInheritedKeys = 70

// Remembered returns the records of this fleet's objects that no issuer has now, and that aren't known to have gone.
func (f *Fleet) Remembered() (claims []record.Claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.records.Free() {
		if f.isOwnObject(e) {
			claims = append(claims, e.Claim)
		}
	}
	return claims
}

func (f *Fleet) isOwnObject(e *state.Entry) bool {
	return e.Object != nil && !e.Gone && f.mayBeOwn(e.Claim)
}

// SubscribeToGone has gone called with what a template makes of each object that has gone, before its URL is removed.
// Call it once, before Start. gone must not block, and may use only [Fleet.Copies] and [Fleet.ID].
func (f *Fleet) SubscribeToGone(gone func(*config.Issuer)) { f.onGone = gone }

// noteGone has the URLs of objects removed, or ended. It is called with Fleet.mu held.
func (f *Fleet) noteGone(objects []config.Gone) {
	for _, object := range objects {
		d, wasMissing := f.missingObjects[object.UID]
		e := f.recordOfObject(object.UID)
		// Another replica's file may have a template that this one lacks, so only a watch can say that its object has gone.
		if !wasMissing && (e == nil || object.Reason == config.LeftOut) {
			continue
		}
		if !wasMissing {
			d = f.storedDeparture(e)
		}
		if object.Issuer != nil {
			f.onGone(object.Issuer)
		}
		d.Reason = object.Reason
		f.departures = append(f.departures, d)
		delete(f.missingObjects, object.UID)
		if e != nil {
			f.retire(e, object.Reason)
		}
	}
}

// recordOfObject returns nil unless the record is among those that [Fleet.Remembered] has.
func (f *Fleet) recordOfObject(uid string) *state.Entry {
	for _, e := range f.freeMentioning(mention{idMention, uid}) {
		if f.isOwnObject(e) {
			return e
		}
	}
	return nil
}

// retire keeps the record of an object that has gone only if something may come of it.
func (f *Fleet) retire(e *state.Entry, reason config.Reason) {
	if reason != config.LeftOut && (e.Inherited || !f.isWorthKeeping(e)) {
		f.records.Delete(e)
		return
	}
	f.markRemoved(e, true)
	run := e.RunBy(f.config.Provider.Command)
	run.Fleet = f.ID()
	claim := e.WithRun(run)
	claim.Gone = reason != config.LeftOut
	f.records.SetClaim(e, claim)
}

// inheritFromObject takes in the keys of an earlier object with the issuer's URL. That one's record stays until it is
// known to have gone.
func (i *Issuer) inheritFromObject(from *state.Entry) {
	own := i.keeper.Ledger()
	if len(record.Union(own.Published(), from.Ledger.Published())) <= maxInheritedKeys {
		i.keeper.Merge(from.Ledger)
	}
	from.Inherited = true
	if from.Gone {
		i.fleet.records.Delete(from)
	}
}

// isWorthKeeping reports whether an object that was created again would get anything: retained keys, or its revocations.
// It needs one of the old keys to get the others, and only a retention keeps those.
func (f *Fleet) isWorthKeeping(e *state.Entry) bool {
	retainable := 0
	for _, h := range e.Ledger.Keys() {
		if h.IsPublished() && h.Retention > 0 {
			retainable++
		}
	}
	return retainable > 1 || len(f.revocations.Of(state.ScopeOf(e.Owner))) > 0
}
