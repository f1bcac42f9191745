package publish

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// takeOver is a process's first look at a copy. It fails unless the copy may be treated as this issuer's.
func (p *plan) takeOver() error {
	former := p.readOwner(p.found[configurationName])
	advertised := former.advertised
	if err := p.checkOwner(former); err != nil {
		return err
	}
	for _, other := range p.issuer.URLs[1:] {
		p.warn("%q is not published, because the destination stands for the first issuer, %q", other, p.issuer.URLs[0])
	}
	if found := p.found[p.layout.jwksName]; found != nil && found.Headers != nil && found.Headers.Dropped {
		p.warn("the store has dropped the Cache-Control that the copy was written with; have whatever serves the copy send it")
	}
	// The JWKS that relying parties have been sent to comes with the copy.
	isFirstMet := p.saved.Issuer != p.issuer.URLs[0]
	if found := p.found[advertised]; found != nil && isFirstMet && !isNested(advertised) {
		p.saved = p.saved.WithFile(advertised, found.Body)
	}
	for _, name := range slices.Sorted(maps.Keys(p.saved.Files)) {
		if name != p.layout.jwksName && !p.isOwnFile(name) && len(p.keysOf(name)) > 0 {
			p.warn("the former JWKS %.200q doesn't hold what was last written there, so it gets no new keys, and only loses revoked ones", name)
		}
	}
	if !p.isNew {
		p.carried = slices.Concat(p.carried, p.keysOf(p.layout.jwksName, advertised))
	}
	p.jwksName = advertised
	p.owned = true
	return nil
}

// wouldRefuse reports whether a first look would take the copy for another issuer's.
func (w wanted) wouldRefuse(former owner, found map[string]*destination.Object) bool {
	w.informed = true
	w.replace = false
	trial := plan{wanted: w, found: found}
	return len(w.issuer.URLs) > 0 && trial.checkOwner(former) != nil
}

// checkOwner keeps a wrong destination, or a wrong kubeconfig context, from replacing one cluster's keys with another's.
func (p *plan) checkOwner(former owner) error {
	keys := p.keysOf(p.layout.jwksName, former.advertised, standardJWKSName)
	namesAnother := former.url != "" && !p.issuer.Accepts(former.url.Iss())
	sharedName := p.sharedName(former)
	var doubt string
	var mayReplace bool
	switch {
	case namesAnother:
		doubt = fmt.Sprintf("%s holds the documents of %.200q, not of %q", p.issuer.PublishTo, former.url, p.issuer.URLs[0])
		// Keys that are served from elsewhere can't be seen.
		isEmpty := len(keys) == 0 && former.advertised != ""
		mayReplace = isEmpty || p.wroteLast(former.advertised, keys) || p.hasRenamedItself(former, keys)
	case sharedName != "" && !p.isSameCluster(former, keys):
		doubt = fmt.Sprintf("%s has none of this cluster's keys, and many clusters call themselves %.200q", p.issuer.PublishTo, sharedName)
	default:
		return nil
	}
	switch {
	case !mayReplace && !p.replace:
		return fmt.Errorf("%s; %s", doubt, p.howToReplace())
	case !p.informed:
		// Its keys can't be carried into this issuer's set, nor be dropped, unless they are an earlier object's.
		if p.issuer.Object != nil {
			p.removeOtherTenants()
		}
		return fmt.Errorf("%s; they are replaced only once every source has answered", doubt)
	}
	p.warn("%s", doubt)
	return nil
}

// sharedName returns the name that the copy goes by, if that doesn't say which cluster's it is.
func (p *plan) sharedName(former owner) issuerurl.Iss {
	url := p.issuer.URLs[0]
	switch {
	case former.Address != "":
		return former.Issuer
	case p.issuer.TokenIssuer != "" && (former.url == "" || former.url.Iss() == p.issuer.TokenIssuer):
		return p.issuer.TokenIssuer
	case issuerurl.IsStock(string(url)) && (p.adopted || p.inConfigMap):
		return url.Iss()
	}
	return ""
}

// hasRenamedItself reports whether a ConfigMap has the keys of a cluster that has since changed its issuer. Unlike a bucket, a
// ConfigMap doesn't stand for the former URL, and an edge has nobody at hand to run --replace.
func (p *plan) hasRenamedItself(former owner, keys []jwks.Key) bool {
	return p.inConfigMap && p.fleetID == "" && (p.adopted || issuerurl.IsStock(string(former.url))) && p.sharesKey(keys)
}

func (p *plan) howToReplace() string {
	switch {
	case p.adopted:
		return "check the kubeconfig's context and the destination, and to overwrite the copy run publish --replace once"
	case p.fleetID != "":
		return "check publishTo, and to overwrite the copy run publish --replace once, with this issuer's flags in place of --config"
	}
	return "check the destination, and to overwrite the copy run publish --replace once"
}

// wroteLast reports whether the JWKS holds what this fleet, or this very issuer, last wrote there. Flags have no fleet, and any
// two sets of them may share a store. So they need the same source and a key in common.
func (p *plan) wroteLast(name string, keys []jwks.Key) bool {
	found := p.found[name]
	if found == nil || !p.saved.Wrote(name, found.Body) {
		return false
	}
	if p.fleetID == "" {
		return p.hasSavedSource() && p.sharesKey(keys)
	}
	return p.savedByFleet || p.issuer.ID != "" && p.saved.ID == p.issuer.ID
}

// isSameCluster reports whether a copy's keys may be replaced although the issuer's name doesn't say whose they are.
func (p *plan) isSameCluster(former owner, keys []jwks.Key) bool {
	isTrusted := func(key jwks.Key) bool { return !slices.Contains(p.revoked, key.Fingerprint()) }
	mayHideKeys := len(keys) == 0 && former.JWKSURI != "" && former.advertised != standardJWKSName && p.found[former.advertised] == nil
	hasNothingToLose := !mayHideKeys && !slices.ContainsFunc(keys, isTrusted)
	if hasNothingToLose || p.sharesKey(keys) {
		return true
	}
	if p.fleetID == "" {
		// The record is made ahead of the first write, which may have failed.
		return p.hasSavedSource() && holdsOwnFile(p.saved, p.found)
	}
	// A fleet remembers the URL in place of the sources.
	isAsSaved := p.savedByFleet && former.url != "" && former.url == p.saved.Issuer
	return isAsSaved || p.wroteLast(cmp.Or(former.advertised, p.layout.jwksName), keys)
}

func (p *plan) sharesKey(keys []jwks.Key) bool {
	return slices.ContainsFunc(p.keyring.Keys, func(own jwks.KeyStatus) bool {
		return slices.ContainsFunc(keys, func(key jwks.Key) bool { return key.Fingerprint() == own.Key.Fingerprint() })
	})
}

// hasSavedSource reports whether the copy was last written from every source that the issuer has now.
func (p *plan) hasSavedSource() bool {
	return len(record.Without(sourceNames(p.keyring), p.saved.Sources)) == 0
}

func sourceNames(keyring jwks.Status) (names []string) {
	for _, source := range keyring.Sources {
		names = append(names, source.Name)
	}
	return record.Union(names)
}

func (p *plan) keysOf(names ...string) (all []jwks.Key) {
	for _, name := range record.Union(names) {
		keys, _ := parseKeys(p.found[name])
		all = append(all, keys...)
	}
	return all
}

// isNested reports whether a name is that of a document of another copy, whose destination is below this one.
func isNested(name string) bool {
	return strings.HasSuffix(name, "/"+standardJWKSName) || strings.HasSuffix(name, "/"+configurationName)
}

// jwksURIToKeep returns the jwks_uri of an issuer that is given none, or nothing for the standard one. Relying parties go on
// reading the file that they were sent to, such as a hand-made bucket's keys.json. So the one that a copy advertises when
// it is first met stays, and any later change of it is drift.
func jwksURIToKeep(url issuerurl.Address, saved record.Copy, found metadata) string {
	uri := found.JWKSURI
	if saved.Issuer == url && !saved.KeptJWKSURI {
		return ""
	}
	if saved.Issuer == url {
		uri = saved.JWKSURI
	}
	l, err := newLayout(&config.Issuer{URLs: []issuerurl.Address{url}, JWKSURI: uri})
	if err != nil || l.jwksName == standardJWKSName || isNested(l.jwksName) {
		return ""
	}
	return uri
}
