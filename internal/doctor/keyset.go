package doctor

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// keySet is a JWKS as it is served. jwks.ParseRemote would forgive much of what is looked for here.
type keySet struct {
	// usable are the keys that a token can name.
	usable []jwks.Key
	// listed are all that can be read, usable or not.
	listed []listedKey
	// unreadable is set if an entry is malformed JSON, which lenient parsers may read all the same.
	unreadable bool
	total      int
	// positions has that of each ID, usable or not. named has the material of those keys.
	positions map[string]int
	named     map[[4]string]string
	// What only some parties refuse.
	shortRSA, keyOps, unknownType bool
}

// listedKey is the key of the entry at a position.
type listedKey struct {
	position int
	key      jwks.Key
}

func (s *keySet) lookup(id string) (jwks.Key, bool) {
	if i := slices.IndexFunc(s.usable, func(key jwks.Key) bool { return key.ID() == id }); i >= 0 {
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

// positionOf returns that of the entry with the ID, or else of the first whose key matches, or 0.
func (s *keySet) positionOf(id string, matches func(jwks.Key) bool) int {
	if n := slices.IndexFunc(s.listed, func(l listedKey) bool { return matches(l.key) }); n >= 0 && s.positions[id] == 0 {
		return s.listed[n].position
	}
	return s.positions[id]
}
