package fleet

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// replica is a Fleet as a state.Replica.
type replica struct{ *Fleet }

// changes collects what some stored records have changed.
type changes struct {
	// urls have other revocations now.
	urls sets.Set[issuerurl.Address]
	// removals are the URLs whose marks have been read.
	removals []issuerurl.Address
}

// table holds the records of one kind, as a state.Table does.
type table interface {
	Suffix() string
	Observe(name string, data []byte) error
	Deleted(name string)
	Encode(name string, data []byte) []byte
}

// tableOf returns the table that a record belongs in, and its name there. It returns nil for any other record.
func (f replica) tableOf(name string) (table, string) {
	tables := []table{f.removals, f.fleets, f.histories}
	if f.config.Provider.Command == record.Publish {
		tables = append(tables, f.copies)
	} else {
		tables = append(tables, f.seniority)
	}
	for _, t := range tables {
		if short, ok := strings.CutSuffix(name, t.Suffix()); ok {
			return t, short
		}
	}
	return nil, ""
}

func (f replica) Observe(listing state.Listing) map[string]error {
	f.mu.Lock()
	defer f.mu.Unlock()
	problems := map[string]error{}
	fleets := f.fleets.Generation()
	copies := f.copies.Generation()
	isLate := listing.First && f.awaitedStores == 0
	// lateClaims are as they were stored, whatever this process makes of them.
	var lateClaims []record.Claim
	changed := changes{urls: sets.New[issuerurl.Address]()}
	for name, data := range listing.Changed {
		stored, err := f.observe(name, data, &changed)
		// Otherwise a start would hold every record twice, as text and decoded.
		listing.Changed[name] = nil
		if stored != nil && isLate {
			lateClaims = append(lateClaims, stored.Claim)
		}
		f.setUnreadable(listing.Store, name, err != nil, &changed)
		if err != nil {
			problems[name] = err
		} else {
			f.records.Recheck(name)
			f.revocations.Recheck(name)
		}
	}
	for _, name := range listing.Unreadable {
		f.setUnreadable(listing.Store, name, true, &changed)
	}
	for _, name := range listing.Gone {
		f.setUnreadable(listing.Store, name, false, &changed)
		f.records.Deleted(name)
		f.revocations.Recheck(name)
		if t, short := f.tableOf(name); t != nil {
			t.Deleted(short)
		}
	}
	f.reapplyRevocations(changed.urls)
	switch {
	case listing.First && f.awaitedStores > 0:
		f.awaitedStores--
		if f.awaitedStores == 0 {
			f.restore()
		}
	case isLate:
		for _, issuer := range f.Issuers() {
			if _, isStored := listing.Changed[issuer.record.Name()]; !isStored {
				issuer.reclaim()
			}
		}
		f.restore()
		f.noteStoredLate(lateClaims)
		f.advance()
	case f.awaitedStores == 0:
		if f.fleets.Generation() != fleets {
			f.checkOwnID()
		}
		f.reassign()
	}
	f.recordRemovals(changed.removals)
	if f.copies.Generation() != copies {
		f.onRemovals()
	}
	return problems
}

func (f replica) Merge(into *state.Syncer, name string, data []byte) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := changes{urls: sets.New[issuerurl.Address]()}
	stored, err := f.observe(name, data, &changed)
	if err != nil {
		return nil, err
	}
	f.reapplyRevocations(changed.urls)
	f.recordRemovals(changed.removals)
	// If the record is due to a running issuer, this queues that issuer for Run.
	f.indexMentions()
	if t, short := f.tableOf(name); t != nil {
		return t.Encode(short, data), nil
	}
	if strings.HasSuffix(name, state.RevocationsSuffix) {
		return f.revocations.Encode(name, data), nil
	}
	return f.records.Encode(into, name, stored)
}

// observe takes in one record, if there is one. It returns that of an issuer decoded.
func (f replica) observe(name string, data []byte, changed *changes) (*record.Issuer, error) {
	t, short := f.tableOf(name)
	switch {
	case data == nil:
	case t == table(f.removals):
		err := t.Observe(short, data)
		if removal, found := f.removals.Get(short); found {
			changed.removals = append(changed.removals, removal.URL)
		}
		return nil, err
	case t != nil:
		return nil, t.Observe(short, data)
	case strings.HasSuffix(name, state.RevocationsSuffix):
		url, err := f.revocations.Observe(name, data)
		if url != "" {
			changed.urls.Insert(url)
		}
		return nil, err
	case strings.HasSuffix(name, state.IssuerSuffix):
		stored, err := record.DecodeIssuer(data)
		if err != nil {
			return nil, err
		}
		f.records.Observe(name, stored)
		return &stored, nil
	}
	return nil, nil
}

func (f replica) setUnreadable(store, name string, unreadable bool, changed *changes) {
	if !f.revocations.SetUnreadable(store, name, unreadable) {
		return
	}
	// A name doesn't tell whose record it is.
	for issuer := range f.current.Load().all {
		changed.urls.Insert(issuer.scope().URLs...)
	}
}
