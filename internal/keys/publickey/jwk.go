package publickey

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json" // Case-sensitive, and refuses duplicate members.
)

// ErrNotForSigning is a JWK that may be sound, but has another use.
var ErrNotForSigning = errors.New(`is not for signatures, by its "use" or "key_ops"; remove it, or make its "use" exactly "sig"`)

// DecodeJWK returns the public half of a JWK.
func DecodeJWK(raw []byte) (key Key, wasPrivate bool, err error) {
	var header struct {
		Type       string   `json:"kty"`
		Use        string   `json:"use"`
		Operations []string `json:"key_ops"`
	}
	var jwk jose.JSONWebKey
	switch {
	case json.Unmarshal(raw, &header) != nil:
		return Key{}, false, errors.New("is not a valid JWK; export it again")
	case header.Use != "" && header.Use != "sig",
		len(header.Operations) > 0 && !slices.Contains(header.Operations, "verify") && !slices.Contains(header.Operations, "sign"):
		return Key{}, false, ErrNotForSigning
	case header.Type == "oct":
		return Key{}, false, errors.New("is a symmetric key, which must never be published; " + Supported)
	case jwk.UnmarshalJSON(raw) != nil && (header.Type != "RSA" || !decodeLongRSA(raw, &jwk)):
		return Key{}, false, errors.New("is corrupt, or of an unsupported type; " + Supported)
	}
	key, err = New(jwk.KeyID, jwk.Public().Key)
	if err != nil {
		return Key{}, false, err
	}
	if jwk.Algorithm != "" && jwk.Algorithm != key.Algorithm {
		return Key{}, false, fmt.Errorf(`has "alg" %.12q, but Kubernetes uses such a key for %s alone; correct it`, jwk.Algorithm, key.Algorithm)
	}
	return key, !jwk.IsPublic(), nil
}

// decodeLongRSA reads a public key that Kubernetes signs with but go-jose refuses for its length.
// go-jose's limit is a global, which a library must leave to its program.
func decodeLongRSA(raw []byte, jwk *jose.JSONWebKey) bool {
	var members struct {
		ID        string    `json:"kid"`
		Algorithm string    `json:"alg"`
		N         string    `json:"n"`
		E         string    `json:"e"`
		D         *struct{} `json:"d"` // A private key's is a string, and so fails to decode.
	}
	if json.Unmarshal(raw, &members) != nil {
		return false
	}
	n, nErr := base64.RawURLEncoding.DecodeString(members.N)
	e, eErr := base64.RawURLEncoding.DecodeString(members.E)
	public := &rsa.PublicKey{N: new(big.Int).SetBytes(n), E: int(new(big.Int).SetBytes(e).Int64())}
	*jwk = jose.JSONWebKey{Key: public, KeyID: members.ID, Algorithm: members.Algorithm}
	return nErr == nil && eErr == nil && len(e) <= 4 && public.N.BitLen() > jose.MaxRSAModulusBits
}
