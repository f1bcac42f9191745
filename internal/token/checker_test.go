package token

import (
	"context"
	"crypto"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

type oneKey struct{ key jwks.Key }

func (k oneKey) Lookup(context.Context, string) (jwks.Key, crypto.PublicKey, error) {
	return k.key, k.key.Public(), nil
}

func (k oneKey) Trusts(key jwks.Key, _ time.Time) bool { return key == k.key }

func TestTheCacheIsBounded(t *testing.T) {
	key := harness.ECKey(t)
	checker := NewChecker()
	issuers := func(_, _ string) (Keys, error) { return oneKey{testkeys.Must(jwks.NewKey("", key.Public()))}, nil }
	for _, changes := range []fakeissuer.Object{nil, {"pad": strings.Repeat("x", maxCachedTokenSize)}, {"aud": append(make([]string, 500), fakeissuer.Audience)}, {"aud": "vault"}} {
		_, err := checker.Check(t.Context(), fakeissuer.Token(t, key, "https://a.example", changes), issuers, Expected{Audiences: []string{fakeissuer.Audience}})
		if (err != nil) != (changes["aud"] == "vault") {
			t.Fatalf("%.40v: %v", changes, err)
		}
	}
	if checker.accepted.Len() != 1 {
		t.Errorf("the cache holds %d tokens, want only the small valid one", checker.accepted.Len())
	}
	for i := range maxCachedTokens + 500 {
		checker.accepted.Add([sha256.Size]byte{byte(i), byte(i >> 8)}, signedClaims{})
	}
	if checker.accepted.Len() != maxCachedTokens {
		t.Errorf("the cache holds %d tokens", checker.accepted.Len())
	}
}

func FuzzNamesAreThoseOfKubernetes(f *testing.F) {
	for _, name := range []string{"", "a", "a-b", "-a", "a-", "a.b", "a..b", "a.-b", "A", "a:b", "a,b", "a\nb", "é", strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 254)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if IsNamespace(name) != (validation.IsDNS1123Label(name) == nil) || IsServiceAccount(name) != (validation.IsDNS1123Subdomain(name) == nil) {
			t.Errorf("%q: a namespace %t, an account %t", name, IsNamespace(name), IsServiceAccount(name))
		}
	})
}
