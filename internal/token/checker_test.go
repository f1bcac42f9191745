package token

import (
	"context"
	"crypto"
	"crypto/sha256"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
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
	issuers := func(issuerurl.Iss, string) (Keys, error) {
		return oneKey{testkeys.Must(jwks.NewKey("", key.Public()))}, nil
	}
	for _, changes := range []fakeissuer.Object{
		nil,
		{"pad": strings.Repeat("x", maxCachedTokenSize)},
		{"aud": append(make([]string, 500), fakeissuer.Audience)},
		{"aud": "vault"},
	} {
		token := fakeissuer.Token(t, key, "https://a.example", changes)
		_, err := checker.Check(t.Context(), token, issuers, Expected{Audiences: []string{fakeissuer.Audience}})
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

func TestANamespaceIsADNSLabelAndAnAccountADNSSubdomain(t *testing.T) {
	for name, want := range map[string]struct{ namespace, account bool }{
		"a-b":                    {true, true},
		"a.b":                    {false, true},
		strings.Repeat("a", 64):  {false, true},
		strings.Repeat("a", 254): {false, false},
		"a:b":                    {false, false},
		"a,b":                    {false, false},
		"a\n":                    {false, false},
	} {
		if IsNamespace(name) != want.namespace || IsServiceAccount(name) != want.account {
			t.Errorf("%q: a namespace %t, an account %t", name, IsNamespace(name), IsServiceAccount(name))
		}
	}
}

func TestATokenWithoutItsAccountsUIDIsRefusedEveryTime(t *testing.T) {
	key := harness.ECKey(t)
	issuers := func(issuerurl.Iss, string) (Keys, error) {
		return oneKey{testkeys.Must(jwks.NewKey("", key.Public()))}, nil
	}
	private := fakeissuer.Object{"namespace": "shop", "serviceaccount": fakeissuer.Object{"name": "checkout"}}
	token := fakeissuer.Token(t, key, "https://a.example", fakeissuer.Object{"kubernetes.io": private})
	checker := NewChecker()
	for range 2 {
		_, err := checker.Check(t.Context(), token, issuers, Expected{Audiences: []string{fakeissuer.Audience}})
		if refusal, ok := errors.AsType[*Refusal](err); !ok || !errors.Is(refusal.Reason, ErrClaims) {
			t.Errorf("got %v, want %v", err, ErrClaims)
		}
	}
}
