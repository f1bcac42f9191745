package sanitize

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"testing"
)

const token = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzb21lb25lIn0.c2lnbmF0dXJl"

func TestEscape(t *testing.T) {
	for s, want := range map[string]string{
		`it's "é" \ 鍵`:   `it's "é" \ 鍵`,
		"a\r\nb\t":       `a\r\nb\t`,
		"\x1b[2J\u009b":  `\x1b[2J\u009b`,
		"\u202eab\u2028": `\u202eab\u2028`,
		"\x9b":           "\ufffd",
	} {
		if got := Escape(s); got != want {
			t.Errorf("Escape(%q) = %q, want %q", s, got, want)
		}
	}
}

func TestRedact(t *testing.T) {
	for s, want := range map[string]string{
		"/etc/keys/sa.pub https://host/a@b":                    "/etc/keys/sa.pub https://host/a@b",
		"signingKeyJanuary2026.production.pub":                 "signingKeyJanuary2026.production.pub",
		"keyJanuary2026." + token:                              "k[redacted]",
		"Bearer " + token + " is bad":                          "Bearer [redacted] is bad",
		"a -----BEGIN X KEY-----\nAAAA\n-----END X KEY----- b": "a [redacted] b",
		"a -----BEGIN X KEY-----\nAAAA":                        "a [redacted]",
		"a LS0tLS1CRUdJTiBS+/= b":                              "a [redacted] b",
		`{"kty":"EC","d":"AAAA"}`:                              `{"kty":"EC",[redacted]`,
		`{\"kty\":\"oct\",\"k\": \"AAAA\"}`:                    `{\"kty\":\"oct\",[redacted]`,
		`"https://user:p@ss@host/x"`:                           `"https://[redacted]@host/x"`,
	} {
		if got := Redact(s); got != want {
			t.Errorf("Redact(%q) = %q, want %q", s, got, want)
		}
	}
}

func TestBase64OfATokenOrAKeyIsRedactedHoweverItIsWrapped(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	secrets := [][]byte{[]byte(token + strings.Repeat("x", 100)), x509.MarshalPKCS1PrivateKey(rsaKey)}
	add := func(der []byte, _ error) { secrets = append(secrets, der) }
	add(x509.MarshalPKCS8PrivateKey(rsaKey))
	add(x509.MarshalPKCS8PrivateKey(edKey))
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		key, _ := ecdsa.GenerateKey(curve, rand.Reader)
		add(x509.MarshalECPrivateKey(key))
		add(x509.MarshalPKCS8PrivateKey(key))
	}
	for _, secret := range secrets {
		lines := strings.Split(string(pem.EncodeToMemory(&pem.Block{Type: "X", Bytes: secret})), "\n")
		lines = lines[1 : len(lines)-2]
		for _, value := range []string{base64.StdEncoding.EncodeToString(secret), strings.Join(lines, "\n"), strings.Join(lines, "\r\n")} {
			if got := Redact(fmt.Sprintf("%s: no file %[1]q here", value)); got != `[redacted]: no file "[redacted]" here` {
				t.Errorf("%.12s gave %s", value, got)
			}
		}
	}
}

func TestRedactingAnOrdinaryPathAllocatesNothing(t *testing.T) {
	if got := testing.AllocsPerRun(10, func() { Redact("/etc/issuer-discovery/keys/cluster-12345/sa.pub") }); got != 0 {
		t.Errorf("it allocates %v times", got)
	}
}

func TestAKeyIDIsNotTakenForASecretWhoseFirstLettersItHolds(t *testing.T) {
	random := mathrand.NewChaCha8([32]byte{})
	for _, start := range []string{"ZXlK", "eyJ", "LS0t", "b3Bl", "MHcCAQ", "MIIEvQIB"} {
		for i := range 1000 {
			sum := make([]byte, 32)
			_, _ = random.Read(sum)
			id := []byte(base64.RawURLEncoding.EncodeToString(sum))
			copy(id[i%len(id):], start)
			if line := fmt.Sprintf("kids=[%s %[1]s]", id); Redact(line) != line {
				t.Fatalf("%s became %s", line, Redact(line))
			}
		}
	}
}

func TestBase64OfATokenIsRedactedWhateverItsHeader(t *testing.T) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."
	for _, first := range alphabet {
		for _, second := range alphabet {
			encoded := base64.StdEncoding.EncodeToString([]byte("eyJ" + strings.Repeat(string(first)+string(second), 20)))
			if got := Redact(encoded); got != "[redacted]" {
				t.Fatalf("%s became %s", encoded, got)
			}
		}
	}
}

func TestBase64OfATokenIsRedactedWhereverInALineItStarts(t *testing.T) {
	for offset := 0; offset < 48; offset += 3 {
		text := string(pem.EncodeToMemory(&pem.Block{Bytes: []byte(strings.Repeat(" ", offset) + token)}))
		lines := strings.Split(text, "\n")
		if got := Redact(strings.Join(lines[1:len(lines)-2], "\n")); got != strings.Repeat("ICAg", offset/3)+"[redacted]" {
			t.Errorf("after %d bytes it gives %q", offset, got)
		}
	}
}
