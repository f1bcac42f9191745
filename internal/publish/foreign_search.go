package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/sanitize"
)

const (
	// mirrorPatience is how long a mirror may need to sample the one apiserver that lists a new key.
	mirrorPatience = 2 * time.Minute
	// What is remembered of text that a stranger has chosen.
	maxForeignID, maxForeignFile = 64, 1024
)

// search looks for foreign keys in one pass over a copy. It gathers the [evidence], and remembers the outcome.
type search struct {
	*copier
	// url is what the copy is to stand for.
	url string
	// issuer is nil for the copy of one that is removed.
	issuer *fleet.Issuer
	found  map[string]*object
	// mayChangeHands is set if what was found doesn't pass for the issuer's copy.
	mayChangeHands bool
	// noteKeys has the revocation lists apply to keys, and returns the fingerprints of all that are revoked.
	noteKeys func([]publickey.Ref) []string
}

// findings are what a search adds to a plan.
type findings struct {
	// planted has, by a file's name, the fingerprints to take out of it although they aren't revoked.
	planted map[string]sets.Set[string]
	// foreign is set if the copy holds such keys, even where they are left alone.
	foreign bool
	// keys are all of the copy's, with the remembered foreign ones, by the names that may revoke them.
	keys []publickey.Ref
	// hasRefreshed is set if the sources have been read since the copy was.
	hasRefreshed bool
	warnings     []string
	// confirmed are the keys that have turned out to be foreign in this pass.
	confirmed []record.ForeignKey
}

func (f findings) result() Result {
	return Result{Warnings: slices.Clone(f.warnings), confirmedForeign: f.confirmed}
}

func (f findings) isPlanted(fingerprint string) bool {
	for _, planted := range f.planted {
		if planted.Has(fingerprint) {
			return true
		}
	}
	return false
}

func (s search) run(ctx context.Context) (f findings) {
	hasHad := s.hasHad(s.fleet, s.issuer, s.saved())
	sighted := s.sight(hasHad)
	if s.mode != compareOnly && len(sighted) > 0 {
		s.hurried = true
		s.revoking = true
		// Another publisher that shares the store has noted what it wrote.
		if s.syncRecord(ctx) == nil {
			sighted = s.sight(hasHad)
		}
	}
	e := evidence{remembered: s.foreignKeys(s.fleet, s.destination), hasHad: hasHad}
	_, unconfirmed := e.open()
	if len(unconfirmed) > 0 || slices.ContainsFunc(sighted, e.isNews) {
		e.answeredFor, f.hasRefreshed = s.askSources(ctx)
	}
	e.sighted = slices.DeleteFunc(sighted, func(key record.ForeignKey) bool { return hasHad(key.Fingerprint) })
	f.keys = revocableNames(slices.Concat(e.remembered, e.sighted), s.memory.keysIn(s.found))
	e.revoked = s.noteKeys(f.keys)
	keys := e.judge()

	f.foreign = len(e.sighted) > 0
	f.planted = s.toRemove(e, keys)
	warnings := s.redirections()
	for _, key := range keys {
		isSame := func(other record.ForeignKey) bool { return other.Fingerprint == key.Fingerprint }
		wasConfirmed := slices.ContainsFunc(e.remembered, func(old record.ForeignKey) bool { return isSame(old) && !old.Unconfirmed })
		switch {
		case key.Unconfirmed:
			warnings = append(warnings, describeForeign(s.destination, key))
		case !wasConfirmed:
			f.confirmed = append(f.confirmed, key)
		case slices.ContainsFunc(e.sighted, isSame):
			warnings = append(warnings, fmt.Sprintf("the foreign key %s is in the copy again, or still", key.Fingerprint))
		}
	}
	if s.mode == withdrawOnly {
		warnings = nil // The next pass repeats them, and has them printed.
	}
	f.warnings = s.foreign.remember(s.destination, keys, warnings, f.confirmed)
	s.saveForeign(ctx, keys)
	return f
}

// watchedFiles returns the files in which no key but the issuer's belongs. There are none at the first look at a copy.
func (s search) watchedFiles() []string {
	saved := s.saved()
	isSameIssuer := s.url == saved.Issuer && (s.issuer == nil || isSameID(saved.ID, s.issuer.Config().ID))
	if len(saved.MadeCurrent) == 0 || s.Replace || !isSameIssuer {
		return nil
	}
	if s.mayChangeHands && !s.holdsOwnKey(s.hasHad(s.fleet, s.issuer, saved), slices.Collect(maps.Keys(s.found))...) {
		return nil
	}
	w := s.wantOfStray()
	names := []string{standardJWKSName, w.readLabel(s.found[configurationName]).advertised}
	for _, key := range saved.Foreign {
		// A nested copy has keys of its own, which mattered only while relying parties were sent there.
		if !isNested(key.File) {
			names = append(names, key.File)
		}
	}
	return record.Union(names, saved.MadeCurrent)
}

func (s search) holdsOwnKey(hasHad func(string) bool, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		keys, _ := parseKeys(s.found[name])
		return slices.ContainsFunc(revocation.Refs(keys), func(key publickey.Ref) bool { return hasHad(key.Fingerprint) })
	})
}

// sight returns the keys that the issuer hasn't had, in the files that aren't as they were written.
func (s search) sight(hasHad func(string) bool) (sighted []record.ForeignKey) {
	saved := s.saved()
	for _, name := range s.watchedFiles() {
		file := s.found[name]
		if file == nil || saved.Wrote(name, file.body) {
			continue
		}
		keys, isOpaque := scanKeys(file)
		keys = slices.DeleteFunc(keys, func(key publickey.Ref) bool { return hasHad(key.Fingerprint) })
		sighting := record.ForeignKey{FoundAt: time.Now().UTC().Truncate(time.Second), Unconfirmed: true}
		if len(name) <= maxForeignFile {
			sighting.File = name
		}
		// Revoking such an ID would take one of the issuer's keys along, or has been done before the key was found.
		taken := sets.New[string]()
		for _, key := range slices.Concat(s.fleet.KeysBehind(saved), s.fleet.Listed(s.issuer, keys)) {
			taken.Insert(key.ID, key.Fingerprint)
		}
		for _, key := range keys {
			next := sighting
			next.Fingerprint = key.Fingerprint
			next.ID = displayID(key.ID)
			next.ByFingerprint = next.ID != key.ID || taken.Has(key.ID)
			sighted = append(sighted, next)
		}
		if isOpaque {
			sighting.Fingerprint = fingerprintOf(append([]byte(file.version), file.body...))
			sighting.Unnamed = 1
			sighted = append(sighted, sighting)
		}
	}
	return sighted
}

// displayID returns a short word in ASCII that is no secret, and that has no meaning in a revocation list.
func displayID(id string) string {
	plain := func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("-_.:/+=@", r) {
			return r
		}
		return '?'
	}
	return strings.Map(plain, fmt.Sprintf("%.*s", maxForeignID, sanitize.Redact(id)))
}

// displayIDs is for the keys by which a copy differs, if a stranger has chosen some of them.
func displayIDs(ids []string) (shown []string) {
	for _, id := range ids[:min(len(ids), maxForeignKeys)] {
		shown = append(shown, displayID(id))
	}
	return shown
}

// askSources reads them after the copy, since another publisher may have been ahead of this one. A source that has
// just failed isn't waited for again.
func (s search) askSources(ctx context.Context) (answeredFor time.Time, hasRefreshed bool) {
	now := time.Now()
	switch {
	case s.mode == withdrawOnly || s.fleet.AwaitsStores():
		return time.Time{}, false
	case s.issuer == nil:
		return now, false
	case hasFailed(s.issuer.Keyring().Status()):
		return time.Time{}, false
	}
	_ = s.issuer.Keyring().Refresh(ctx) // The status has any failure.
	w := wanted{issuer: s.issuer.Config(), keyring: s.issuer.Keyring().Status(), informed: true, heardSince: s.heardSince()}
	switch {
	case !w.sourcesAnswer():
		return time.Time{}, true
	case s.isWatching && slices.ContainsFunc(w.issuer.Sources, isMirror):
		return now.Add(-mirrorPatience), true
	}
	return now, true
}

// isMirror reports whether a source samples a cluster's apiservers, or is an object in a cache. Reading either again
// may give the older keys again.
func isMirror(source config.Source) bool {
	return source.APIServer != nil || source.Live != nil || source.Given != ""
}

// toRemove spares a key that may be a silent source's, and a file that may be someone else's by now. Either loses a key once
// a list names it.
func (s search) toRemove(e evidence, judged []record.ForeignKey) map[string]sets.Set[string] {
	byFile := map[string][]publickey.Ref{}
	for _, key := range e.sighted {
		byFile[key.File] = append(byFile[key.File], publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint})
	}
	isRuledOut := func(key publickey.Ref) bool {
		isConfirmed := func(other record.ForeignKey) bool { return other.Fingerprint == key.Fingerprint && !other.Unconfirmed }
		return !e.answeredFor.IsZero() || slices.ContainsFunc(judged, isConfirmed)
	}
	planted := map[string]sets.Set[string]{}
	for name, keys := range byFile {
		planted[name] = sets.New[string]()
		for _, key := range s.fleet.Listed(s.issuer, keys) {
			planted[name].Insert(key.Fingerprint)
		}
		if s.mode == withdrawOnly || s.mayBeAnothers(name) && !s.holdsOwnKey(e.hasHad, name) {
			continue
		}
		for _, key := range keys {
			if isRuledOut(key) {
				planted[name].Insert(key.Fingerprint)
			}
		}
	}
	return planted
}

// mayBeAnothers reports whether a file is a nested copy's, or one that the issuer has moved away from.
func (s search) mayBeAnothers(name string) bool {
	saved := s.saved()
	presentName, _ := jwksName(saved.Issuer, saved.JWKSURI)
	isDestination := s.issuer != nil && s.running.of(s.fleet)[s.destination] == s.issuer
	if isDestination && (name == standardJWKSName || name == presentName) {
		return false
	}
	_, hasHeldJWKS := saved.Files[name]
	return hasHeldJWKS || isNested(name)
}

// redirections warns of a jwks_uri whose keys the pass hasn't seen. They aren't fetched, since a stranger has chosen the address.
func (s search) redirections() (warnings []string) {
	if s.destination.scheme == schemeConfigMap || len(s.watchedFiles()) == 0 {
		return nil
	}
	isWhole := scanObjects(s.found[configurationName], func(m members) {
		for _, uri := range m["jwks_uri"] {
			if len(warnings) > 0 {
				return
			}
			name, _ := jwksName(s.url, uri)
			if _, isOwn := s.saved().Files[name]; !isOwn && s.found[name] == nil {
				warnings = append(warnings, fmt.Sprintf("the jwks_uri was changed to %.200q, so relying parties may have fetched "+
					"keys that publish can't see; find out who can write to %s", sanitize.Redact(uri), s.destination))
			}
		}
	})
	if !isWhole {
		warnings = append(warnings, fmt.Sprintf("the discovery document was replaced by one that publish can't read, "+
			"and may have sent relying parties to other keys; find out who can write to %s", s.destination))
	}
	return warnings
}

// saveForeign stores the keys before the repair hides them, as far as the state answers in a hurry.
func (s search) saveForeign(ctx context.Context, keys []record.ForeignKey) {
	saved := s.saved()
	if slices.Equal(saved.Foreign, keys) {
		return
	}
	saved.Foreign = keys
	s.saveAhead(ctx, saved, s.hurried)
}

// hasHad returns the test of whether a source of a copy's issuer has ever listed a key. issuer may be nil.
func (*Publisher) hasHad(issuers *fleet.Fleet, issuer *fleet.Issuer, saved record.Copy) func(fingerprint string) bool {
	remembered := sync.OnceValue(func() []publickey.Ref { return issuers.KeysBehind(saved) })
	return func(fingerprint string) bool {
		isSame := func(key publickey.Ref) bool { return key.Fingerprint == fingerprint }
		return issuer != nil && issuer.HasHad(fingerprint) || slices.ContainsFunc(remembered(), isSame)
	}
}
