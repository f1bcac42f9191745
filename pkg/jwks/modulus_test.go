package jwks_test

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestAKeyFileIsReadOrNamedForWhatItIs(t *testing.T) {
	key := harness.RSAKey(t)
	public := key.Public().(*rsa.PublicKey)
	jwk := func(n []byte) string {
		return fmt.Sprintf(`{"kty": "RSA", "e": "AQAB", "n": %q}`, base64.RawURLEncoding.EncodeToString(n))
	}
	inBase64 := base64.StdEncoding.EncodeToString(key.PublicPEM)
	for file, want := range map[string]string{
		fmt.Sprintf(`{"kty": "RSA", "e": "AQAB", "n": %q}`, base64.StdEncoding.EncodeToString(public.N.Bytes())): "",

		jwk([]byte(public.N.Text(16))):                                                                  "hex digits",
		jwk([]byte(public.N.Text(16) + "0")):                                                            "hex digits",
		jwk([]byte(public.N.Text(10))):                                                                  "has text",
		jwk(x509.MarshalPKCS1PublicKey(public)):                                                         "in DER",
		jwk(new(big.Int).Mul(public.N, big.NewInt(1999)).Bytes()):                                       "small factor",
		`{"kind": "Secret", "data": {"sa.pub": "` + inBase64 + `"}}`:                                    "is a Kubernetes Secret",
		fmt.Sprintf(`{"kind": "ConfigMap", "data": {"k": %q}}`, key.PublicPEM):                          "is a Kubernetes ConfigMap",
		"machine:\n  ca:\n    crt: " + inBase64 + "\ncluster:\n  serviceAccount:\n    key: " + inBase64: "Talos configuration",
		"certs:\n  etcd:\n    crt: " + inBase64 + "\n  k8sserviceaccount:\n    key: " + inBase64:        "Talos's secrets",
		"---- BEGIN SSH2 PUBLIC KEY ----\nAAAAB3NzaC1yc2E=\n---- END SSH2 PUBLIC KEY ----\n":            "ssh-keygen -i",
	} {
		reading, err := jwks.File(harness.TempFile(t, "signingKeyJanuary2026.production.pub", []byte(file))).Read(t.Context(), jwks.Set{})
		if _, read := reading.Keys.Lookup(key.ID); read != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s gives %v, want %q", file, err, want)
		}
	}
}

// The last release published such keys, and stored them.
func TestARecordWithAnImpossibleModulusStillOpens(t *testing.T) {
	bogus := testkeys.Must(jwks.NewKey("", &rsa.PublicKey{N: new(big.Int).SetBytes([]byte(strings.Repeat("c1", 256))), E: 65537}))
	config := jwks.KeyringConfig{Sources: []jwks.Source{fixed(testkeys.Set(bogus))}}
	first := testkeys.Must(jwks.NewKeyring(config))
	second := testkeys.Must(jwks.NewKeyring(config))
	if err := first.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := second.Sync(testkeys.Must(first.Sync(nil))); err != nil {
		t.Error(err)
	}
}

func TestAFirstAnswerWithNoKeysIsNotReadyUnlessRevocationsEmptiedIt(t *testing.T) {
	for _, listed := range []jwks.Set{{}, testkeys.Set(testkeys.Key(1))} {
		keyring := testkeys.Must(jwks.NewKeyring(jwks.KeyringConfig{Sources: []jwks.Source{fixed(listed)}}))
		keyring.SetRevoked([]string{testkeys.Key(1).ID()})
		err := keyring.Refresh(t.Context())
		if keys, ready := keyring.Keys(); err != nil || keys.Len() > 0 || ready != (listed.Len() > 0) {
			t.Errorf("%d listed keys give %d, ready %t, %v", listed.Len(), keys.Len(), ready, err)
		}
	}
}

type fixed jwks.Set

func (fixed) Name() string { return "fixed" }

func (f fixed) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	return jwks.Reading{Keys: jwks.Set(f)}, nil
}
