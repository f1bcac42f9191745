package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/identity"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// This file gives each issuer the stored keys that are its own. Package identity decides which those are.
// Everything here is called with Fleet.mu held.

// recordState has the record of each issuer that runs, has run or has been found in a store.
type recordState struct {
	records *state.Collection
	// awaitedStores counts the stores that are waited for. No stored record is assigned until it is 0.
	awaitedStores int
	// mentions lacks the records that are edited.
	mentions *index.Reverse[mention, *state.Entry]
	edited   sets.Set[*state.Entry]
}

// assign gives issuers the free records that are theirs, after an edit, a listing or a new key. stopped are the issuers
// that an edit has just stopped.
func (f *Fleet) assign(issuers, stopped []*Issuer) {
	candidates := sets.New[*state.Entry]()
	// Until then, another store may have a later version of any stored record.
	if f.awaitedStores == 0 {
		candidates = f.freeRecordsOf(issuers)
	}
	predecessors := map[*state.Entry]*Issuer{}
	for _, issuer := range stopped {
		predecessors[issuer.record] = issuer
		candidates.Insert(issuer.record)
	}
	free := candidates.UnsortedList()
	records := make([]identity.Record, len(free))
	urls := sets.New[issuerurl.Address]()
	for n, e := range free {
		records[n] = describeRecord(e, predecessors[e])
		urls.Insert(records[n].URLs[0])
	}
	described := make([]identity.Issuer, len(issuers))
	for n, issuer := range issuers {
		described[n] = identity.Issuer{Owner: issuer.owner, Established: issuer.established}
		// This is set before the keys are read, so that no later key goes unnoticed.
		issuer.awaitsRecord.Store(urls.Has(issuer.owner.URLs[0]))
		if issuer.awaitsRecord.Load() {
			current := issuer.keeper.Ledger()
			described[n].Listed = current.Listed(issuer.owner.Sources)
		}
	}

	for n, gets := range identity.Assign(records, described, f.sourceCounts) {
		issuer := issuers[n]
		for _, position := range gets.Predecessors {
			issuer.inherit(free[position], records[position].Sources)
			issuer.takeOverFrom(predecessors[free[position]])
		}
		for _, position := range gets.Returning {
			issuer.inherit(free[position], nil)
		}
		if f.awaitedStores == 0 {
			issuer.established = true
			f.records.Store(issuer.record)
		}
	}
}

// describeRecord goes by what this process has run, if anything, since the record may have another replica's entry.
func describeRecord(e *state.Entry, stopped *Issuer) identity.Record {
	r := identity.Record{Owner: e.Owner, Standing: identity.StandingOf(e.Claim, e.Missed), Name: e.Name()}
	if stopped != nil {
		r.Owner = stopped.owner
		r.Standing = identity.Running
	}
	if e.Inherited {
		return r
	}
	published := e.Ledger.Published()
	r.Active = slices.DeleteFunc(e.Ledger.Listed(r.Sources), func(key string) bool { return !slices.Contains(published, key) })
	return r
}

// inherit takes in a free record. Any of formerSources that the issuer lacks have been replaced by its new ones.
func (i *Issuer) inherit(from *state.Entry, formerSources []string) {
	if from.Object != nil && from.ID != i.owner.ID {
		i.inheritFromObject(from)
		return
	}
	i.fleet.records.SetClaim(i.record, i.record.WithRuns(from.Runs...))
	i.record.UsedNames = i.record.UsedNames.Union(from.UsedNames)
	keys := i.withoutLost(from.Ledger, identity.Lost(from.Issuer, i.owner.Sources, i.fleet.sourceCounts))
	added := record.Without(i.silentSources(), formerSources)
	i.keeper.Merge(keys.HandOver(record.Without(formerSources, i.owner.Sources), added, time.Now().UTC()))
	i.fleet.records.Fold(i.record, from)
}

// takeOverFrom notes that the issuer is what another has become in an edit, if there is one.
func (i *Issuer) takeOverFrom(predecessor *Issuer) {
	if predecessor == nil {
		return
	}
	i.addedLive = predecessor.addedLive
	i.ranAtStart.Store(predecessor.hadKeysAtStart())
	// After an edit of its template, an object has no keys until the new watch has listed it.
	i.sources.ForgetEmptyStart()
	if len(record.Without(i.record.LostSources, predecessor.record.LostSources)) == 0 {
		i.lineage = predecessor.lineage
	}
}

// withoutLost notes sources as lost to other issuers, and returns a ledger without the keys of any that is.
func (i *Issuer) withoutLost(l ledger.Ledger, lost []string) ledger.Ledger {
	if len(record.Without(lost, i.record.LostSources)) > 0 {
		claim := i.record.Claim
		claim.LostSources = record.Union(claim.LostSources, lost)
		i.fleet.records.SetClaim(i.record, claim)
	}
	return l.Without(identity.Lost(i.record.Issuer, i.owner.Sources, i.fleet.sourceCounts), i.owner.Sources)
}

func (i *Issuer) silentSources() (names []string) {
	for _, source := range i.keyring.Status().Sources {
		if source.LastSuccess.IsZero() {
			names = append(names, source.Name)
		}
	}
	return names
}

// markRemoved sets the mark on a free record. ours says that its issuer came from this process's own input.
func (f *Fleet) markRemoved(e *state.Entry, ours bool) {
	if e.IsRemoved() {
		return
	}
	claim := e.Claim
	claim.RemovedAt = now()
	claim.WasRemoved = claim.WasRemoved || ours
	f.records.SetClaim(e, claim)
}

// markMissing deals with the records that a start has given to no issuer. Whether an object has gone is for its watch to say.
func (f *Fleet) markMissing() {
	for _, e := range f.records.Free() {
		if e.Object != nil || e.Missed {
			continue
		}
		e.Missed = true
		if slices.ContainsFunc(e.Runs, func(stored record.Run) bool { return identity.MayMark(f.config.Provider, stored.Provider) }) {
			f.markRemoved(e, e.IsFrom(f.config.Provider))
		}
	}
}

// recordHolder is an Issuer as a state.Holder.
type recordHolder struct{ *Issuer }

func (h recordHolder) Ledger() ledger.Ledger { return h.keeper.Ledger() }

// Receive also clears the mark of another process that lacks the issuer.
func (h recordHolder) Receive(stored ledger.Ledger) {
	claim := h.record.WithRuns(h.run())
	// The other command may have stored its own edit before it saw this one's. A union lets replicas with different files agree.
	run := claim.RunBy(h.fleet.config.Provider.Command)
	if missing := record.Without(h.owner.URLs, run.URLs); len(missing) > 0 && run.Fleet != "" {
		run.URLs = slices.Concat(run.URLs, missing)
		claim = claim.WithRun(run)
	}
	claim.RemovedAt = time.Time{}
	claim.Gone = false
	h.fleet.records.SetClaim(h.record, claim)
	h.keeper.Merge(h.withoutLost(stored, identity.Lost(h.record.Issuer, h.owner.Sources, h.fleet.sourceCounts)))
}

func (h recordHolder) Orphaned() { h.reclaim() }

// reclaim has the issuer treated as if it had just started, at the next assignment.
func (i *Issuer) reclaim() {
	i.established = false
	i.fleet.assignQueue.add(i)
	claim := i.newClaim().WithRuns(i.record.Runs...)
	claim.LostSources = i.record.LostSources
	i.fleet.records.SetClaim(i.record, claim)
}

func (i *Issuer) newClaim() record.Claim {
	return record.Claim{Owner: i.owner, Documents: documentsOf(i.config.Load()), Runs: []record.Run{i.run()}}
}

func (i *Issuer) run() record.Run {
	return record.Run{Provider: i.fleet.config.Provider, Fleet: i.fleet.ID(), URLs: i.owner.URLs}
}

// claimRun follows a change of the fleet's ID.
func (i *Issuer) claimRun() {
	i.fleet.records.SetClaim(i.record, i.record.WithRun(i.run()))
}

// newRecord returns the record of an issuer that knows only its description.
func (i *Issuer) newRecord() *state.Entry {
	used := record.UsedNames{URLs: record.Union(i.owner.URLs), Sources: i.owner.Sources}
	named, _ := i.config.Load().Routes()
	used.Routes = record.Union(routeNames(named))
	if uri := i.config.Load().JWKSURI; uri != "" {
		used.JWKSURIs = []string{uri}
	}
	return state.NewEntry(recordHolder{i}, i.newClaim(), used)
}

func routeNames(routes []config.Route) []string {
	names := make([]string, len(routes))
	for n, r := range routes {
		names[n] = r.String()
	}
	return names
}
