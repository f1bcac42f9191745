package fleet

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
)

// snapshot is the issuers at one moment, and what follows from them. Nothing changes one that requests can see. The next one
// shares with it all that is the same.
type snapshot struct {
	// entries are in the order of their list, and objects by UID.
	entries []*Issuer
	objects index.Map[string, *Issuer]
	// sorted has them all, as Fleet.Issuers does.
	sorted func() []*Issuer

	// byURL has several issuers for a URL only in a list of config.ForRevocation. adopters have no URL in their description.
	byURL    index.Map[issuerurl.Address, []*Issuer]
	adopters []*Issuer
	// named and implicit are the routes, as in config.Issuer.Routes.
	named    index.Map[config.Route, *Issuer]
	implicit index.Map[string, *Issuer]
	// anyHost gets every request, if it is set.
	anyHost *Issuer
	// groups has one for each tokenIssuer.
	groups index.Map[issuerurl.Iss, *group]

	// successors has the issuer that has given up each URL.
	successors index.Map[issuerurl.Address, *Issuer]
	// dormant has the first URL of each of this fleet's records that no issuer has here. Its object may be refused or yet to be
	// listed, or only another replica may have its entry.
	dormant index.Map[issuerurl.Address, dormancy]
}

// dormancy says what a dormant URL's issuer was. An entry outranks an object.
type dormancy int

const (
	notDormant dormancy = iota
	dormantObject
	dormantEntry
)

// next returns a snapshot to edit, which starts out the same.
func (s *snapshot) next() *snapshot {
	next := &snapshot{
		entries:    s.entries,
		objects:    s.objects.Clone(),
		byURL:      s.byURL.Clone(),
		adopters:   slices.Clone(s.adopters),
		named:      s.named.Clone(),
		implicit:   s.implicit.Clone(),
		anyHost:    s.anyHost,
		groups:     s.groups.Clone(),
		successors: s.successors.Clone(),
		dormant:    s.dormant.Clone(),
	}
	next.sorted = sync.OnceValue(next.sort)
	return next
}

// add indexes an issuer by its description. If it is an entry's, the caller also replaces the entries.
func (s *snapshot) add(issuer *Issuer) {
	if issuer.owner.Object != nil {
		s.objects.Set(issuer.owner.ID, issuer)
	}
	for _, url := range issuer.owner.URLs {
		s.byURL.Set(url, append(slices.Clip(s.byURL.Get(url)), issuer))
	}
	if issuer.Adopts() {
		s.adopters = append(s.adopters, issuer)
	}
	c := issuer.config.Load()
	if c.AnyHost {
		s.anyHost = issuer
		return
	}
	named, _ := c.Routes()
	for _, r := range named {
		s.named.Set(r, issuer)
	}
}

// remove is the reverse of add. A route that two issuers name goes with the later one, but such a list is never served.
func (s *snapshot) remove(issuer *Issuer) {
	isSame := func(other *Issuer) bool { return other == issuer }
	if issuer.owner.Object != nil {
		s.objects.Delete(issuer.owner.ID)
	}
	for _, url := range issuer.owner.URLs {
		others := slices.DeleteFunc(slices.Clone(s.byURL.Get(url)), isSame)
		if len(others) == 0 {
			s.byURL.Delete(url)
		} else {
			s.byURL.Set(url, others)
		}
	}
	s.adopters = slices.DeleteFunc(s.adopters, isSame)
	if s.anyHost == issuer {
		s.anyHost = nil
	}
	named, _ := issuer.config.Load().Routes()
	for _, r := range named {
		if s.named.Get(r) == issuer {
			s.named.Delete(r)
		}
	}
}

func (s *snapshot) size() int { return len(s.entries) + s.objects.Len() }

// all yields the entries, and then the objects in no order.
func (s *snapshot) all(yield func(*Issuer) bool) {
	for _, issuer := range s.entries {
		if !yield(issuer) {
			return
		}
	}
	s.objects.All(func(_ string, issuer *Issuer) bool { return yield(issuer) })
}

// has reports whether any issuer passes a test.
func (s *snapshot) has(test func(*Issuer) bool) bool {
	for issuer := range s.all {
		if test(issuer) {
			return true
		}
	}
	return false
}

func (s *snapshot) sort() []*Issuer {
	if s.objects.Len() == 0 {
		return s.entries
	}
	issuers := slices.Collect(s.all)
	slices.SortFunc(issuers[len(s.entries):], func(x, y *Issuer) int {
		a := x.owner.Object
		b := y.owner.Object
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Kind, b.Kind))
	})
	return issuers
}

// route returns the issuer that answers at an address, or nil. It ignores anyHost.
func (s *snapshot) route(address config.Route) *Issuer {
	if issuer := s.named.Get(address); issuer != nil {
		return issuer
	}
	return s.implicit.Get(address.String())
}

// routedTo returns the issuer that answers for the discovery document under a URL, or nil.
func (s *snapshot) routedTo(url issuerurl.Address) *Issuer {
	if s.anyHost != nil {
		return s.anyHost
	}
	if issuer := s.issuerAt(url); issuer != nil {
		return issuer
	}
	return s.route(config.DiscoveryRoute(url))
}

// issuerAt returns the issuer that has exactly this URL among its own, or nil.
func (s *snapshot) issuerAt(url issuerurl.Address) *Issuer {
	issuers := s.byURL.Get(url)
	if len(issuers) == 0 {
		return nil
	}
	return issuers[len(issuers)-1]
}
