package rotation

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Subject is the key that is asked about: the one with KeyID, or else every one in Keys.
type Subject struct {
	KeyID string
	Keys  jwks.Set
}

// IDs returns the subject's own.
func (s Subject) IDs() []string {
	if s.KeyID != "" {
		return []string{s.KeyID}
	}
	return IDs(s.Keys.Keys())
}

// IDs returns those of the keys.
func IDs(keys []jwks.Key) []string {
	ids := []string{}
	for _, key := range keys {
		ids = append(ids, key.ID())
	}
	return ids
}

// in returns the subject's keys among others, under every ID that they have there. KeyID is read as in a revocation list.
func (s Subject) in(keys []jwks.Key) []jwks.Key {
	wanted := revocation.Refs(s.Keys.Keys())
	if s.KeyID != "" {
		wanted = revocation.Named(s.KeyID).Match(revocation.Refs(keys))
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key jwks.Key) bool {
		return !slices.ContainsFunc(wanted, func(ref publickey.Ref) bool { return ref.Fingerprint == key.Fingerprint() })
	})
}

func sameMaterial(keys []jwks.Key, key jwks.Key) []jwks.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(other jwks.Key) bool { return other.Fingerprint() != key.Fingerprint() })
}
