package integration

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// secretScanner finds any twelve bytes of a private key, in the encodings that a leak could have.
type secretScanner []string

func newSecretScanner(secrets ...[]byte) secretScanner {
	var s secretScanner
	for _, secret := range secrets {
		s = append(s, new(big.Int).SetBytes(secret).String()[:24], strings.Trim(fmt.Sprintf("%d", secret[:12]), "[]"))
		for i := range len(secret) - 11 {
			part := secret[i : i+12]
			once := base64.StdEncoding.EncodeToString(part)
			s = append(s, string(part), hex.EncodeToString(part), base64.RawURLEncoding.EncodeToString(part),
				once, base64.StdEncoding.EncodeToString([]byte(once[:15])))
		}
	}
	return s
}

func (s secretScanner) finds(text string) bool {
	return slices.ContainsFunc(s, func(needle string) bool { return strings.Contains(text, needle) })
}

func (s secretScanner) expectNone(t *testing.T, where, text string) {
	t.Helper()
	if s.finds(text) {
		t.Errorf("%s holds private key material", where)
	}
}

// privateForms returns each way that a private key is written, by name.
func privateForms(t *testing.T, key *harness.Key) map[string][]byte {
	t.Helper()
	traditional, _ := pem.Decode(key.PrivatePEM)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key.Signer)
	if err != nil {
		t.Fatal(err)
	}
	jwk, err := json.Marshal(jose.JSONWebKey{Key: key.Signer})
	if err != nil {
		t.Fatal(err)
	}
	utf16 := []byte{0xff, 0xfe}
	for _, b := range key.PrivatePEM {
		utf16 = append(utf16, b, 0)
	}
	return map[string][]byte{
		"traditional PEM": key.PrivatePEM,
		"traditional DER": traditional.Bytes,
		"PKCS8 PEM":       pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}),
		"PKCS8 DER":       pkcs8,
		"labelled public": pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: pkcs8}),
		"both halves":     slices.Concat(key.PublicPEM, key.PrivatePEM),
		"UTF-16":          utf16,
		"JWK":             jwk,
		"JWKS":            fmt.Appendf(nil, `{"keys":[%s]}`, jwk),
	}
}

func privateTestKeys(t *testing.T) (map[string]*harness.Key, secretScanner) {
	t.Helper()
	rsaKey := harness.RSAKey(t)
	ecKey := harness.ECKey(t)
	rsaPrivate := rsaKey.Signer.(*rsa.PrivateKey)
	scalar, err := ecKey.Signer.(*ecdsa.PrivateKey).Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return map[string]*harness.Key{"RSA": rsaKey, "EC": ecKey},
		newSecretScanner(rsaPrivate.D.Bytes(), rsaPrivate.Primes[0].Bytes(), rsaPrivate.Primes[1].Bytes(), scalar)
}

func TestAPrivateKeyFileIsServedWithoutItsPrivateHalf(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	flags := append(openServeFlags(t, ca, "kubernetes.default.svc"), "--service-account-issuer="+harness.Issuer, "-v=9")
	keys, scanner := privateTestKeys(t)
	for kind, key := range keys {
		for form, content := range privateForms(t, key) {
			t.Run(kind+" "+form, func(t *testing.T) {
				t.Parallel()
				if !scanner.finds(string(content)) && form != "UTF-16" {
					t.Fatal("the scanner misses the key in its own file")
				}
				file := harness.TempFile(t, "sa.key", content)
				stateDir := t.TempDir()
				server := harness.Serve(t, slices.Concat(flags, []string{"--service-account-key-file=" + file, "--state-dir=" + stateDir})...)
				client := ca.Client(server.Address)
				harness.WaitForKeys(t, client, defaultIssuerJWKS, key)

				// A file that is cut short brings out the errors of a running server.
				harness.ReplaceFile(t, file, content[:len(content)-40])
				server.WaitForLog(t, "source failed")

				for _, url := range []string{defaultIssuerConfiguration, defaultIssuerJWKS} {
					scanner.expectNone(t, url, fmt.Sprint(harness.Get(t, client, url)))
				}
				for _, path := range []string{"/status", "/metrics", "/readyz?verbose"} {
					scanner.expectNone(t, path, fmt.Sprint(server.Admin(t, path)))
				}
				scanner.expectNone(t, "the output", server.Stdout()+server.Log())
				harness.Eventually(t, "the state to name the key", func() error {
					records, _ := filepath.Glob(filepath.Join(stateDir, "*"))
					for _, path := range records {
						record, _ := os.ReadFile(path)
						scanner.expectNone(t, "the state", string(record))
						if bytes.Contains(record, []byte(key.ID)) {
							return nil
						}
					}
					return fmt.Errorf("none of %q does", records)
				})
			})
		}
	}
}

func TestARefusedPrivateKeyIsNotQuoted(t *testing.T) {
	t.Parallel()
	keys, scanner := privateTestKeys(t)
	_, edKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	scanner = append(scanner, newSecretScanner(edKey.Seed())...)
	refused := map[string][]byte{
		"a symmetric JWK": fmt.Appendf(nil, `{"kty":"oct","k":%q}`, base64.RawURLEncoding.EncodeToString(edKey.Seed())),
		"OpenSSH":         pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), edKey...)}),
	}
	edForms := privateForms(t, &harness.Key{Signer: edKey, PrivatePEM: refused["OpenSSH"]})
	refused["Ed25519 PEM"] = edForms["PKCS8 PEM"]
	refused["Ed25519 JWK"] = edForms["JWK"]
	for kind, key := range keys {
		forms := privateForms(t, key)
		refused[kind+" in base64"] = []byte(base64.StdEncoding.EncodeToString(key.PrivatePEM))
		refused[kind+" on one line"] = bytes.ReplaceAll(key.PrivatePEM, []byte("\n"), []byte(`\n`))
		refused[kind+" marked encrypted"] = bytes.ReplaceAll(forms["PKCS8 PEM"], []byte("PRIVATE KEY"), []byte("ENCRYPTED PRIVATE KEY"))
		for _, form := range []string{"traditional PEM", "PKCS8 DER", "JWK"} {
			refused[kind+" "+form+" cut short"] = forms[form][:len(forms[form])-10]
		}
	}

	expectQuietRefusal := func(t *testing.T, content []byte, value string) {
		if !scanner.finds(string(content)) {
			t.Fatal("the scanner misses the key in the input")
		}
		result := harness.Run(t, "serve", "--insecure-http", "--authorization-mode=AlwaysAllow",
			"--listen-address=127.0.0.1:0", "--admin-address=127.0.0.1:0",
			"--service-account-issuer="+harness.Issuer, "--service-account-key-file="+value)
		if result.Code != 2 || !strings.Contains(result.Stderr, "--service-account-key-file") {
			t.Errorf("got exit %d, want 2 and an error about the key file", result.Code)
		}
		scanner.expectNone(t, "the output", result.Stdout+result.Stderr)
	}
	for name, content := range refused {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectQuietRefusal(t, content, harness.TempFile(t, "sa.key", content))
		})
	}
	for kind, key := range keys {
		forms := map[string][]byte{"PEM": key.PrivatePEM, "JWK": privateForms(t, key)["JWK"], "base64": refused[kind+" in base64"]}
		for form, content := range forms {
			t.Run(kind+" "+form+" pasted in place of a file name", func(t *testing.T) {
				t.Parallel()
				expectQuietRefusal(t, content, string(content))
			})
		}
	}
}
