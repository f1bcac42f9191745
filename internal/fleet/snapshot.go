package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

// snapshot is the issuers of one list, and what follows from them. Nothing changes it.
type snapshot struct {
	issuers []*Issuer
	// entries counts those that aren't objects'.
	entries int
	routes  map[config.Route]*Issuer
	// anyHost gets every request, if it is set.
	anyHost *Issuer
	// successors has the issuer that has given up each URL.
	successors map[string]*Issuer
	// groups has one for each tokenIssuer, and sharers their members by first URL.
	groups  map[string]*group
	sharers map[string]*Issuer
	// dormant has the first URL of each of this fleet's records that no issuer has here, and whether that is an entry's. Its
	// object may be refused or yet to be listed, or only another replica may have its entry.
	dormant map[string]bool
}

// index makes issuers the ones that are served.
func (f *Fleet) index(issuers []*Issuer) {
	next := &snapshot{
		issuers:    issuers,
		routes:     make(map[config.Route]*Issuer, 2*len(issuers)),
		successors: map[string]*Issuer{},
	}
	// An implicit route goes to an issuer only if no other wants it or has ever named it. Nil stands for several.
	wanted, implicit := map[string]*Issuer{}, map[config.Route]*Issuer{}
	want := func(issuer *Issuer, routes ...string) {
		for _, r := range routes {
			if other, taken := wanted[r]; taken && other != issuer {
				wanted[r] = nil
			} else {
				wanted[r] = issuer
			}
		}
	}
	// formerURLs are those that an issuer is known to have given up, or had when it left.
	formerURLs := sets.New[string]()
	for _, e := range f.records.Free() {
		if e.Object == nil {
			want(nil, e.History.Routes...)
			formerURLs.Insert(e.History.URLs...)
		}
	}
	for _, issuer := range issuers {
		c := issuer.config.Load()
		if c.Object == nil {
			next.entries++
		}
		want(issuer, issuer.record.History.Routes...)
		for _, url := range record.Without(issuer.record.History.URLs, issuer.owner.URLs) {
			formerURLs.Insert(url)
			next.successors[url] = issuer
		}
		if c.AnyHost {
			next.anyHost = issuer
			continue
		}
		named, others := c.Routes()
		for _, r := range named {
			next.routes[r] = issuer
		}
		for _, r := range others {
			implicit[r] = issuer
			want(issuer, r.String())
		}
	}
	for r, issuer := range implicit {
		if next.routes[r] == nil && wanted[r.String()] == issuer {
			next.routes[r] = issuer
		}
	}
	for _, issuer := range issuers {
		issuer.hadOtherOwner.Store(formerURLs.Has(issuer.owner.URLs[0]) || len(issuer.record.LostSources) > 0)
	}
	f.indexSharing(next)
	f.current.Store(next)
}

// routedTo returns the issuer that answers for the discovery document under a URL, or nil.
func (s *snapshot) routedTo(url string) *Issuer {
	if s.anyHost != nil {
		return s.anyHost
	}
	return s.routes[config.DiscoveryRoute(url)]
}

// issuerAt returns the issuer that has exactly this URL among its own, or nil.
func (s *snapshot) issuerAt(url string) *Issuer {
	issuer := s.routedTo(url)
	if issuer == nil || !slices.Contains(issuer.owner.URLs, url) {
		return nil
	}
	return issuer
}
