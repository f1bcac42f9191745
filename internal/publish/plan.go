package publish

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// errNoKeys is no fault of the destination's.
var errNoKeys = errors.New("no keys are known yet, so nothing is published")

// wanted is all that a plan goes by, besides the copy itself.
type wanted struct {
	issuer *config.Issuer
	// layout is zero while the issuer is yet to be adopted, or when only revoked keys are to be taken out.
	layout  layout
	keyring jwks.Status
	// revoked has fingerprints, so that a key is withdrawn under every ID that it has.
	revoked []string
	// revokedBefore is the same for the issuer that had the destination before. It applies until the copy is taken over.
	revokedBefore []string
	// hasHad is [fleet.Issuer.HasHad], for a stray whose issuer lives.
	hasHad func(fingerprint string) bool
	// findings are about foreign keys.
	findings findings
	// informed is set if the keyring's keys are all that the copy should hold.
	informed bool
	// outdated is set if no key may be added. Either more keys may have been revoked than this process knows of, or the keys are
	// only remembered, and their object may have been replaced since.
	outdated bool
	// These three are as in fleet.Issuer.
	adopted, isNew, hadOtherOwner bool
	cacheControl                  string
	// saved is what is remembered of the copy, and stored is set if that outlasts the process.
	saved  record.Copy
	stored bool
	// fleetID is empty for the issuer of flags, and savedByFleet is set if saved is that fleet's.
	fleetID      string
	savedByFleet bool
	// keepsJWKSURI is set if the issuer's JWKSURI has been found in the copy.
	keepsJWKSURI bool
	// replace waives the proof that the copy is this issuer's.
	replace bool
	// inConfigMap is set if the copy has only the standard JWKS, whatever its jwks_uri is.
	inConfigMap bool
	// sourcesAnswer is set if every source's last answer is a recent success.
	sourcesAnswer bool
}

// write is a file that differs from what it should hold.
type write struct {
	File
	destination.Object
}

// plan is what would make a copy current, as far as that can be done.
type plan struct {
	wanted
	// copyState is what to remember for the next plan.
	copyState
	found map[string]*destination.Object

	// writes has the JWKS first, so that the discovery document never points at keys that aren't there.
	writes []write
	result Result
	// err says why the writes leave the copy short of current.
	err error
	// isConfirmed is set if they leave it with what every source says now, and isFinal if they empty it for good.
	isConfirmed, isFinal bool
}

// newPlan does no I/O, and reads no clock. found has each file that namesToRead gives, or nil for one that is missing.
func newPlan(w wanted, m copyState, found map[string]*destination.Object) *plan {
	p := &plan{wanted: w, copyState: m, found: found, result: w.findings.result()}
	if w.layout.jwksName == "" || w.outdated {
		p.err = errNoKeys
	} else if !p.owned {
		p.err = p.takeOver()
	}
	if p.err == nil {
		p.err = p.makeCurrent()
	}
	p.isConfirmed = p.err == nil && p.informed && p.sourcesAnswer
	if !p.owned {
		p.revoked = record.Union(p.revoked, p.revokedBefore)
	}
	if p.err != nil {
		for _, name := range slices.Sorted(maps.Keys(found)) {
			p.removeRevoked(name)
		}
	}
	return p
}

// namesToRead returns the names under which the copy has, or once had, a JWKS.
func namesToRead(saved record.Copy, advertised string) []string {
	names := record.Union(slices.Collect(maps.Keys(saved.Files)), []string{advertised, standardJWKSName})
	for _, key := range saved.Foreign {
		names = record.Union(names, []string{key.File})
	}
	return slices.DeleteFunc(names, func(name string) bool { return !destination.ValidName(name) || overlap(name, configurationName) })
}

// isOwnFile reports whether a JWKS that exists is this issuer's. The standard one is, as with serve. Any other may have
// become someone else's.
func (p *plan) isOwnFile(name string) bool {
	found := p.found[name]
	return found != nil && (name == standardJWKSName || p.saved.Wrote(name, found.Body))
}

func (p *plan) warn(format string, values ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, values...))
}

func (p *plan) makeCurrent() error {
	var keys []jwks.Key
	if p.informed {
		// A source's first answer may empty a copy, which is how a revocation travels, but makes no empty one.
		keys = p.confirm(p.keyring)
		if !p.keyring.Ready && p.found[p.layout.jwksName] == nil {
			return errNoKeys
		}
		if !p.keyring.Ready {
			p.warn("no source lists a key, so the copy is empty and no token verifies; unless every key was revoked, check the sources")
		}
	} else {
		p.carried = slices.DeleteFunc(slices.Clone(p.carried), func(key jwks.Key) bool {
			return p.findings.isPlanted(key.Fingerprint()) || p.findings.uncarried.Has(key.Fingerprint())
		})
		keys = p.carry(p.keyring, p.revoked)
		p.result.KeptKeys = without(keys, published(p.keyring))
		// An empty set is published only as the outcome of an answer or a revocation.
		if len(keys) == 0 && len(p.removed) == 0 {
			p.removeOtherTenants()
			return errNoKeys
		}
	}
	set, err := jwks.NewSet(keys...)
	if err != nil {
		return fmt.Errorf("%s %w", p.issuer.PublishTo, err)
	}
	p.recognize(set)
	p.recordJWKSName(p.layout.jwksName)
	p.writeKeys(p.layout.jwksName, set)
	// Running relying parties may still read a JWKS that the discovery document doesn't name. If it is this issuer's,
	// it gets the keys once they are certain. Any other only loses revoked keys. None is created.
	for _, name := range slices.Sorted(maps.Keys(p.found)) {
		switch {
		case name == p.layout.jwksName:
		case p.informed && p.isOwnFile(name):
			p.writeKeys(name, set)
		default:
			p.removeRevoked(name)
		}
	}
	p.writeIfChanged(configurationName, render.ConfigurationType, p.layout.Configuration(p.layout.Issuers[0], set))
	return nil
}

// removeOtherTenants empties a JWKS that may hold another tenant's keys, as serve would answer 503.
func (p *plan) removeOtherTenants() {
	for _, name := range record.Union([]string{p.layout.jwksName, standardJWKSName}) {
		if p.hadOtherOwner && len(p.keysOf(name)) > 0 {
			p.writeKeys(name, jwks.Set{})
		}
	}
}

// recordJWKSName records where the JWKS is now, and warns if it has moved.
func (p *plan) recordJWKSName(name string) {
	if p.jwksName != "" && p.jwksName != name {
		fate := "is kept current as well"
		switch {
		case p.jwksName == standardJWKSName:
		case !p.isOwnFile(p.jwksName):
			fate = "gets no new keys"
		case !p.stored:
			fate += ", but only until this process ends, since there is no --state-dir or --state-namespace"
		}
		p.warn("the JWKS moves from %.200q to %q; relying parties may go on reading the former file, which %s", p.jwksName, name, fate)
	}
	p.jwksName = name
}

// removeRevoked takes revoked and planted keys out of a JWKS.
func (p *plan) removeRevoked(name string) {
	planted := p.findings.planted[name]
	if len(p.revoked)+len(planted) == 0 || name == configurationName || p.bodyToWrite(name) != nil {
		return
	}
	isUnwanted := func(fingerprint string) bool {
		return planted.Has(fingerprint) || slices.Contains(p.revoked, fingerprint)
	}
	all, _ := scanKeys(p.found[name])
	holdsUnwanted := len(planted) > 0 || slices.ContainsFunc(all, func(key publickey.Ref) bool { return isUnwanted(key.Fingerprint) })
	keys, _ := parseKeys(p.found[name])
	keys = slices.DeleteFunc(keys, func(key jwks.Key) bool { return isUnwanted(key.Fingerprint()) })
	set, err := jwks.NewSet(firstOfEachID(keys)...)
	if err != nil {
		p.err = errors.Join(p.err, fmt.Errorf("%s %w", name, err))
	} else if holdsUnwanted {
		p.writeKeys(name, set)
	}
}

// bodyToWrite returns nil if the plan leaves a file as it is.
func (p *plan) bodyToWrite(name string) []byte {
	for _, w := range p.writes {
		if w.Name == name {
			return w.Body
		}
	}
	return nil
}

// writeKeys also notes how the keys differ from those that were found.
func (p *plan) writeKeys(name string, set jwks.Set) {
	body := p.renderJWKS(set)
	if found := p.found[name]; found == nil || !slices.Equal(found.Body, body) {
		copied, unusable := parseKeys(found)
		p.result.MissingKeys = record.Union(p.result.MissingKeys, without(set.Keys(), copied))
		extra := append(without(copied, set.Keys()), unusable...)
		if p.findings.foreign {
			extra = foreign.DisplayIDs(extra)
		}
		p.result.ExtraKeys = record.Union(p.result.ExtraKeys, extra)
	}
	p.writeIfChanged(name, render.JWKSType, body)
}

func (p *plan) writeIfChanged(name, contentType string, body []byte) {
	o := destination.Object{Body: body, Headers: &destination.Headers{ContentType: contentType, CacheControl: p.cacheControl}}
	if differences := destination.Differences(p.found[name], o); len(differences) > 0 {
		p.writes = append(p.writes, write{File: File{Name: name, Differences: differences}, Object: o})
	}
}
