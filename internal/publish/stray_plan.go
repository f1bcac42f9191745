package publish

import (
	"maps"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// strayPlan is what is to be done to a stray. It creates no file.
type strayPlan struct {
	*plan
	// isTakenOver is set if the copy has another issuer's name or keys, and isMissing if none of its files is there.
	isTakenOver, isMissing bool
}

// newStrayPlan does no I/O, and reads no clock.
func newStrayPlan(w wanted, s stray, found map[string]*destination.Object) strayPlan {
	p := strayPlan{plan: &plan{wanted: w, found: found, result: w.findings.result()}}
	due, err := jwks.NewSet(published(w.keyring)...)
	if err == nil && (s.removed.Ended || s.lives && w.informed) {
		p.recognize(due)
	}
	former := p.readOwner(found[configurationName])
	namesAnother := former.url != "" && former.url != s.url
	p.isTakenOver = !w.findings.foreign && (namesAnother || w.informed && p.hasOnlyAnothersFiles())
	// A directory may only be unmounted, but a cluster knows that it has no such ConfigMap.
	isGoneForGood := w.inConfigMap && s.removed.Ended
	p.isMissing = found[configurationName] == nil && len(p.jwksNames()) == 0 && !isGoneForGood
	if p.isTakenOver {
		p.warn("something else has written to the former destination %s, so it is left alone from now on", s.destination)
		return p
	}
	if s.removed.URL != "" {
		p.result.Removed = &s.removed
	}
	const giveUp = "keys forget --destination gives it up"
	switch {
	case p.isMissing:
		p.warn("the former destination %s has no documents; if they are gone for good, %s", s.destination, giveUp)
	case namesAnother:
		// It only loses keys.
	case s.removed.Ended:
		p.empty(former, s.url)
	case s.lives && !holdsOwnFile(p.saved, found):
		p.warn("the former destination %s doesn't hold what was last written there, so it gets no new keys; %s", s.destination, giveUp)
	case s.lives && w.informed:
		p.keepCurrent(former, s)
	case s.removed.URL != "":
		p.warn("the issuer %s", s.removed.Fate())
	}
	for _, name := range p.jwksNames() {
		p.removeRevoked(name)
	}
	return p
}

// hasOnlyAnothersFiles asks for a key that the issuer has never had, since a digest may only have been lost with a failing store.
func (p strayPlan) hasOnlyAnothersFiles() bool {
	isForeign := func(key jwks.Key) bool { return !p.hasHad(key.Fingerprint()) }
	return !holdsOwnFile(p.saved, p.found) && slices.ContainsFunc(p.keysOf(p.jwksNames()...), isForeign)
}

func holdsOwnFile(saved record.Copy, found map[string]*destination.Object) bool {
	for name, file := range found {
		if file != nil && saved.Wrote(name, file.Body) {
			return true
		}
	}
	return false
}

// jwksNames returns those of the files that exist.
func (p strayPlan) jwksNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.found)), func(name string) bool {
		return name == configurationName || p.found[name] == nil
	})
}

// empty leaves the files in place, since an error page would make relying parties keep the keys that they have.
func (p strayPlan) empty(former owner, url issuerurl.Address) {
	p.isFinal = true
	for _, name := range p.jwksNames() {
		isAdvertised := name == former.advertised && former.url == url && !isNested(name)
		// Without a discovery document, only its content says whose the standard file is.
		isStandard := name == standardJWKSName && former.url == url
		if !isAdvertised && !isStandard && !p.saved.Wrote(name, p.found[name].Body) {
			continue
		}
		// Any other file may be someone else's by now, and loses only these keys.
		for _, key := range p.keysOf(name) {
			p.revoked = record.Union(p.revoked, []string{key.Fingerprint()})
		}
		p.writeKeys(name, jwks.Set{})
	}
}

func (p strayPlan) keepCurrent(former owner, s stray) {
	set, err := jwks.NewSet(published(p.keyring)...)
	if err != nil {
		p.err = err
		return
	}
	for _, name := range p.jwksNames() {
		if p.saved.Wrote(name, p.found[name].Body) {
			p.writeKeys(name, set)
		}
	}
	p.isConfirmed = p.sourcesAnswer
	// The discovery document lists the keys' algorithms.
	described := config.Issuer{
		URLs:          []issuerurl.Address{s.url},
		JWKSURI:       p.saved.JWKSURI,
		ExtraMetadata: p.issuer.ExtraMetadata,
		PublishTo:     s.destination.String(),
	}
	if s.url == p.issuer.URLs[0] {
		described.TokenIssuer = p.issuer.TokenIssuer
	}
	l, err := newLayout(&described)
	if err == nil && former.advertised == l.jwksName && p.isOwnFile(l.jwksName) {
		p.writeIfChanged(configurationName, render.ConfigurationType, l.Configuration(l.Issuers[0], set))
	}
}
