package jwks_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"math/big"
	"slices"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestFingerprintIsTheSHA256OfThePKIXEncoding(t *testing.T) {
	// From: openssl pkey -pubin -outform DER | openssl dgst -sha256 -binary | basenc --base64url
	const want = "1o02bjFjoiTNbZVkiZygPmI8-qyOA5coikC0g1Jc5Y8"
	if key := testkeys.Key(1); key.ID() != want || keyA.Fingerprint() != want || key != testkeys.Named(want, 1) {
		t.Errorf("the ID is %s and the fingerprint %s, want %s", key.ID(), keyA.Fingerprint(), want)
	}
}

func TestNewKeyRefusesWhatIsNoValidPublicKey(t *testing.T) {
	n := rsaOfSize(2048).N
	for name, public := range map[string]crypto.PublicKey{
		"nil":                nil,
		"private":            testkeys.EC(1),
		"symmetric":          []byte("secret"),
		"nil RSA":            (*rsa.PublicKey)(nil),
		"zero RSA":           &rsa.PublicKey{},
		"exponent 1":         &rsa.PublicKey{N: n, E: 1},
		"even exponent":      &rsa.PublicKey{N: n, E: 4},
		"even modulus":       &rsa.PublicKey{N: new(big.Int).Lsh(n, 1), E: 3},
		"nil EC":             (*ecdsa.PublicKey)(nil),
		"zero EC":            &ecdsa.PublicKey{},
		"EC without a point": &ecdsa.PublicKey{Curve: elliptic.P256()},
	} {
		if _, err := jwks.NewKey("", public); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	_, err := jwks.NewKey("\xff", keyA.Public())
	wantError(t, err, "key ID")
}

func TestSetIsSortedAndCannotBeChanged(t *testing.T) {
	keys := []jwks.Key{keyC, keyA, keyC}
	set := testkeys.Set(keys...)
	keys[0] = keyB
	set.Keys()[0] = keyB
	if got := set.Keys(); !slices.Equal(got, []jwks.Key{keyA, keyC}) {
		t.Errorf("the set is %v", testkeys.IDs(set))
	}
	if got, ok := set.Lookup("c"); !ok || got != keyC {
		t.Error("c isn't found")
	}
	if _, ok := set.Lookup("b"); ok {
		t.Error("b is found")
	}
	if got := testkeys.JWKS(); got != `{"keys":[]}` {
		t.Errorf("the empty set is %s", got)
	}
	_, err := jwks.NewSet(keyA, jwks.Key{})
	wantError(t, err, "zero Key")
}
