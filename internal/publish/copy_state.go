package publish

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// copyState is what one plan leaves for the next. It decides which keys belong in a copy.
//
// Once every source has answered this process, they are the keyring's and no others: it keeps a failed
// source's last good keys itself. Until then, any key that the copy had may be a silent source's, even if
// stored state says otherwise, since that may be older than the copy. So those keys are carried along.
// They are read once, and a key that is slipped into the copy later is not among them.
type copyState struct {
	// answeredSources has the sources' names as of the last time that all had answered. It outlasts an edit of
	// the configuration, which starts a new keyring with the old one's last good keys.
	answeredSources []string
	// carried is what the copy held at the first look, or when all sources had last answered.
	carried []jwks.Key
	// removed has the fingerprints of carried keys that were revoked. Only a source can bring them back.
	removed sets.Set[string]

	// owned is set once the copy is known to be this issuer's. Whatever changes it after that is drift.
	owned bool
	// jwksName is where the JWKS was last known to be.
	jwksName string
	// rendered is the last JWKS that a plan has made.
	rendered rendering
}

// isInformed reports whether the keyring's keys are all that the copy should hold.
func (s *copyState) isInformed(keyring jwks.Status) bool {
	silent := func(source jwks.SourceStatus) bool {
		hasAnsweredBefore := source.Known && slices.Contains(s.answeredSources, source.Name)
		return source.LastSuccess.IsZero() && !hasAnsweredBefore
	}
	// A new keyring leaves out both keys of a conflict, and the copy may have the right one.
	isContinued := s.answeredSources != nil && keyring.Ready
	mayLackKeys := len(keyring.Conflicts) > 0 && !isContinued
	return !slices.ContainsFunc(keyring.Sources, silent) && !mayLackKeys
}

// confirm returns the keys of a keyring that is informed.
func (s *copyState) confirm(keyring jwks.Status) []jwks.Key {
	s.answeredSources = sourceNames(keyring)
	s.carried = published(keyring)
	s.removed = nil
	return s.carried
}

// carry returns the keyring's keys and the carried ones, without those revoked or leaked. Where two have one ID,
// a source's word counts for more than the copy's.
func (s *copyState) carry(keyring jwks.Status, revoked []string) (keys []jwks.Key) {
	for _, source := range keyring.Sources {
		revoked = slices.Concat(revoked, source.Reading.Leaked)
	}
	known := published(keyring)
	s.removed = s.removed.Clone()
	for i, key := range slices.Concat(known, s.carried) {
		switch {
		case slices.Contains(revoked, key.Fingerprint()):
			s.removed.Insert(key.Fingerprint())
		case i < len(known) || !s.removed.Has(key.Fingerprint()):
			keys = append(keys, key)
		}
	}
	return firstOfEachID(keys)
}

func firstOfEachID(keys []jwks.Key) []jwks.Key {
	slices.SortStableFunc(keys, func(a, b jwks.Key) int { return strings.Compare(a.ID(), b.ID()) })
	return slices.CompactFunc(keys, func(a, b jwks.Key) bool { return a.ID() == b.ID() })
}

func published(keyring jwks.Status) (keys []jwks.Key) {
	for _, k := range keyring.Keys {
		if k.State != jwks.Revoked {
			keys = append(keys, k.Key)
		}
	}
	return keys
}

// keysIn returns the keys that a copy's files hold, and those that are carried along.
func (s *copyState) keysIn(found map[string]*destination.Object) []jwks.Key {
	all := slices.Clone(s.carried)
	for _, file := range found {
		all = append(all, s.rendered.keysOf(file)...)
	}
	return all
}

// without returns the IDs of the keys that aren't among others.
func without(keys, others []jwks.Key) (ids []string) {
	for _, key := range keys {
		if !slices.Contains(others, key) {
			ids = append(ids, key.ID())
		}
	}
	return ids
}
