package jwks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

const (
	maxKeys = publickey.MaxPerSet
	// AWS and Microsoft Entra read no more keys than this.
	advisedKeys = 100
)

var errTooManyKeys = fmt.Errorf("has more keys than the limit of %d; remove those that no longer sign", maxKeys)

// Set is an immutable set of keys with distinct IDs. The zero value is empty.
type Set struct {
	keys []Key // Sorted by ID, so that replicas agree on bytes.
}

// NewSet returns the set of keys. A key given twice counts once. Two different keys with one ID
// are an error, and so are more than 1,000 keys.
func NewSet(keys ...Key) (Set, error) {
	keys = slices.Compact(slices.SortedFunc(slices.Values(keys), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.ID(), b.ID()), cmp.Compare(a.Fingerprint(), b.Fingerprint()))
	}))
	if len(keys) > maxKeys {
		return Set{}, errTooManyKeys
	}
	for i, key := range keys {
		if key == (Key{}) {
			return Set{}, errors.New("holds a zero Key; make keys with NewKey")
		}
		if i > 0 && keys[i-1].ID() == key.ID() {
			return Set{}, fmt.Errorf("has two different keys with the ID %q; give each key its own ID", key.ID())
		}
	}
	return Set{keys: keys}, nil
}

// Len returns the number of keys.
func (s Set) Len() int { return len(s.keys) }

// Keys returns a copy of the keys, sorted by ID.
func (s Set) Keys() []Key { return slices.Clone(s.keys) }

// Lookup returns the key with the given ID.
func (s Set) Lookup(id string) (Key, bool) {
	i, found := slices.BinarySearchFunc(s.keys, id, func(key Key, id string) int { return cmp.Compare(key.ID(), id) })
	if !found {
		return Key{}, false
	}
	return s.keys[i], true
}

// Equal reports whether both sets hold the same keys under the same IDs.
func (s Set) Equal(other Set) bool { return slices.Equal(s.keys, other.keys) }

// MarshalJSON encodes the set as a JWKS, the way kube-apiserver does.
func (s Set) MarshalJSON() ([]byte, error) {
	document := jose.JSONWebKeySet{Keys: make([]jose.JSONWebKey, len(s.keys))}
	for i, key := range s.keys {
		document.Keys[i] = key.key.JWK()
	}
	return json.Marshal(document)
}

func (s Set) contains(key Key) bool {
	found, ok := s.Lookup(key.ID())
	return ok && found == key
}

func (s Set) containsAll(other Set) bool {
	return !slices.ContainsFunc(other.keys, func(key Key) bool { return !s.contains(key) })
}

// setOf takes keys that are sorted by ID, with no ID twice.
func setOf(keys []publickey.Key) Set {
	var s Set
	for _, key := range keys {
		s.keys = append(s.keys, Key{key})
	}
	return s
}

func (s Set) publicKeys() []publickey.Key {
	keys := make([]publickey.Key, len(s.keys))
	for i, key := range s.keys {
		keys[i] = key.key
	}
	return keys
}
