package fleet

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// Apply makes the issuers match a list. It reads nothing and waits for no source, so it can't hold up a
// revocation. An issuer whose description is the same, but for its revocations and given keys, keeps running.
func (f *Fleet) Apply(list config.List) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setMembers(list.Members)
	f.appliedAt = now()
	if !f.applied {
		f.startedAt = f.appliedAt
	}
	if f.last.Load().Pending == nil {
		f.pendingSince = f.appliedAt
	}
	issuers, incoming, outgoing := f.compare(list.Issuers)
	if len(incoming)+len(outgoing) > 0 || !slices.Equal(issuers, f.Issuers()) {
		f.replaceIssuers(issuers, incoming, outgoing)
	}
	f.noteGone(list.Gone)
	f.applied = true

	// A route stays pending until its issuer is served.
	list.Issuers = nil
	list.Gone = nil
	f.last.Store(&list)
	f.advance()
}

// compare returns an issuer for each description, those among them that are new, and those that are to stop.
func (f *Fleet) compare(descriptions []*config.Issuer) (issuers, incoming, outgoing []*Issuer) {
	running := map[string]*Issuer{}
	for _, issuer := range f.Issuers() {
		running[issuer.owner.URLs[0]] = issuer
	}
	issuers = make([]*Issuer, len(descriptions))
	before := f.sources
	f.sources = sets.New[string]()
	for n, description := range descriptions {
		if len(description.URLs) > 0 {
			issuers[n] = running[description.URLs[0]]
		}
		if issuers[n] == nil || !issuers[n].keepsRunning(description) {
			issuers[n] = f.newIssuer(description)
		}
		f.sources.Insert(issuers[n].owner.Sources...)
	}
	isNew := func(source string) bool { return f.sources.Has(source) && !before.Has(source) }
	for n, issuer := range issuers {
		url := issuer.owner.URLs[0]
		if running[url] == issuer && slices.ContainsFunc(issuer.record.History.Sources, isNew) {
			// A source that the issuer once had has just appeared in another, so its keys must be taken away.
			issuers[n] = f.newIssuer(descriptions[n])
		}
		if running[url] == issuers[n] {
			delete(running, url)
		} else {
			incoming = append(incoming, issuers[n])
		}
	}
	return issuers, incoming, slices.Collect(maps.Values(running))
}

// replaceIssuers stops the outgoing issuers, and starts the incoming ones with the records that are theirs.
func (f *Fleet) replaceIssuers(issuers, incoming, outgoing []*Issuer) {
	for _, issuer := range outgoing {
		issuer.stop()
		issuer.active.Store(false)
		f.records.Release(issuer.record)
		f.noteDeparture(departure{Claim: issuer.newClaim(), jwksURIs: issuer.record.History.JWKSURIs, ranHere: true})
	}
	for _, issuer := range incoming {
		if issuer.owner.Object != nil {
			// Its first answer is then complete.
			issuer.readGiven()
		}
	}
	f.assign(incoming, outgoing)
	for _, issuer := range outgoing {
		if f.records.IsFree(issuer.record) {
			issuer.record.Missed = true
			f.markRemoved(issuer.record, true)
		}
	}
	f.index(issuers)
	for _, issuer := range incoming {
		issuer.active.Store(true)
		if f.running != nil {
			issuer.start(f.running)
		}
	}
	changed := slices.Concat(incoming, outgoing)
	for _, issuer := range changed {
		issuer.announce()
	}
	if !f.applied {
		return
	}
	message := "objects changed"
	// A tenant can cause that line at will.
	logger := f.logLimit.Logger(f.config.Logger, "")
	if slices.ContainsFunc(changed, func(i *Issuer) bool { return i.owner.Object == nil }) {
		message = "configuration reloaded"
		logger = f.config.Logger
		f.syncers.ListSoon()
	}
	logger.Info(message, "issuers", len(issuers), "started", len(incoming), "stopped", len(outgoing))
}
