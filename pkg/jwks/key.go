package jwks

import (
	"crypto"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Key is a public key and its ID. It is immutable, and keys can be compared with ==.
type Key struct {
	key publickey.Key
}

// NewKey returns the Key for an *rsa.PublicKey or an *ecdsa.PublicKey.
// With an empty id, the ID is the key's fingerprint.
func NewKey(id string, public crypto.PublicKey) (Key, error) {
	key, err := publickey.New(id, public)
	return Key{key}, err
}

// ID returns the "kid" that tokens name the key by.
func (k Key) ID() string { return k.key.ID }

// Fingerprint identifies the key material, whatever its ID. It is the ID that Kubernetes derives:
// the unpadded base64url SHA-256 of the PKIX encoding, which is not the RFC 7638 thumbprint.
func (k Key) Fingerprint() string { return k.key.Fingerprint }

// Algorithm returns RS256, ES256, ES384 or ES512.
func (k Key) Algorithm() string { return k.key.Algorithm }

// Public returns a new *rsa.PublicKey or *ecdsa.PublicKey, or nil for the zero Key.
func (k Key) Public() crypto.PublicKey { return k.key.Public() }
