package doctor

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// keySet is a JWKS as it is served. jwks.ParseRemote would forgive much of what is looked for here.
type keySet struct {
	// usable are the keys that a token can name.
	usable []jwks.Key
	// listed are all keys that can be read, usable or not.
	listed []listedKey
	// total counts the entries, whatever they hold.
	total int
	// positions has the first entry with each ID, counting from 1.
	positions map[string]int
	// idOf has an ID under which each key is listed.
	idOf map[material]string

	// hasUnreadable is set if an entry is malformed JSON, which lenient parsers may read all the same.
	hasUnreadable bool
	// These are faults that only some relying parties mind.
	hasShortRSA    bool
	hasKeyOps      bool
	hasUnknownType bool
}

// listedKey is the key of the entry at a position.
type listedKey struct {
	position int
	key      jwks.Key
}

// lookup returns the first usable key with the ID.
func (s *keySet) lookup(id string) (jwks.Key, bool) {
	return s.find(func(key jwks.Key) bool { return key.ID() == id })
}

// find returns the first usable key that matches.
func (s *keySet) find(matches func(jwks.Key) bool) (jwks.Key, bool) {
	if i := slices.IndexFunc(s.usable, matches); i >= 0 {
		return s.usable[i], true
	}
	return jwks.Key{}, false
}

func (s *keySet) algorithms() []string {
	var algorithms []string
	for _, key := range s.usable {
		algorithms = append(algorithms, key.Algorithm())
	}
	slices.Sort(algorithms)
	return slices.Compact(algorithms)
}

// positionOf returns the position of the entry with the ID, or else of the first whose key matches, or else 0.
func (s *keySet) positionOf(id string, matches func(jwks.Key) bool) int {
	if position := s.positions[id]; position > 0 {
		return position
	}
	for _, listed := range s.listed {
		if matches(listed.key) {
			return listed.position
		}
	}
	return 0
}
