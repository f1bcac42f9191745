package fleet

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
)

// applyState is what the updates so far have led to. Fleet.mu guards it.
type applyState struct {
	// described has the issuer of each description that has been added, and entriesByID those of the entries that have an ID.
	described    map[*config.Issuer]*Issuer
	entriesByID  map[string]*Issuer
	sourceCounts sourceCounts
	// members are the last list's.
	members []string
	// lineages counts the issuers that have been made.
	lineages uint64
	// applied is set once there has been an update.
	applied bool
	// startedAt is when the first update came, and appliedAt when the last one did.
	startedAt, appliedAt time.Time
	// pendingSince is when the present wait for templates' first lists began.
	pendingSince time.Time
}

// Apply takes in what has changed, and touches no other issuer. It reads nothing and waits for no source, so it can't hold up a
// revocation. An issuer whose description is the same, but for its revocations and inline keys, keeps running.
func (f *Fleet) Apply(update config.Update) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.input.Load()
	entries := update.Input.Entries
	isEdit := entries != before.Entries
	if isEdit {
		f.setMembers(entries.Members)
	}
	f.appliedAt = now()
	if !f.applied {
		f.startedAt = f.appliedAt
	}
	if before.Pending == nil {
		f.pendingSince = f.appliedAt
	}
	incoming, outgoing := f.compare(update)
	if isEdit || len(incoming)+len(outgoing) > 0 {
		next := f.current.Load().next()
		if isEdit || slices.ContainsFunc(incoming, (*Issuer).isEntry) {
			next.entries = f.issuersOf(entries)
			f.builder.SetEntries(len(next.entries))
		}
		f.replaceIssuers(next, incoming, outgoing)
	}
	f.noteGone(update.Gone)
	for _, description := range slices.Concat(update.Added, update.Removed) {
		f.checkRemovals(description.URLs)
	}
	f.applied = true

	// A route stays pending until its issuer is served.
	f.input.Store(new(update.Input))
	f.advance()
	if f.config.Provider.Once {
		// A single run has no tick, and the new input may have ended a doubt about any removal.
		f.sweep()
	}
}

// Everything below is called with Fleet.mu held.

// compare returns the issuers that an update has made, and those that are to stop.
func (f *Fleet) compare(update config.Update) (incoming, outgoing []*Issuer) {
	leaving := map[issuerurl.Address]*Issuer{}
	for _, description := range update.Removed {
		issuer := f.described[description]
		delete(f.described, description)
		leaving[issuer.owner.URLs[0]] = issuer
		outgoing = append(outgoing, issuer)
	}
	for _, description := range update.Added {
		var issuer *Issuer
		if len(description.URLs) > 0 {
			issuer = leaving[description.URLs[0]]
			delete(leaving, description.URLs[0])
		}
		if issuer != nil && issuer.canUpdateInPlace(description) {
			issuer.updateInPlace(description)
		} else {
			issuer = f.newIssuer(description)
			incoming = append(incoming, issuer)
		}
		f.described[description] = issuer
	}
	outgoing = slices.DeleteFunc(outgoing, f.isDescribed)

	for _, issuer := range f.losingSources(incoming) {
		description := issuer.config.Load()
		if f.isDescribed(issuer) {
			f.described[description] = f.newIssuer(description)
			incoming = append(incoming, f.described[description])
			outgoing = append(outgoing, issuer)
		}
	}
	return incoming, outgoing
}

// isDescribed reports whether an issuer is to run.
func (f *Fleet) isDescribed(issuer *Issuer) bool { return f.described[issuer.config.Load()] == issuer }

// losingSources returns each issuer that once had a source which has just appeared in another. Those keys must be taken away.
func (f *Fleet) losingSources(incoming []*Issuer) (losers []*Issuer) {
	for _, source := range f.sourceCounts.lacking(incoming) {
		for e := range f.mentioning(mention{sourceMention, source}) {
			if issuer := holderOf(e); issuer != nil {
				losers = append(losers, issuer)
			}
		}
	}
	return losers
}

func (f *Fleet) issuersOf(list *config.List) []*Issuer {
	issuers := make([]*Issuer, len(list.Issuers))
	for n, description := range list.Issuers {
		issuers[n] = f.described[description]
	}
	return issuers
}

// replaceIssuers stops the outgoing issuers, and starts the incoming ones with the records that are theirs.
func (f *Fleet) replaceIssuers(next *snapshot, incoming, outgoing []*Issuer) {
	var departures []ending.Departure
	for _, issuer := range outgoing {
		issuer.stop()
		issuer.active.Store(false)
		f.records.Release(issuer.record)
		departures = append(departures, issuer.departure())
		next.remove(issuer)
		if issuer.isEntry() {
			delete(f.entriesByID, issuer.owner.ID)
		}
	}
	for _, issuer := range incoming {
		f.noteEdited(issuer.record)
		next.add(issuer)
		if !issuer.isEntry() {
			// Its first answer is then complete.
			issuer.readInlineKeys()
		} else if issuer.owner.ID != "" {
			f.entriesByID[issuer.owner.ID] = issuer
		}
	}
	f.countSources(incoming, outgoing)
	f.assign(incoming, outgoing)
	for _, issuer := range outgoing {
		if f.records.IsFree(issuer.record) {
			issuer.record.Missed = true
			f.markRemoved(issuer.record, true)
		}
	}
	f.regroup(next, incoming, outgoing)
	f.install(next)
	for _, issuer := range incoming {
		f.noteReturn(issuer)
		issuer.active.Store(true)
		if f.running != nil {
			issuer.start(f.running)
		}
	}
	for _, d := range departures {
		f.noteDeparture(d)
	}
	changed := slices.Concat(incoming, outgoing)
	for _, issuer := range changed {
		issuer.notifyChanged()
	}
	if !f.applied || len(changed) == 0 {
		return
	}
	message := "objects changed"
	// A tenant can cause that line at will.
	logger := f.logLimit.Logger(f.config.Logger, "")
	if slices.ContainsFunc(changed, (*Issuer).isEntry) {
		message = "configuration reloaded"
		logger = f.config.Logger
		f.syncers.ListSoon()
	}
	logger.Info(message, "issuers", next.size(), "started", len(incoming), "stopped", len(outgoing))
}
