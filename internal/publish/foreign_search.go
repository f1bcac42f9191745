package publish

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// mirrorGracePeriod is how long a mirror may need to sample the one apiserver that lists a new key.
const mirrorGracePeriod = 2 * time.Minute

// search looks for foreign keys in one pass over a copy. It gathers the [foreign.Evidence], and remembers the outcome.
type search struct {
	*pass
	// url is what the copy is to stand for.
	url issuerurl.Address
	// issuer is nil for the copy of one that is removed.
	issuer *fleet.Issuer
	found  map[string]*destination.Object
	// mayChangeHands is set if what was found doesn't pass for the issuer's copy.
	mayChangeHands bool
	// noteKeys has the revocation lists apply to keys, and returns the fingerprints of all that are revoked.
	noteKeys func([]publickey.Ref) []string
}

// findings are what a search adds to a plan.
type findings struct {
	// planted has, by a file's name, the fingerprints to take out of it although they aren't revoked.
	planted map[string]sets.Set[string]
	// uncarried has the fingerprints of remembered keys that aren't carried along for a silent source.
	uncarried sets.Set[string]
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
	hasHad := everListed(s.fleet, s.issuer, s.saved())
	sighted := s.findUnlistedKeys(hasHad)
	if s.mode != compareOnly && len(sighted) > 0 {
		s.foundForeignKey = true
		s.revoking = true
		// Another publisher that shares the store has noted what it wrote.
		if s.syncRecord(ctx) == nil {
			sighted = s.findUnlistedKeys(hasHad)
		}
	}
	e := foreign.Evidence{Remembered: s.foreign.Keys(s.saved(), s.destination), HasHad: hasHad}
	_, unconfirmed := e.Open()
	if len(unconfirmed) > 0 || slices.ContainsFunc(sighted, e.IsNews) {
		e.AnsweredFor, f.hasRefreshed = s.refreshSources(ctx)
	}
	e.Sighted = slices.DeleteFunc(sighted, func(key record.ForeignKey) bool { return hasHad(key.Fingerprint) })
	f.keys = foreign.RevocableNames(slices.Concat(e.Remembered, e.Sighted), s.copyState.keysIn(s.found))
	e.Revoked = s.noteKeys(f.keys)
	keys := e.Judge()

	f.foreign = len(e.Sighted) > 0
	f.planted = s.toRemove(e, keys)
	f.uncarried = s.uncarried(keys)
	warnings := s.revokedKeysThatAreBack(e)
	// These leave no new key to revoke, and still count as one, since someone can write to the copy.
	intrusions := s.redirections()
	for _, key := range keys {
		isSame := func(other record.ForeignKey) bool { return other.Fingerprint == key.Fingerprint }
		wasConfirmed := slices.ContainsFunc(e.Remembered, func(old record.ForeignKey) bool { return isSame(old) && !old.Unconfirmed })
		switch {
		case key.Unconfirmed:
			warnings = append(warnings, foreign.Describe(s.destination, key))
		case !wasConfirmed:
			f.confirmed = append(f.confirmed, key)
		case f.isPlanted(key.Fingerprint):
			intrusions = append(intrusions, fmt.Sprintf("the foreign key %s is still in the copy, or has been put back", key.Fingerprint))
		case slices.ContainsFunc(e.Sighted, isSame):
			warnings = append(warnings, fmt.Sprintf("the foreign key %s stays in a former file until it is revoked", key.Fingerprint))
		}
	}
	if s.mode == withdrawOnly {
		// The next pass repeats them, and has them printed.
		warnings = nil
		intrusions = nil
	}
	f.warnings = s.foreign.Remember(s.destination, keys, slices.Concat(warnings, intrusions))
	count := len(f.warnings) - len(record.Without(f.warnings, intrusions))
	for _, key := range f.confirmed {
		count += max(key.Unnamed, 1)
	}
	s.foreign.AddToCount(count)
	s.saveForeign(ctx, keys)
	return f
}

// refreshSources reads them after the copy, since another publisher may have been ahead of this one. A source that has
// just failed isn't waited for again.
func (s search) refreshSources(ctx context.Context) (answeredFor time.Time, hasRefreshed bool) {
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
	switch {
	case !s.sourcesAnswer(s.issuer.Config(), s.issuer.Keyring().Status()):
		return time.Time{}, true
	case s.isWatching && slices.ContainsFunc(s.issuer.Config().Sources, isMirror):
		return now.Add(-mirrorGracePeriod), true
	}
	return now, true
}

// isMirror reports whether a source samples a cluster's apiservers, or is an object in a cache. Reading either again
// may give the older keys again.
func isMirror(source config.Source) bool {
	return source.APIServer != nil || source.Prebuilt != nil || source.InlineName != ""
}

// toRemove spares a key that may be a silent source's, and a file that may be someone else's by now. Either loses a key once
// a list names it.
func (s search) toRemove(e foreign.Evidence, judged []record.ForeignKey) map[string]sets.Set[string] {
	byFile := map[string][]publickey.Ref{}
	for _, key := range e.Sighted {
		byFile[key.File] = append(byFile[key.File], publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint})
	}
	isRuledOut := func(key publickey.Ref) bool {
		isConfirmed := func(other record.ForeignKey) bool { return other.Fingerprint == key.Fingerprint && !other.Unconfirmed }
		return !e.AnsweredFor.IsZero() || slices.ContainsFunc(judged, isConfirmed)
	}
	planted := map[string]sets.Set[string]{}
	for name, keys := range byFile {
		planted[name] = sets.New[string]()
		for _, key := range s.fleet.Listed(s.issuer, keys) {
			planted[name].Insert(key.Fingerprint)
		}
		if s.mode == withdrawOnly {
			continue
		}
		if s.mayBeAnothers(name) && !s.holdsOwnKey(e.HasHad, name) {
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

// uncarried spares a key that may be foreign only for as long as the copy holds it, so that none is ever put back.
func (s search) uncarried(judged []record.ForeignKey) sets.Set[string] {
	if len(judged) == 0 {
		return nil
	}
	held := sets.New[string]()
	for _, file := range s.found {
		keys, _ := parseKeys(file)
		for _, key := range keys {
			held.Insert(key.Fingerprint())
		}
	}
	fingerprints := sets.New[string]()
	for _, key := range judged {
		if !key.Unconfirmed || !held.Has(key.Fingerprint) {
			fingerprints.Insert(key.Fingerprint)
		}
	}
	return fingerprints
}

// mayBeAnothers reports whether a file is a nested copy's, or one that the issuer has moved away from.
func (s search) mayBeAnothers(name string) bool {
	saved := s.saved()
	presentName, _ := jwksName(saved.Issuer, saved.JWKSURI)
	isDestination := s.issuer != nil && s.issuerAt(s.destination) == s.issuer
	if isDestination && (name == standardJWKSName || name == presentName) {
		return false
	}
	_, hasHeldJWKS := saved.Files[name]
	return hasHeldJWKS || isNested(name)
}

// saveForeign stores the keys before the repair hides them, unless the state is slow to answer.
func (s search) saveForeign(ctx context.Context, keys []record.ForeignKey) {
	saved := s.saved()
	if slices.Equal(saved.Foreign, keys) {
		return
	}
	saved.Foreign = keys
	s.saveAhead(ctx, saved, s.foundForeignKey)
}

// everListed returns the test of whether a source of a copy's issuer has ever listed a key. issuer may be nil.
func everListed(issuers *fleet.Fleet, issuer *fleet.Issuer, saved record.Copy) func(fingerprint string) bool {
	remembered := sync.OnceValue(func() []publickey.Ref { return issuers.KeysBehind(saved) })
	return func(fingerprint string) bool {
		isSame := func(key publickey.Ref) bool { return key.Fingerprint == fingerprint }
		return issuer != nil && issuer.HasHad(fingerprint) || slices.ContainsFunc(remembered(), isSame)
	}
}

// openForeignKeys reads nothing from the copy, so a destination that is down hides no problem and keeps none open.
// issuer is nil if the copy's is removed.
func (r *reconciler) openForeignKeys(d destination.Address, issuer *fleet.Issuer) (confirmed, pending []record.ForeignKey) {
	saved, _ := r.fleet.Copies().Get(recordName(d))
	keys := r.foreign.Keys(saved, d)
	if len(keys) == 0 {
		return nil, nil
	}
	e := foreign.Evidence{Remembered: keys, HasHad: everListed(r.fleet, issuer, saved)}
	if issuer != nil {
		e.Revoked = issuer.Revoked()
	}
	if saved.Issuer != "" {
		rest := slices.DeleteFunc(slices.Clone(keys), e.IsRevoked)
		e.Revoked = record.Union(e.Revoked, r.fleet.RevokedIn(saved, foreign.RevocableNames(rest, nil)))
	}
	return e.Open()
}
