package publish

import (
	"bytes"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// withUndigestedFiles completes a record from an older release, which has only the names of the former files. One that
// holds a key of the issuer's is taken to be as that release wrote it.
func withUndigestedFiles(r record.Copy, found map[string]*destination.Object, issuer *fleet.Issuer) record.Copy {
	for name, digests := range r.Files {
		if len(digests) > 0 {
			continue
		}
		keys, _ := parseKeys(found[name])
		if slices.ContainsFunc(keys, func(key jwks.Key) bool { return issuer.HasHad(key.Fingerprint()) }) {
			r = r.WithFile(name, found[name].Body)
		}
	}
	return r
}

// recordAhead returns what to remember while the plan's writes may or may not have been made. The copy goes on as its former
// issuer's until they have, so that it can still end with that one.
func (p *plan) recordAhead() record.Copy {
	r := p.saved
	for name, found := range p.found {
		next := p.bodyToWrite(name)
		isAsWritten := found != nil && r.Wrote(name, found.Body)
		isIssuersWhateverItHolds := p.owned && (name == p.layout.jwksName || name == standardJWKSName)
		switch {
		case isAsWritten && next != nil:
			// Either version may be there afterwards.
			r = r.WithFile(name, found.Body, next)
		case isAsWritten || !isIssuersWhateverItHolds:
			// Nothing changes, or the file is someone else's.
		case next != nil:
			r = r.WithFile(name, next)
		case found != nil && p.err == nil:
			// It is current already.
			r = r.WithFile(name, found.Body)
		}
	}
	if len(p.result.MissingKeys) > 0 {
		r.Emptied = false
		r.Missing = false
	}
	if r.Issuer == "" {
		return p.claim(r)
	}
	return r
}

// recognize takes a file of the record for this issuer's if it holds just what it should. It may have been written while the
// state was down, by a process that stopped before that was over.
func (p *plan) recognize(set jwks.Set) {
	body := p.renderJWKS(set)
	for name := range p.saved.Files {
		found := p.found[name]
		if found != nil && bytes.Equal(found.Body, body) && !p.saved.Wrote(name, body) {
			p.saved = p.saved.WithFile(name, body)
		}
	}
}

// markCurrent is for a plan that has been carried out. A key that appears in its files from now on has been put there.
func (p *plan) markCurrent(r record.Copy) record.Copy {
	if !p.owned || !p.informed {
		return r
	}
	for name := range p.found {
		if name == p.layout.jwksName || p.isOwnFile(name) {
			r.MadeCurrent = record.Union(r.MadeCurrent, []string{name})
		}
	}
	return r
}

// claim returns a record that says whose the copy is, once it is this issuer's.
func (p *plan) claim(r record.Copy) record.Copy {
	if !p.owned || p.layout.jwksName == "" {
		return r
	}
	claimed := record.Copy{
		Destination: p.issuer.PublishTo,
		Issuer:      p.issuer.URLs[0],
		JWKSURI:     p.issuer.JWKSURI,
		KeptJWKSURI: p.keepsJWKSURI,
		Fleet:       p.fleetID,
		ID:          p.issuer.ID,
		Files:       r.Files,
		Foreign:     r.Foreign,
	}
	if r.Issuer == claimed.Issuer {
		claimed.MadeCurrent = r.MadeCurrent
	}
	if p.issuer.Object != nil {
		claimed.Namespace = p.issuer.Object.Namespace
	}
	if p.fleetID == "" {
		claimed.Sources = sourceNames(p.keyring)
	}
	return claimed
}
