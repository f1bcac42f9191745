package rotation

import (
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Subject is the key that is asked about: the one with KeyID, or else every one in Keys.
type Subject struct {
	KeyID string
	Keys  jwks.Set
}

// IDs returns the key IDs that the user gave.
func (s Subject) IDs() []string {
	if s.KeyID != "" {
		return []string{s.KeyID}
	}
	return IDs(s.Keys.Keys())
}

// describe names the subject in a sentence.
func (s Subject) describe() string { return "the key " + strings.Join(s.IDs(), ", ") }

// IDs returns the ID of each key.
func IDs(keys []jwks.Key) []string {
	ids := []string{}
	for _, key := range keys {
		ids = append(ids, key.ID())
	}
	return ids
}

// among picks the subject's keys from keys, under every ID that they have there. KeyID is matched as in a revocation list.
func (s Subject) among(keys []jwks.Key) []jwks.Key {
	wanted := revocation.Refs(s.Keys.Keys())
	if s.KeyID != "" {
		wanted = revocation.Named(s.KeyID).Match(revocation.Refs(keys))
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key jwks.Key) bool {
		return !slices.ContainsFunc(wanted, func(ref publickey.Ref) bool { return ref.Fingerprint == key.Fingerprint() })
	})
}

// sameMaterial picks from keys those with key's public key, whatever their IDs.
func sameMaterial(keys []jwks.Key, key jwks.Key) []jwks.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(other jwks.Key) bool { return other.Fingerprint() != key.Fingerprint() })
}
