package publish

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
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
	// informed is set if the keyring's keys are all that the copy should hold.
	informed bool
	// outdated is set if they are only remembered, of an object that another may have replaced since, or if more may
	// have been revoked.
	outdated bool
	// These three are as in fleet.Issuer.
	adopted, isNew, hadOtherOwner bool
	cacheControl                  string
	// stored is set if the JWKS's former names outlast the process.
	stored bool
}

// write is a file that differs from what it should hold.
type write struct {
	File
	object
}

// plan is what would make a copy current, as far as that can be done.
type plan struct {
	wanted
	// memory is what to remember for the next plan.
	memory
	found map[string]*object

	// writes has the JWKS first, so that the discovery document never points at keys that aren't there.
	writes []write
	result Result
	// err says why the writes leave the copy short of current.
	err error
}

// newPlan does no I/O. found has each file that namesToRead gives, or nil for one that is missing.
func newPlan(w wanted, m memory, found map[string]*object) *plan {
	p := &plan{wanted: w, memory: m, found: found}
	if w.layout.jwksName == "" || w.outdated {
		p.err = errNoKeys
	} else if !p.owned {
		p.err = p.takeOver()
	}
	if p.err == nil {
		p.err = p.makeCurrent()
	}
	if p.err != nil {
		for _, name := range slices.Sorted(maps.Keys(found)) {
			p.removeRevoked(name)
		}
	}
	return p
}

// namesToRead returns the names under which the copy has, or once had, a JWKS.
func namesToRead(w wanted, m memory, configuration *object) []string {
	former, _ := parseMetadata(configuration).jwksName()
	return slices.DeleteFunc(record.Union(m.jwksNames, []string{former, standardJWKSName}), func(name string) bool {
		return name == "" || overlap(name, w.layout.jwksName)
	})
}

// takeOver is the first look at a copy.
func (p *plan) takeOver() error {
	former := parseMetadata(p.found[configurationName])
	if former.Issuer != "" && !slices.Contains(p.issuer.URLs, former.Issuer) {
		foreign := fmt.Sprintf("%s holds the documents of %.200q, not of %q", p.issuer.PublishTo, former.Issuer, p.issuer.URLs[0])
		switch {
		case p.adopted:
			// A wrong kubeconfig context must not replace production's keys with a test cluster's.
			return fmt.Errorf("%s; check the kubeconfig's context, or give --service-account-issuer to replace them", foreign)
		case !p.informed:
			// Its keys can't be carried into this issuer's set, nor be dropped, unless they are an earlier object's.
			if p.issuer.Object != nil {
				p.removeForeign()
			}
			return fmt.Errorf("%s; they are replaced only once every source has answered", foreign)
		}
		p.warn("%s", foreign)
	}
	for _, other := range p.issuer.URLs[1:] {
		p.warn("%q is not published, because the destination stands for the first issuer, %q", other, p.issuer.URLs[0])
	}
	if found := p.found[p.layout.jwksName]; found != nil && found.headers != nil && found.headers.dropped {
		p.warn("the store has dropped the Cache-Control that the copy was written with; have whatever serves the copy send it")
	}
	if p.jwksName, _ = former.jwksName(); !p.isNew {
		for _, name := range slices.Compact([]string{p.layout.jwksName, p.jwksName}) {
			keys, _ := parseKeys(p.found[name])
			p.carried = slices.Concat(p.carried, keys)
		}
	}
	p.owned = true
	return nil
}

func (p *plan) warn(format string, values ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, values...))
}

func (p *plan) makeCurrent() error {
	var keys []jwks.Key
	if p.informed {
		// A source's first answer may empty a copy, which is how a revocation travels, but makes no empty one.
		if keys = p.confirm(p.keyring); !p.keyring.Ready && p.found[p.layout.jwksName] == nil {
			return errNoKeys
		} else if !p.keyring.Ready {
			p.warn("no source lists a key, so the copy is empty and no token verifies; unless every key was revoked, check the sources")
		}
	} else {
		keys = p.carry(p.keyring, p.revoked)
		p.result.KeptKeys = without(keys, published(p.keyring))
		// An empty set is published only as the outcome of an answer or a revocation.
		if len(keys) == 0 && len(p.removed) == 0 {
			p.removeForeign()
			return errNoKeys
		}
	}
	set, err := jwks.NewSet(keys...)
	if err != nil {
		return fmt.Errorf("%s %w", p.issuer.PublishTo, err)
	}
	p.noteName(p.layout.jwksName)
	p.writeKeys(p.layout.jwksName, set)
	// Running relying parties may still read a JWKS that the discovery document doesn't name. The standard one is
	// this issuer's, as with serve, and gets its keys once they are certain. Any other may be someone else's by
	// now, so it only loses revoked keys. None is created.
	for _, name := range slices.Sorted(maps.Keys(p.found)) {
		switch {
		case name == p.layout.jwksName:
		case name == standardJWKSName && p.informed && p.found[name] != nil:
			p.writeKeys(name, set)
		default:
			p.removeRevoked(name)
		}
	}
	p.writeIfChanged(configurationName, render.ConfigurationType, p.layout.Configuration(p.layout.Issuers[0], set))
	return nil
}

// removeForeign empties a JWKS that may hold another tenant's keys, as serve would answer 503.
func (p *plan) removeForeign() {
	for _, name := range record.Union([]string{p.layout.jwksName, standardJWKSName}) {
		if keys, _ := parseKeys(p.found[name]); p.hadOtherOwner && len(keys) > 0 {
			p.writeKeys(name, jwks.Set{})
			delete(p.found, name)
		}
	}
}

// noteName records where the JWKS is now, and warns if it has moved.
func (p *plan) noteName(name string) {
	if p.jwksName != "" && p.jwksName != name {
		fate := "gets no new keys, but loses revoked ones"
		if p.jwksName == standardJWKSName {
			fate = "is kept current as well"
		} else if p.jwksNames = record.Union(p.jwksNames, []string{p.jwksName}); !p.stored {
			fate += " only until this process ends, since there is no --state-dir or --state-namespace"
		}
		p.warn("the JWKS moves from %.200q to %q, and the former file %s; relying parties may go on reading it, so set the jwks_uri to it, or restart them and delete it", p.jwksName, name, fate)
	}
	p.jwksName = name
}

// removeRevoked takes revoked keys out of a JWKS.
func (p *plan) removeRevoked(name string) {
	if len(p.revoked) == 0 || name == configurationName {
		return
	}
	copied, _ := parseKeys(p.found[name])
	keys := slices.DeleteFunc(slices.Clone(copied), func(key jwks.Key) bool { return slices.Contains(p.revoked, key.Fingerprint()) })
	if set, err := jwks.NewSet(firstOfEachID(slices.Clone(keys))...); err != nil {
		p.err = errors.Join(p.err, fmt.Errorf("%s %w", name, err))
	} else if len(keys) < len(copied) {
		p.writeKeys(name, set)
	}
}

// writeKeys also notes how the keys differ from those that were found.
func (p *plan) writeKeys(name string, set jwks.Set) {
	body := render.JWKS(set)
	if found := p.found[name]; found == nil || !slices.Equal(found.body, body) {
		copied, unusable := parseKeys(found)
		p.result.MissingKeys = record.Union(p.result.MissingKeys, without(set.Keys(), copied))
		p.result.ExtraKeys = record.Union(p.result.ExtraKeys, without(copied, set.Keys()), unusable)
	}
	p.writeIfChanged(name, render.JWKSType, body)
}

func (p *plan) writeIfChanged(name, contentType string, body []byte) {
	o := object{body: body, headers: &headers{contentType: contentType, cacheControl: p.cacheControl}}
	if found := differences(p.found[name], o); len(found) > 0 {
		p.writes = append(p.writes, write{File{Name: name, Differences: found}, o})
	}
}
