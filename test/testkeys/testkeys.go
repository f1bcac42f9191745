// Package testkeys makes keys and key files for unit tests.
package testkeys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	mathrand "math/rand"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Must returns value, and panics on an error that only a broken test can cause.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// RSA returns a 2048-bit key, the same one throughout a test binary because making one is slow.
var RSA = sync.OnceValue(func() *rsa.PrivateKey { return Must(rsa.GenerateKey(rand.Reader, 2048)) })

// EC returns the nth P-256 key. It is derived from n, so seeded tests and golden files can rely on it.
func EC(n int) *ecdsa.PrivateKey {
	scalar := sha256.Sum256(fmt.Appendf(nil, "test key %d", n))
	return Must(ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:]))
}

// MadeUpRSA returns the nth public key of a size. It only looks like one, which spares generating it.
func MadeUpRSA(bits, n int) *rsa.PublicKey {
	random := mathrand.New(mathrand.NewSource(int64(n)))
	for {
		modulus := new(big.Int).Rand(random, new(big.Int).Lsh(big.NewInt(1), uint(bits)))
		modulus.SetBit(modulus.SetBit(modulus, 0, 1), bits-1, 1)
		if new(big.Int).GCD(nil, nil, smallFactors, modulus).BitLen() == 1 {
			return &rsa.PublicKey{N: modulus, E: 65537}
		}
	}
}

var smallFactors = new(big.Int).MulRange(2, 2000)

// Key returns the public half of EC(n) under its fingerprint.
func Key(n int) jwks.Key { return Named("", n) }

// Named returns the public half of EC(n) under id.
func Named(id string, n int) jwks.Key { return Must(jwks.NewKey(id, EC(n).Public())) }

// Range returns Key(from) up to, but without, Key(to).
func Range(from, to int) []jwks.Key {
	var keys []jwks.Key
	for n := from; n < to; n++ {
		keys = append(keys, Key(n))
	}
	return keys
}

// Set returns the set of keys.
func Set(keys ...jwks.Key) jwks.Set { return Must(jwks.NewSet(keys...)) }

// JWKS returns keys as a JWKS.
func JWKS(keys ...jwks.Key) string { return string(Must(Set(keys...).MarshalJSON())) }

// Block returns one PEM block.
func Block(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// PublicPEM returns a public key as a PKIX block.
func PublicPEM(public crypto.PublicKey) string {
	return Block("PUBLIC KEY", Must(x509.MarshalPKIXPublicKey(public)))
}

// PEM returns a key file with keys in the given order.
func PEM(keys ...jwks.Key) (file string) {
	for _, key := range keys {
		file += PublicPEM(key.Public())
	}
	return file
}

// IDs returns the IDs of a set, for comparing and printing.
func IDs(set jwks.Set) []string {
	var ids []string
	for _, key := range set.Keys() {
		ids = append(ids, key.ID())
	}
	return ids
}
