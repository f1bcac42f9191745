package fleet

import (
	"slices"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// This file keeps track of which issuers share an iss.

// group is the issuers with one tokenIssuer. The issuer that has it as a URL, if any, accepts it too.
type group struct {
	size int
	// unready are the entries that had no keys when the group was made. ready counts those, from the first on, that have had some since.
	unready []*Issuer
	ready   atomic.Int64
}

// hasUnreadyEntry reports whether an entry that accepts a group's iss has never had keys. Objects don't count, or a tenant with
// no key could turn every refusal of an unknown key into a 503.
func (s *snapshot) hasUnreadyEntry(iss issuerurl.Iss) bool {
	g := s.groups.Get(iss)
	for n := g.ready.Load(); n < int64(len(g.unready)); n++ {
		if !g.unready[n].Ready() {
			return true
		}
		g.ready.Store(n + 1)
	}
	named := s.issuerAt(iss.Address())
	return named != nil && named.isEntry() && !named.Ready()
}

// sharerAt returns the issuer with a first URL if it accepts the iss of some group, or else nil.
func (s *snapshot) sharerAt(url issuerurl.Address) *Issuer {
	issuer := s.issuerAt(url)
	if issuer == nil || issuer.owner.URLs[0] != url {
		return nil
	}
	c := issuer.config.Load()
	isShared := func(own issuerurl.Address) bool { return s.groups.Get(own.Iss()) != nil }
	if s.groups.Get(c.TokenIssuer) != nil || slices.ContainsFunc(c.URLs, isShared) {
		return issuer
	}
	return nil
}

// Everything below is called with Fleet.mu held.

// regroup replaces the groups that some issuers join or leave. Only serve has any, for reviews.
func (f *Fleet) regroup(next *snapshot, incoming, outgoing []*Issuer) {
	if f.config.Provider.Command != record.Serve {
		return
	}
	groups := map[issuerurl.Iss]*group{}
	for n, issuer := range slices.Concat(incoming, outgoing) {
		iss := issuer.config.Load().TokenIssuer
		if iss == "" {
			continue
		}
		if groups[iss] == nil {
			groups[iss] = successorOf(next.groups.Get(iss))
		}
		g := groups[iss]
		if n >= len(incoming) {
			g.size--
			continue
		}
		g.size++
		if issuer.isEntry() {
			g.unready = append(g.unready, issuer)
		}
	}
	for iss, g := range groups {
		f.mentions.Affect(mentionOfURL(iss.Address()))
		if g.size == 0 {
			next.groups.Delete(iss)
		} else {
			next.groups.Set(iss, g)
		}
	}
}

// successorOf returns a group to edit in place of one that may be nil.
func successorOf(g *group) *group {
	if g == nil {
		return &group{}
	}
	isSettled := func(issuer *Issuer) bool { return issuer.Ready() || !issuer.Active() }
	return &group{size: g.size, unready: slices.DeleteFunc(slices.Clone(g.unready), isSettled)}
}

// noteSharer has the keys of an issuer that has come to share an iss noted, before any review sees them.
func (f *Fleet) noteSharer(next *snapshot, issuer *Issuer) {
	// Until the stores have answered, a key that has been published for a year looks new.
	if f.awaitedStores > 0 || next.sharerAt(issuer.owner.URLs[0]) != issuer || issuer.sharesIssuer.Load() {
		return
	}
	issuer.sharesIssuer.Store(true)
	formerURLs := slices.Clone(issuer.record.UsedNames.URLs)
	for _, source := range issuer.owner.Sources {
		for _, e := range f.freeMentioning(mention{sourceMention, source}) {
			if f.isOwn(e.Claim) && f.livesOn(e) {
				formerURLs = append(formerURLs, f.asRunByCommand(e.Claim).URLs[0])
			}
		}
	}
	isTaken := func(url issuerurl.Address) bool { return next.sharerAt(url) != nil }
	f.seniority.note(issuer, f.seniority.of(slices.DeleteFunc(formerURLs, isTaken)))
}

// livesOn reports whether running issuers have all the sources of a free entry. An entry with no id that gets another URL is a new
// issuer, but a source that goes with it has the same cluster's keys.
func (f *Fleet) livesOn(e *state.Entry) bool {
	return e.Object == nil && f.sourceCounts.hasAll(e.Sources)
}

// dormancyOf says what a free record makes of a URL.
func (f *Fleet) dormancyOf(e *state.Entry, url issuerurl.Address) dormancy {
	switch {
	case !f.isOwn(e.Claim) || f.asRunByCommand(e.Claim).URLs[0] != url || f.livesOn(e):
		return notDormant
	case e.Object == nil:
		return dormantEntry
	}
	return dormantObject
}
