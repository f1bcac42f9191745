// Package token parses and checks a service-account token, whatever the keys come from. Call [NewChecker], then
// [Checker.Check]. [ReadFile] and [Parse] are for a caller that only wants to look at a token.
package token

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	maxCachedTokens = 10_000
	// A pod's token is about 1 KiB. Whoever can request tokens can make them far larger.
	maxCachedTokenSize = 4 << 10
	// Each value of a list takes many times its size once it is parsed.
	maxCachedValues = 8
)

// Keys are one issuer's.
type Keys interface {
	// Lookup returns the key with an ID, or why there is none.
	Lookup(ctx context.Context, id string) (jwks.Key, crypto.PublicKey, error)
	// Trusts reports whether Lookup would return the key at once.
	Trusts(key jwks.Key, now time.Time) bool
}

// Issuers returns the keys of the issuer that a token names, or why it isn't trusted. The key ID tells apart issuers with one iss.
type Issuers func(iss issuerurl.Iss, keyID string) (Keys, error)

// Expected is what a relying party asks of a token.
type Expected struct {
	// Audiences has at least one that the token must be for.
	Audiences []string
	// MaxLifetime is the bound of [CheckLifetime]. Zero means DefaultMaxLifetime.
	MaxLifetime time.Duration
}

// Checker remembers the tokens that it has accepted, so a repeat isn't parsed, and its signature and names aren't checked.
// Its key, audience and times are checked at each use. It is safe for concurrent use.
type Checker struct {
	// accepted goes by digest, so that it holds no credential.
	accepted *lru.Cache[[sha256.Size]byte, signedClaims]
}

// signedClaims are claims, and the key that their signature held under.
type signedClaims struct {
	claims *Claims
	key    jwks.Key
}

// NewChecker returns a Checker that remembers nothing yet.
func NewChecker() *Checker {
	accepted, _ := lru.New[[sha256.Size]byte, signedClaims](maxCachedTokens) // Only a size below 1 is an error.
	return &Checker{accepted}
}

// Check returns the claims of a token that is as expected. The caller must not change them. An error is a
// [*Refusal], unless it is from issuers or their keys.
func (c *Checker) Check(ctx context.Context, token string, issuers Issuers, expected Expected) (*Claims, error) {
	id, cacheable := digestOf(token)
	var signed signedClaims
	var known bool
	if cacheable {
		signed, known = c.accepted.Get(id)
	}
	if known {
		// A key that has been withdrawn or replaced, or is due for a fetch, makes this a miss.
		keys, err := issuers(issuerurl.Iss(signed.claims.Issuer), signed.key.ID())
		known = err == nil && keys.Trusts(signed.key, time.Now())
	}
	if !known {
		var err error
		signed, err = checkSignature(ctx, token, issuers)
		if err != nil {
			return nil, err
		}
		if err := checkClaims(signed.claims); err != nil {
			return nil, err
		}
	}
	if err := checkAudience(signed.claims, expected.Audiences); err != nil {
		return nil, err
	}
	now := time.Now()
	if err := checkTimes(signed.claims, now); err != nil {
		return nil, err
	}
	if refusal := CheckLifetime(signed.claims, cmp.Or(expected.MaxLifetime, DefaultMaxLifetime), now); refusal != nil {
		return nil, refusal
	}
	if cacheable && !known && listedValues(signed.claims) <= maxCachedValues {
		c.accepted.Add(id, signed)
	}
	return signed.claims, nil
}

func listedValues(claims *Claims) int {
	count := len(claims.Audience)
	for _, values := range claims.Kubernetes.Attestations {
		count += 1 + len(values)
	}
	return count
}

func digestOf(token string) (id [sha256.Size]byte, cacheable bool) {
	var buffer [maxCachedTokenSize]byte // On the stack, where []byte(token) would be on the heap.
	if len(token) > len(buffer) {
		return id, false
	}
	return sha256.Sum256(buffer[:copy(buffer[:], token)]), true
}

func checkSignature(ctx context.Context, token string, issuers Issuers) (signedClaims, error) {
	parsed, err := Parse(token)
	algorithm, badAlgorithm := errors.AsType[*AlgorithmError](err)
	if err != nil && !badAlgorithm {
		return signedClaims{}, &Refusal{ErrMalformed, err.Error(), "a signed JWT"}
	}
	keys, err := issuers(issuerurl.Iss(parsed.Claims.Issuer), parsed.KeyID)
	switch {
	case err != nil:
		return signedClaims{}, err
	case badAlgorithm:
		return signedClaims{}, &Refusal{ErrAlgorithm, Quote(algorithm.Found), Algorithms}
	case parsed.KeyID == "":
		return signedClaims{}, &Refusal{ErrUnknownKey, `no "kid"`, "the ID of a published key"}
	}
	key, public, err := keys.Lookup(ctx, parsed.KeyID)
	switch {
	case err != nil:
		return signedClaims{}, err
	case parsed.Algorithm != key.Algorithm():
		expected := Quote(key.Algorithm()) + ", as the key " + Quote(key.ID()) + " has"
		return signedClaims{}, &Refusal{ErrAlgorithm, Quote(parsed.Algorithm), expected}
	case !parsed.SignedBy(public):
		if err := parsed.CheckLength(public); err != nil {
			return signedClaims{}, &Refusal{ErrMalformed, err.Error(), "a signed JWT"}
		}
		return signedClaims{}, &Refusal{ErrSignature, "a signature by another key, or of other content", "one by the key " + Quote(key.ID())}
	}
	// A copy, so that the cache doesn't keep the signature, and with it a usable token.
	claims := parsed.Claims
	return signedClaims{claims: &claims, key: key}, nil
}
