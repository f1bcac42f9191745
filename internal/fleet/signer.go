package fleet

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/keyowner"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Signer is what a token is checked against.
type Signer struct {
	// URLs are all the issuer's. There are none if the token's key is no known issuer's.
	URLs []issuerurl.Address
	// Keys are the published ones, if Ready.
	Keys  jwks.Set
	Ready bool
	// Sole is set for the issuer of flags, and Origin for one that a template has made.
	Sole   bool
	Origin *config.Origin
	// Unlisted is set if the issuer may be that of an object that is yet to be listed.
	Unlisted bool
}

// Signer returns the issuer of the tokens that have an iss and a key ID, if the fleet has one or may have.
func (f *Fleet) Signer(iss issuerurl.Iss, keyID string) (_ Signer, found bool) {
	// The snapshot comes last, so that it has all that these two no longer wait for.
	awaitsStores := f.AwaitsStores()
	input := f.input.Load()
	current := f.current.Load()
	hasIss := func(template *config.Issuer) bool { return template.HasTokenIssuer(iss) }
	awaitsObjects := slices.ContainsFunc(input.UnlistedTemplates, hasIss)
	if current.groups.Get(iss) == nil {
		signer, found := current.signerAt(iss.Address(), input.Pending)
		if !found && awaitsObjects {
			return Signer{}, true
		}
		signer.Ready = signer.Ready && !awaitsStores
		return signer, found
	}

	lacksKeys := awaitsObjects || current.hasUnreadyEntry(iss)
	// Without the stores, a key is known to be its lister's only if no other issuer can have it.
	isInDoubt := f.provisional.Load() && (lacksKeys || len(f.seniority.index.Candidates(keyID)) > 1)
	if awaitsStores || isInDoubt {
		return Signer{}, true
	}
	verdict := f.ownerOf(current, iss, keyID)
	owner := current.sharerAt(verdict.URL)
	switch {
	case owner != nil && owner.config.Load().Accepts(iss) && verdict.Rival == "":
		return owner.signer(), true
	case verdict.URL == "" && lacksKeys, verdict.Key == keyowner.Unknown && awaitsObjects:
		return Signer{}, true
	}
	return Signer{Ready: true}, true
}

// signerAt is for an iss that only the issuer with exactly that URL accepts.
func (s *snapshot) signerAt(url issuerurl.Address, pending func(config.Route) bool) (_ Signer, found bool) {
	issuer := s.routedTo(url)
	if issuer == nil {
		return Signer{URLs: []issuerurl.Address{url}, Unlisted: true}, pending != nil && pending(config.DiscoveryRoute(url))
	}
	signer := issuer.signer()
	if signer.URLs == nil {
		// It is yet to adopt its cluster's issuer.
		return Signer{URLs: []issuerurl.Address{url}, Sole: true}, true
	}
	return signer, slices.Contains(signer.URLs, url)
}

func (i *Issuer) signer() Signer {
	c := i.config.Load()
	signer := Signer{Sole: c.AnyHost, Origin: c.Origin}
	if serving := i.serving.Load(); serving != nil {
		signer.URLs = serving.urls
		signer.Keys, signer.Ready = i.keyring.Keys()
	}
	return signer
}

// FirstURL returns that of the issuer that has a URL, or may have it. It returns nothing if there is none.
func (f *Fleet) FirstURL(url issuerurl.Address) issuerurl.Address {
	pending := f.input.Load().Pending
	signer, found := f.current.Load().signerAt(url, pending)
	if !found {
		return ""
	}
	return signer.URLs[0]
}

// Templates returns those of the configuration.
func (f *Fleet) Templates() []*config.Issuer { return f.input.Load().Templates }
