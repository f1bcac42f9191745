package input

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	mathrand "math/rand/v2"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const lookalike = "eyJhbGciOiJSUzI1NiJ9.production.pub"

func TestASecretIsFoundHoweverItWasPasted(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	keys := [][]byte{x509.MarshalPKCS1PrivateKey(rsaKey), append([]byte("openssh-key-v1\x00"), edKey...)}
	add := func(der []byte, _ error) { keys = append(keys, der) }
	add(x509.MarshalECPrivateKey(ecKey))
	add(x509.MarshalPKCS8PrivateKey(rsaKey))
	add(x509.MarshalPKCS8PrivateKey(ecKey))
	add(x509.MarshalPKCS8PrivateKey(edKey))

	secrets := []string{token, "eyJhbGciOiJkaXIifQ..aXY.Y2lwaGVy.dGFn", `{"kty":"oct","k":"AAAA"}`, `{\"kty\":\"EC\",\"d\":\"AA`}
	for _, der := range keys {
		block := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
		body := strings.TrimSpace(strings.Split(block, "-----")[2])
		secrets = append(secrets, block, block[:80], strings.ReplaceAll(block, "\n", " "))
		for _, value := range []string{body, body[:64], strings.ReplaceAll(body, "\n", `\n`)} {
			expectSecret(t, value)
		}
	}
	for _, secret := range secrets {
		expectSecret(t, secret)
		expectSecret(t, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	expectSecret(t, "s3://user:100%@bucket")

	public, _ := x509.MarshalPKIXPublicKey(ecKey.Public())
	if !IsSecret(base64.StdEncoding.EncodeToString(public)) {
		t.Error("a public key passes for a key ID")
	}
}

func expectSecret(t *testing.T, secret string) {
	t.Helper()
	for _, prefix := range []string{"", "/", "a/", "ab-", "out/", "Bearer "} {
		if !IsSecret(prefix+secret) || !IsSecret(prefix+secret+"/blue") {
			t.Errorf("%.40q is missed after %q", secret, prefix)
		}
	}
}

func TestWhatOnlyResemblesASecretIsNone(t *testing.T) {
	for _, value := range []string{lookalike, "LS0tLS1CRUdJT", "b3BlbnNzaC1r", `a"d":b`, "/srv/MEDCAQ" + strings.Repeat("/clusters", 8)} {
		if sanitize.Redact(value) == value {
			t.Errorf("%q doesn't resemble a secret", value)
		}
		if IsSecret(value) {
			t.Errorf("%q is taken for a secret", value)
		}
	}
}

func TestOrdinaryNamesAndKeyIDsAreNoSecrets(t *testing.T) {
	values := []string{"", ".", "a", "ops@example.com", "s3://bucket/a@b", "a.b.c.d.e", "-----BEGIN"}
	random := mathrand.NewChaCha8([32]byte{})
	for range 10_000 {
		sum := make([]byte, 32)
		_, _ = random.Read(sum)
		values = append(values, base64.RawURLEncoding.EncodeToString(sum))
	}
	for _, value := range values {
		if IsSecret(value) {
			t.Errorf("%q is taken for a secret", value)
		}
	}
}
