package publish

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// takeOver is a process's first look at a copy. It fails unless the copy may be treated as this issuer's.
func (p *plan) takeOver() error {
	former := parseMetadata(p.found[configurationName])
	advertised, _ := former.jwksName()
	if err := p.checkOwner(former, advertised); err != nil {
		return err
	}
	for _, other := range p.issuer.URLs[1:] {
		p.warn("%q is not published, because the destination stands for the first issuer, %q", other, p.issuer.URLs[0])
	}
	if found := p.found[p.layout.jwksName]; found != nil && found.headers != nil && found.headers.dropped {
		p.warn("the store has dropped the Cache-Control that the copy was written with; have whatever serves the copy send it")
	}
	// The JWKS that relying parties have been sent to comes with the copy.
	if found := p.found[advertised]; found != nil && p.saved.Issuer != p.issuer.URLs[0] && !isNested(advertised) {
		p.saved = p.saved.WithFile(advertised, found.body)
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

// checkOwner keeps a wrong destination, or a wrong kubeconfig context, from replacing one cluster's keys with another's.
func (p *plan) checkOwner(former metadata, advertised string) error {
	keys := p.keysOf(p.layout.jwksName, advertised, standardJWKSName)
	namesAnother := former.Issuer != "" && !slices.Contains(p.issuer.URLs, former.Issuer)
	var doubt string
	var mayReplace bool
	switch {
	case namesAnother:
		doubt = fmt.Sprintf("%s holds the documents of %.200q, not of %q", p.issuer.PublishTo, former.Issuer, p.issuer.URLs[0])
		// Keys that are served from elsewhere can't be seen.
		isEmpty := len(keys) == 0 && advertised != ""
		mayReplace = isEmpty || p.wroteLast(advertised, keys)
	case p.adopted && isStockIssuer(p.issuer.URLs[0]) && !p.isSameCluster(keys):
		doubt = fmt.Sprintf("%s has none of this cluster's keys, and many clusters call themselves %q", p.issuer.PublishTo, p.issuer.URLs[0])
	default:
		return nil
	}
	switch {
	case !mayReplace && !p.replace:
		return fmt.Errorf("%s; %s", doubt, p.howToReplace())
	case !p.informed:
		// Its keys can't be carried into this issuer's set, nor be dropped, unless they are an earlier object's.
		if p.issuer.Object != nil {
			p.removeForeign()
		}
		return fmt.Errorf("%s; they are replaced only once every source has answered", doubt)
	}
	p.warn("%s", doubt)
	return nil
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
	if found == nil || !p.saved.Wrote(name, found.body) {
		return false
	}
	if p.fleetID == "" {
		return p.hasSavedSource() && p.sharesKey(keys)
	}
	return p.savedByFleet || p.issuer.ID != "" && p.saved.ID == p.issuer.ID
}

// isSameCluster reports whether a copy's keys may be replaced although the issuer's name doesn't say whose they are.
func (p *plan) isSameCluster(keys []jwks.Key) bool {
	isTrusted := func(key jwks.Key) bool { return !slices.Contains(p.revoked, key.Fingerprint()) }
	return !slices.ContainsFunc(keys, isTrusted) || p.sharesKey(keys) || p.hasSavedSource()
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

// isStockIssuer reports whether a URL is the one that kubeadm, k3s and kind give every cluster, with any cluster domain.
func isStockIssuer(url string) bool {
	return strings.HasPrefix(config.DiscoveryRoute(url).Hostname+".", "kubernetes.default.svc.")
}

// isNested reports whether a name is that of a document of another copy, whose destination is below this one.
func isNested(name string) bool {
	return strings.HasSuffix(name, "/"+standardJWKSName) || strings.HasSuffix(name, "/"+configurationName)
}

// jwksURIToKeep returns the jwks_uri of an issuer that is given none, or nothing for the standard one. Relying parties go on
// reading the file that they were sent to, such as a hand-made bucket's keys.json. So the one that a copy advertises when
// it is first met stays, and any later change of it is drift.
func jwksURIToKeep(url string, saved record.Copy, found metadata) string {
	uri := found.JWKSURI
	if saved.Issuer == url && !saved.KeptJWKSURI {
		return ""
	}
	if saved.Issuer == url {
		uri = saved.JWKSURI
	}
	l, err := newLayout(&config.Issuer{URLs: []string{url}, JWKSURI: uri})
	if err != nil || l.jwksName == standardJWKSName || isNested(l.jwksName) {
		return ""
	}
	return uri
}
