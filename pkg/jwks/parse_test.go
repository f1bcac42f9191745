package jwks_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/client-go/util/keyutil"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// keyForm is a key as one tool saves it.
type keyForm struct {
	name, data string
	private    bool
}

func formsOf(key crypto.Signer) []keyForm {
	var forms []keyForm
	add := func(name, label string, der []byte) {
		private := strings.Contains(label, "PRIVATE")
		forms = append(forms, keyForm{name + " PEM", testkeys.Block(label, der), private}, keyForm{name + " DER", string(der), private})
	}
	pkix := testkeys.Must(x509.MarshalPKIXPublicKey(key.Public()))
	add("PKIX", "PUBLIC KEY", pkix)
	add("PKIX as OpenShift labels it", "RSA PUBLIC KEY", pkix)
	add("PKCS8", "PRIVATE KEY", testkeys.Must(x509.MarshalPKCS8PrivateKey(key)))
	add("certificate", "CERTIFICATE", certificate(key, false))
	switch key := key.(type) {
	case *rsa.PrivateKey:
		add("PKCS1 public", "RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&key.PublicKey))
		add("PKCS1 private", "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	case *ecdsa.PrivateKey:
		add("SEC1", "EC PRIVATE KEY", testkeys.Must(x509.MarshalECPrivateKey(key)))
	}
	return append(forms,
		keyForm{"JWK", jwk(key.Public(), ""), false}, keyForm{"JWKS", list(jwk(key.Public(), "")), false},
		keyForm{"private JWK", jwk(key, ""), true}, keyForm{"private JWKS", list(jwk(key, "")), true})
}

func certificate(key crypto.Signer, isCA bool) []byte {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), IsCA: isCA, BasicConstraintsValid: true}
	return testkeys.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
}

// jwk returns key as JSON, with members such as `"use":"enc",` in front.
func jwk(key crypto.PublicKey, members string) string {
	return "{" + members + string(testkeys.Must(jose.JSONWebKey{Key: key}.MarshalJSON()))[1:]
}

func list(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + "]}" }

func ecKey(curve elliptic.Curve) *ecdsa.PrivateKey {
	return testkeys.Must(ecdsa.GenerateKey(curve, rand.Reader))
}

func rsaOfSize(bits int) *rsa.PublicKey { return testkeys.MadeUpRSA(bits, 0) }

func utf16(order unicode.Endianness, s string) string {
	return testkeys.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s))
}

func wantParsed(t *testing.T, data string, want ...jwks.Key) {
	t.Helper()
	got, err := jwks.Parse([]byte(data))
	if err != nil || !got.Keys.Equal(testkeys.Set(want...)) || got.Warnings != nil {
		t.Fatalf("got %v, %q, %v; want %v from\n%s", testkeys.IDs(got.Keys), got.Warnings, err, testkeys.IDs(testkeys.Set(want...)), data)
	}
}

func TestEveryFormGivesThePublicKeyUnderKubernetesID(t *testing.T) {
	for algorithm, key := range map[string]crypto.Signer{
		"RS256": testkeys.RSA(), "ES256": testkeys.EC(1), "ES384": ecKey(elliptic.P384()), "ES512": ecKey(elliptic.P521()),
	} {
		digest := sha256.Sum256(testkeys.Must(x509.MarshalPKIXPublicKey(key.Public())))
		id := base64.RawURLEncoding.EncodeToString(digest[:])
		want := list(string(testkeys.Must(jose.JSONWebKey{Key: key.Public(), KeyID: id, Algorithm: algorithm, Use: "sig"}.MarshalJSON())))
		for _, form := range formsOf(key) {
			reading, err := jwks.Parse([]byte(form.data))
			if got := string(testkeys.Must(json.Marshal(reading.Keys))); got != want || err != nil || reading.Warnings != nil {
				t.Errorf("%s as %s: got %s, %q, %v; want %s", algorithm, form.name, got, reading.Warnings, err, want)
			}
		}
	}
}

// layouts are the ways in which a file of PEM blocks gets saved.
var layouts = map[string]func(string) string{
	"as it is":         func(s string) string { return s },
	"no final newline": strings.TrimSpace,
	"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"one line":         func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
	"trailing spaces":  func(s string) string { return strings.ReplaceAll(s, "\n", " \t\n") },
	"BOM":              func(s string) string { return "\ufeff" + s },
	"a BOM each":       func(s string) string { return strings.ReplaceAll(s, "-----BEGIN", "\ufeff-----BEGIN") },
	"PowerShell":       func(s string) string { return utf16(unicode.LittleEndian, strings.ReplaceAll(s, "\n", "\r\n")) },
	"UTF-16BE":         func(s string) string { return utf16(unicode.BigEndian, s) },
	"YAML":             func(s string) string { return "---\nsa.pub: |\n  " + strings.ReplaceAll(s, "\n", "\n  ") },
	"text around": func(s string) string {
		return strings.ReplaceAll(s, "-----BEGIN", "# rotated in May\nsubject=CN=é\n-----BEGIN") + "the end\n"
	},
	"text that starts like DER": func(s string) string { return "000 keys follow\n" + s },
	"EC PARAMETERS": func(s string) string {
		return testkeys.Block("EC PARAMETERS", []byte("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")) + s
	},
}

func TestEveryLayoutGivesTheSameKeys(t *testing.T) {
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			one := testkeys.Key(1)
			two := testkeys.Key(2)
			wantParsed(t, layout(testkeys.PEM(one, two, one)), one, two)
		})
	}
	for _, name := range []string{"BOM", "PowerShell"} {
		wantParsed(t, layouts[name]("\n"+testkeys.JWKS(keyA, keyB)+"\n"), keyA, keyB)
	}
}

func TestJWKKeepsItsIDAndNothingElse(t *testing.T) {
	key := jwk(testkeys.EC(1), `"kid":"a","key_ops":["sign"],"note":"internal",`)
	wantParsed(t, list(key, key, jwk(testkeys.EC(1).Public(), `"kid":"alias",`)), keyA, testkeys.Named("alias", 1))

	public := &testkeys.RSA().PublicKey
	padded := base64.RawURLEncoding.EncodeToString(append([]byte{0}, public.N.Bytes()...))
	wantParsed(t, `{"kty":"RSA","e":"AQAB","n":"`+padded+`"}`, testkeys.Must(jwks.NewKey("", public)))
}

func TestDoubtfulKeyIsReadWithAWarning(t *testing.T) {
	for want, data := range map[string]string{
		"block 1 (PUBLIC KEY, line 1) is an RSA key of 1024 bits": testkeys.PublicPEM(rsaOfSize(1024)),
		"key 1 is an RSA key of 4097 bits":                        jwk(rsaOfSize(4097), ""),
		"key 1 is an RSA key of 2047 bits":                        jwk(rsaOfSize(2047), ""),
		"block 1 (CERTIFICATE, line 1) is a CA certificate":       testkeys.Block("CERTIFICATE", certificate(testkeys.EC(1), true)),
	} {
		got, err := jwks.Parse([]byte(data))
		if err != nil || got.Keys.Len() != 1 || len(got.Warnings) != 1 || !strings.HasPrefix(got.Warnings[0], want) {
			t.Errorf("got %d keys, %q, %v; want %q", got.Keys.Len(), got.Warnings, err, want)
		}
	}
}

func TestUnusablePartRefusesTheFileEvenBesideGoodKeys(t *testing.T) {
	good := testkeys.PEM(keyA)
	lines := strings.SplitAfter(testkeys.PublicPEM(rsaOfSize(2048)), "\n")
	without := func(from, to int) string { return strings.Join(slices.Delete(slices.Clone(lines), from, to), "") }
	edwards := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der := testkeys.Must(x509.MarshalECPrivateKey(testkeys.EC(1)))
	dhParameters := x509.MarshalPKCS1PublicKey(&rsa.PublicKey{N: rsaOfSize(2048).N, E: 5})
	for _, c := range []struct{ name, data, want string }{
		{"no END", without(8, 9), "block 2 (PUBLIC KEY, line 5) is truncated: it has no matching END"},
		{"no BEGIN", without(0, 1), "line 5 is a key without its BEGIN"},
		{"only the tail", without(0, 3), "block 2 (PUBLIC KEY) ends on line 10 but has no BEGIN"},
		{"a line lost", without(3, 4), "block 2 (PUBLIC KEY, line 5) is truncated or corrupt"},
		{"not base64", strings.Replace(good, "M", "!", 1), "block 2 (PUBLIC KEY, line 5) is truncated or corrupt"},
		{"an empty block", testkeys.Block("PUBLIC KEY", nil), "truncated or corrupt"},
		{"four dashes", strings.ReplaceAll(good, "-----", "----"), "line 5 is a damaged BEGIN or END line"},
		{"typographic dashes", strings.ReplaceAll(good, "-----", "—–"), "line 5 is a damaged BEGIN or END line"},
		{"commented out", "# " + good, "is commented out"},
		{"escaped", strings.ReplaceAll(good, "\n", `\n`), "unescape it"},
		{"two keys in a block", testkeys.Block("EC PRIVATE KEY", slices.Concat(der, der)), "more data after its key"},
		{"encrypted PKCS8", testkeys.Block("ENCRYPTED PRIVATE KEY", der), "is encrypted; give its public half"},
		{"encrypted PEM", strings.Replace(good, "-\n", "-\nProc-Type: 4,ENCRYPTED\n\n", 1), "is encrypted; give its public half"},
		{"OpenSSH private", testkeys.Block("OPENSSH PRIVATE KEY", []byte("openssh-key-v1")), "ssh-keygen -e"},
		{"OpenSSH public", "ssh-rsa AAAAB3NzaC1yc2E user\n", "ssh-keygen -e"},
		{"base64", base64.StdEncoding.EncodeToString([]byte(good)) + "\n", "base64 -d"},
		{"a JWK", testkeys.JWKS(keyB), "in a file of their own"},
		{"NUL bytes", "\x00\x00\x00\x00", "NUL bytes"},
		{"Ed25519", testkeys.PublicPEM(edwards.Public()), "ed25519.PublicKey, not an RSA or ECDSA"},
		{"private Ed25519", testkeys.Block("PRIVATE KEY", testkeys.Must(x509.MarshalPKCS8PrivateKey(edwards))), "not an RSA or ECDSA"},
		{"P-224", testkeys.PublicPEM(ecKey(elliptic.P224()).Public()), "curve P-224"},
		{"short RSA", testkeys.PublicPEM(rsaOfSize(1023)), "RSA key of 1023 bits"},
		{"DH parameters", testkeys.Block("DH PARAMETERS", dhParameters), "is not a key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := jwks.Parse([]byte(good + c.data + good))
			wantError(t, err, c.want)
			if _, alone := jwks.Parse([]byte(c.data)); got.Keys.Len() > 0 || alone == nil && c.name != "a JWK" {
				t.Error("it gave keys")
			}
		})
	}
}

func TestFileWithoutAUsableKeyIsRefused(t *testing.T) {
	good := jwk(keyA.Public(), `"kid":"a",`)
	for data, want := range map[string]string{
		"":                                   "is empty",
		"\ufeff \r\n":                        "is empty",
		"hello\n":                            "holds no key",
		testkeys.Block("EC PARAMETERS", nil): "holds no key",
		"{}":                                 "holds no key",
		list():                               "holds no key",
		good + good:                          "not valid JSON",
		`{"keys":[],"keys":[` + good + "]}":  `one "keys" list`,
		jwk(keyB.Public(), `"keys":[],`):     `both "kty" and "keys"`,
		list(good, `{"kty":"oct","k":"c2VjcmV0"}`):       "key 2 is a symmetric key",
		list(good, jwk(keyB.Public(), `"use":"enc",`)):   "key 2 is not for signatures",
		list(good, jwk(keyB.Public(), `"alg":"RS256",`)): `key 2 has "alg" "RS256"`,
		list(good, `{"kty":"EC","crv":"P-256"}`):         "key 2 is corrupt",
		list(good, jwk(keyB.Public(), `"kid":"a",`)):     `two different keys with the ID "a"`,
	} {
		_, err := jwks.Parse([]byte(data))
		wantError(t, err, want)
	}
}

// keyutil is what kube-apiserver reads key files with, and why this package doesn't use it.
func TestKeyutilSkipsWhatParseRefuses(t *testing.T) {
	data := []byte(testkeys.PEM(keyA) + testkeys.Block("PUBLIC KEY", []byte("corrupt")))
	if keys, err := keyutil.ParsePublicKeysPEM(data); len(keys) != 1 || err != nil {
		t.Errorf("keyutil gave %d keys, %v", len(keys), err)
	}
	_, err := jwks.Parse(data)
	wantError(t, err, "block 2")
}

func TestParseLimits(t *testing.T) {
	padded := func(size int) string { return testkeys.JWKS(keyA) + strings.Repeat(" ", size-len(testkeys.JWKS(keyA))) }
	withID := func(size int) string { return list(jwk(keyA.Public(), `"kid":"`+strings.Repeat("x", size)+`",`)) }
	keys := testkeys.Range(0, 1001)
	thousand := testkeys.JWKS(keys[:1000]...)
	for _, c := range []struct{ under, over, want string }{
		{padded(1 << 20), padded(1<<20 + 1), "limit of 1 MiB"},
		{thousand, strings.Replace(thousand, "[", "["+jwk(keys[1000].Public(), "")+",", 1), "limit of 1000"},
		{withID(1024), withID(1025), "limit of 1024 bytes"},
		{list(jwk(rsaOfSize(1024), "")), list(jwk(rsaOfSize(1023), "")), "limits of 1024 and 16384"},
		{list(jwk(rsaOfSize(16384), "")), list(jwk(rsaOfSize(16385), "")), "limits of 1024 and 16384"},
	} {
		for _, parse := range []func([]byte) (jwks.Reading, error){jwks.Parse, jwks.ParseRemote} {
			if got, err := parse([]byte(c.under)); err != nil || got.Keys.Len() == 0 {
				t.Errorf("just under the %s: %v", c.want, err)
			}
			_, err := parse([]byte(c.over))
			wantError(t, err, c.want)
		}
	}
	wantParsed(t, testkeys.PEM(keys[:1000]...), keys[:1000]...)
	_, err := jwks.Parse([]byte(testkeys.PEM(keys...)))
	wantError(t, err, "limit of 1000")
}

func TestKeyTooLongForGoJOSEIsMirroredAndRemembered(t *testing.T) {
	long := testkeys.Must(jwks.NewKey("long", rsaOfSize(8192)))
	encoded := []byte(testkeys.JWKS(long))
	if json.Unmarshal(encoded, &jose.JSONWebKeySet{}) == nil {
		t.Error("go-jose now reads such a key itself")
	}
	k := newKeyring(0, newStub("one", testkeys.Must(jwks.ParseRemote(encoded)).Keys.Keys()...))
	check(t, k.Refresh(t.Context()))
	restarted := newKeyring(0, newStub("one"))
	_, err := restarted.Sync(testkeys.Must(k.Sync(nil)))
	check(t, err)
	wantKeys(t, restarted, long)
}

func TestRemoteKeyThatCannotValidateIsSkipped(t *testing.T) {
	good := jwk(keyA.Public(), `"kid":"a",`)
	encrypting := jwk(keyB.Public(), `"use":"enc",`)
	for _, bad := range []string{
		encrypting, jwk(keyB.Public(), `"key_ops":["encrypt"],`), jwk(keyB.Public(), `"alg":"ES384",`), jwk(rsaOfSize(512), ""),
		jwk(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public(), ""),
		`{"kty":"oct","k":"c2VjcmV0"}`, `{"kty":"AKP"}`, `{"kty":"RSA"}`, "null", "7",
		jwk(rsaOfSize(8192), `"alg":"PS256",`), jwk(rsaOfSize(8192), `"d":"AQAB",`), jwk(rsaOfSize(2048), `"x5c":["AQAB"],`),
	} {
		got, err := jwks.ParseRemote([]byte(list(bad, good)))
		if err != nil || !got.Keys.Equal(testkeys.Set(keyA)) || len(got.Warnings) != 1 || !strings.HasPrefix(got.Warnings[0], "skipped key 1") {
			t.Errorf("beside %s: got %v, %q, %v", bad, testkeys.IDs(got.Keys), got.Warnings, err)
		}
	}
	got, err := jwks.ParseRemote([]byte(list(slices.Repeat([]string{encrypting}, 1000)...)))
	if err != nil || got.Keys.Len() != 0 || len(got.Warnings) != 20 {
		t.Errorf("1,000 encryption keys gave %d warnings, %v", len(got.Warnings), err)
	}
}

func TestPrivateKeyReachesNoOutput(t *testing.T) {
	for key, secrets := range map[crypto.Signer][][]byte{
		testkeys.RSA(): {testkeys.RSA().D.Bytes(), testkeys.RSA().Primes[0].Bytes(), testkeys.RSA().Primes[1].Bytes()},
		testkeys.EC(1): {testkeys.Must(testkeys.EC(1).Bytes())},
	} {
		// Nine bytes of each secret, at each alignment and in each spelling.
		var traces []string
		for _, secret := range secrets {
			traces = append(traces, new(big.Int).SetBytes(secret).String()[:16])
			for _, offset := range []int{0, 1, 2, 18, 19, 20} {
				part := secret[offset : offset+9]
				traces = append(traces, string(part), hex.EncodeToString(part), strings.Trim(fmt.Sprintf("%d", part), "[]"),
					base64.StdEncoding.EncodeToString(part), base64.URLEncoding.EncodeToString(part))
			}
		}
		leaks := func(s string) bool {
			return slices.ContainsFunc(traces, func(trace string) bool { return strings.Contains(s, trace) })
		}
		_, refusal := jwks.NewKey("", key)
		for _, form := range formsOf(key) {
			if leaks(form.data) != form.private {
				t.Fatalf("the traces don't tell whether %s is private", form.name)
			}
			if !form.private {
				continue
			}
			pasted := jwks.File(form.data)
			if _, err := pasted.Read(t.Context(), jwks.Set{}); !strings.HasSuffix(form.name, "DER") && leaks(fmt.Sprint(err, pasted.Name())) {
				t.Errorf("%s in place of a file name is echoed", form.name)
			}
			inputs := []string{form.data, form.data + form.data, base64.StdEncoding.EncodeToString([]byte(form.data))}
			for i := 0; i < len(form.data); i += len(form.data) / 12 {
				inputs = append(inputs, form.data[:i], form.data[i:], form.data[:i]+"A"+form.data[i+1:], form.data[:i]+`"`+form.data[i:])
			}
			for _, input := range inputs {
				for _, parse := range []func([]byte) (jwks.Reading, error){jwks.Parse, jwks.ParseRemote} {
					reading, err := parse([]byte(input))
					output := fmt.Sprintf("%v %+[1]v %#[1]v %v %#[2]v %s %v", reading, err, testkeys.Must(json.Marshal(reading)), refusal)
					if leaks(output) {
						t.Fatalf("%s leaks in %s", form.name, output)
					}
				}
			}
		}
	}
}

func TestRandomFilesGiveAllTheirKeysOrNone(t *testing.T) {
	var blocks [][]string
	for n := range 4 {
		var forms []string
		for _, form := range formsOf(testkeys.EC(n)) {
			if strings.HasSuffix(form.name, "PEM") {
				forms = append(forms, form.data)
			}
		}
		blocks = append(blocks, forms)
	}
	var names []string
	for name := range layouts {
		names = append(names, name)
	}
	slices.Sort(names)
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for range 300 {
		var file string
		var keys []jwks.Key
		for range 1 + random.IntN(4) {
			n := random.IntN(len(blocks))
			file += blocks[n][random.IntN(len(blocks[n]))]
			keys = append(keys, testkeys.Key(n))
		}
		wantParsed(t, layouts[names[random.IntN(len(names))]](file), keys...)

		lines := strings.SplitAfter(strings.TrimSpace(file), "\n")
		lost := random.IntN(len(lines))
		damaged := strings.Join(slices.Delete(lines, lost, lost+1), "")
		if _, err := jwks.Parse([]byte(damaged)); err == nil {
			t.Fatalf("a file without its line %d was read:\n%s", lost+1, damaged)
		}
	}
}

func TestFileCutAtAnyByteIsRefusedUnlessABlockEndsThere(t *testing.T) {
	for _, file := range []string{testkeys.PEM(keyA, keyB, keyC), testkeys.JWKS(keyA, keyB), string(certificate(testkeys.EC(1), false))} {
		for cut := range len(file) {
			_, err := jwks.Parse([]byte(file[:cut]))
			if clean := strings.HasSuffix(strings.TrimSpace(file[:cut]), "END PUBLIC KEY-----"); clean != (err == nil) {
				t.Fatalf("%q gave %v", file[:cut], err)
			}
		}
	}
}

func fuzzParser(f *testing.F, parse func([]byte) (jwks.Reading, error), check func(*testing.T, []byte, jwks.Set)) {
	for _, form := range slices.Concat(formsOf(testkeys.EC(1)), formsOf(testkeys.RSA())) {
		f.Add([]byte(form.data))
	}
	for _, layout := range layouts {
		f.Add([]byte(layout(testkeys.PEM(keyA, keyB))))
	}
	unsafe := regexp.MustCompile(`[\x00-\x1f\x7f]`)
	f.Fuzz(func(t *testing.T, data []byte) {
		reading, err := parse(data)
		if message := fmt.Sprint(err, reading.Warnings); unsafe.MatchString(message) {
			t.Errorf("the message %q has a control character", message)
		}
		if err != nil {
			return
		}
		check(t, data, reading.Keys)
		encoded := testkeys.Must(reading.Keys.MarshalJSON())
		again, err := jwks.ParseRemote(encoded)
		if err != nil || !again.Keys.Equal(reading.Keys) || bytes.Contains(encoded, []byte(`,"d":`)) {
			t.Errorf("%s is private, or doesn't read back: %v", encoded, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	fuzzParser(f, jwks.Parse, func(t *testing.T, data []byte, keys jwks.Set) {
		if keys.Len() == 0 {
			t.Errorf("%q was read, and gave no key", data)
		}
	})
}

func FuzzParseRemote(f *testing.F) {
	fuzzParser(f, jwks.ParseRemote, func(t *testing.T, data []byte, keys jwks.Set) {
		hasLeak := len(testkeys.Must(jwks.ParseRemote(data)).Leaked) > 0
		if strict, err := jwks.Parse(data); err == nil && !hasLeak && !strict.Keys.Equal(keys) {
			t.Errorf("%q gives other keys as a file", data)
		}
	})
}
