package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// What is kept of the objects that have gone, for any that is created again.
const (
	keepEnded            = 30 * 24 * time.Hour
	maxEnded             = 10_000
	maxEndedPerNamespace = 1000
	// maxEndedKeys counts the keys in one namespace's records.
	maxEndedKeys = 10_000
	// maxKeysOfHeir is what the earlier object may have listed and retained, and the later one may list.
	maxKeysOfHeir = 70
)

// Remembered returns the records of the objects that this command has run from this file, that no issuer has now, and
// that aren't known to have gone.
func (f *Fleet) Remembered() (claims []record.Claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.records.Free() {
		if e.Object != nil && !e.Ended && e.IsFrom(f.config.Provider) {
			claims = append(claims, e.Claim)
		}
	}
	return claims
}

// SubscribeToGone has gone called for each issuer whose object has gone, after it has stopped. Its record then stays
// until End is called. Call it once, before Start. gone must neither block nor call the fleet.
func (f *Fleet) SubscribeToGone(gone func(*config.Issuer)) { f.gone = gone }

// noteGone ends issuers whose objects have gone, unless a copy has to be emptied first.
func (f *Fleet) noteGone(gone []*config.Issuer) {
	ids := sets.New[string]()
	for _, issuer := range gone {
		if f.gone != nil && issuer.PublishTo != "" {
			f.gone(issuer)
		} else {
			ids.Insert(issuer.ID)
		}
	}
	if ids.Len() > 0 {
		f.end(ids)
	}
}

// End says that nothing is left to do for an object that has gone, unless it has come back.
func (f *Fleet) End(uid string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end(sets.New(uid))
}

func (f *Fleet) end(uids sets.Set[string]) {
	for _, e := range f.records.Free() {
		if e.Object == nil || !uids.Has(e.ID) {
			continue
		}
		if e.Inherited || !f.hasLegacy(e) {
			f.records.Delete(e)
			continue
		}
		f.markRemoved(e, true)
		claim := e.Claim
		claim.Ended = true
		f.records.SetClaim(e, claim)
		f.reassignSoon()
	}
}

// inheritFromObject takes in the keys of an earlier object with the issuer's URL. That one's record stays until it has
// ended, since its copy may be yet to be emptied.
func (i *Issuer) inheritFromObject(from *state.Entry) {
	own := i.keeper.Ledger()
	if len(record.Union(own.Published(), from.Ledger.Published())) <= maxKeysOfHeir {
		i.keeper.Merge(from.Ledger)
	}
	from.Inherited = true
	if from.Ended {
		i.fleet.records.Delete(from)
	}
}

// hasLegacy reports whether an object that was created again would get anything: retained keys, or its revocations.
// It needs one of the old keys to get the others, and only a retention keeps those.
func (f *Fleet) hasLegacy(e *state.Entry) bool {
	retainable := 0
	for _, h := range e.Ledger.Keys() {
		if h.IsPublished() && h.Retention > 0 {
			retainable++
		}
	}
	return retainable > 1 || len(f.revocations.Of(state.ScopeOf(e.Owner))) > 0
}

// pruneEnded forgets the ended objects that are too old or too many, with their tenants' revocations.
func (f *Fleet) pruneEnded() {
	ended := slices.DeleteFunc(f.records.Free(), func(e *state.Entry) bool { return e.Object == nil || !e.Ended })
	slices.SortFunc(ended, func(a, b *state.Entry) int { return b.RemovedAt.Compare(a.RemovedAt) })
	forgotten := sets.New[string]()
	records, keys := map[string]int{}, map[string]int{}
	kept := 0
	for _, e := range ended {
		namespace := e.Object.Namespace
		hasRoom := kept < maxEnded && records[namespace] < maxEndedPerNamespace && keys[namespace] < maxEndedKeys
		if hasRoom && time.Since(e.RemovedAt) < keepEnded {
			records[namespace]++
			keys[namespace] += e.Ledger.Len()
			kept++
			continue
		}
		f.records.Delete(e)
		forgotten.Insert(e.URLs...)
	}
	if forgotten.Len() == 0 {
		return
	}
	// A later object may have the URL.
	forgotten.Delete(f.objectURLs()...)
	for url := range forgotten {
		f.revocations.ForgetTenants(url)
	}
}

// objectURLs returns those of every object that runs or has a record.
func (f *Fleet) objectURLs() (urls []string) {
	for _, issuer := range f.Issuers() {
		urls = append(urls, issuer.owner.URLs...)
	}
	for _, e := range f.records.Free() {
		urls = append(urls, e.URLs...)
	}
	return urls
}
