// Package publickey checks and encodes one public key. It is what jwks.Key and a stored ledger have in common.
//
// Make a [Key] with [New] or [DecodeJWK].
package publickey

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-jose/go-jose/v4"
)

const (
	minRSABits = 1024
	maxRSABits = 16384
	// The longest ID that Kubernetes accepts from an external signer.
	maxKeyIDLength = 1024

	// MaxPerSet is how many keys a source may list, and an issuer may publish.
	MaxPerSet = 1000

	// Supported ends a message about a key of another kind.
	Supported = "use an RSA key of 2048 bits or more, or a P-256, P-384 or P-521 key"
)

// Ref names a key without holding it.
type Ref struct {
	ID string
	// Fingerprint is the unpadded base64url SHA-256 of the PKIX key.
	Fingerprint string
}

// Compare orders by ID, then by fingerprint.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.ID, other.ID), cmp.Compare(r.Fingerprint, other.Fingerprint))
}

// Key is a public key that Kubernetes can sign with. Keys can be compared with ==.
type Key struct {
	Ref
	Algorithm string
	der       string
}

// New is jwks.NewKey.
func New(id string, public crypto.PublicKey) (Key, error) {
	if len(id) > maxKeyIDLength || !utf8.ValidString(id) {
		return Key{}, fmt.Errorf("has a key ID that isn't text within the limit of %d bytes", maxKeyIDLength)
	}
	algorithm, err := algorithmOf(public)
	if err != nil {
		return Key{}, err
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return Key{}, fmt.Errorf("is not a valid key: %w", err)
	}
	sum := sha256.Sum256(der)
	fingerprint := base64.RawURLEncoding.EncodeToString(sum[:])
	if id == "" || id == fingerprint {
		id = fingerprint
	}
	return Key{Ref: Ref{ID: id, Fingerprint: fingerprint}, Algorithm: string(algorithm), der: string(der)}, nil
}

func algorithmOf(public crypto.PublicKey) (jose.SignatureAlgorithm, error) {
	switch key := public.(type) {
	case *rsa.PublicKey:
		if err := checkRSA(key); err != nil {
			return "", err
		}
		return jose.RS256, nil
	case *ecdsa.PublicKey:
		if key == nil || key.Curve == nil || key.X == nil || key.Y == nil { //nolint:staticcheck // Encoding panics on a missing coordinate.
			return "", errors.New("is a corrupt EC key; export it again")
		}
		switch key.Curve {
		case elliptic.P256():
			return jose.ES256, nil
		case elliptic.P384():
			return jose.ES384, nil
		case elliptic.P521():
			return jose.ES512, nil
		}
		return "", fmt.Errorf("is on the curve %s, which Kubernetes doesn't sign with; %s", key.Params().Name, Supported)
	}
	return "", fmt.Errorf("is of type %T, not an RSA or ECDSA public key; %s", public, Supported)
}

func checkRSA(key *rsa.PublicKey) error {
	corrupt := errors.New("is a corrupt RSA key; export it again")
	if key == nil || key.N == nil {
		return corrupt
	}
	bits := key.N.BitLen()
	withinLimits := bits >= minRSABits && bits <= maxRSABits
	evenModulus := key.N.Bit(0) == 0
	badExponent := key.E < 3 || key.E%2 == 0 || key.E>>31 != 0
	switch {
	case evenModulus && withinLimits:
		return CheckModulus(key.N) // It refuses an even one, and names the likely mistake.
	case evenModulus || badExponent || key.N.Sign() <= 0:
		return corrupt
	case !withinLimits:
		return fmt.Errorf("is an RSA key of %d bits, outside the limits of %d and %d; %s", bits, minRSABits, maxRSABits, Supported)
	}
	return nil
}

// Public returns a new *rsa.PublicKey or *ecdsa.PublicKey, or nil for the zero Key.
func (k Key) Public() crypto.PublicKey {
	public, err := x509.ParsePKIXPublicKey([]byte(k.der))
	if err != nil {
		return nil
	}
	return public
}

// JWK returns the key as kube-apiserver publishes it.
func (k Key) JWK() jose.JSONWebKey {
	return jose.JSONWebKey{Key: k.Public(), KeyID: k.ID, Algorithm: k.Algorithm, Use: "sig"}
}
