package jwks_test

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// withNegativeSerial changes the serial number 1, which follows the version, to -127.
func withNegativeSerial(t *testing.T, der []byte) []byte {
	t.Helper()
	changed := bytes.Replace(der, []byte{2, 1, 2, 2, 1, 1}, []byte{2, 1, 2, 2, 1, 0x81}, 1)
	if _, err := x509.ParseCertificate(changed); !strings.Contains(fmt.Sprint(err), "negative serial") {
		t.Fatalf("crypto/x509 says %v", err)
	}
	return changed
}

// certifiedJWK is keyA with a chain, and the thumbprint of a certificate.
func certifiedJWK(thumbprinted []byte, chain ...[]byte) string {
	var encoded []string
	for _, der := range chain {
		encoded = append(encoded, `"`+base64.StdEncoding.EncodeToString(der)+`"`)
	}
	thumbprint := sha1.Sum(thumbprinted)
	members := fmt.Sprintf(`"kid":"a","x5c":[%s],"x5t":%q,`, strings.Join(encoded, ","), base64.RawURLEncoding.EncodeToString(thumbprint[:]))
	return jwk(keyA.Public(), members)
}

func TestAKeyIsUsedWhateverTheFormOfItsCertificate(t *testing.T) {
	sound := certificate(testkeys.EC(1), false)
	negative := withNegativeSerial(t, sound)
	undated := bytes.Replace(sound, []byte("00010101000000Z"), []byte("00019999000000Z"), 1)
	for name, entry := range map[string]string{
		"a negative serial number":       certifiedJWK(negative, negative),
		"the same, further up the chain": certifiedJWK(sound, sound, withNegativeSerial(t, certificate(testkeys.EC(2), true))),
		"a date that doesn't exist":      certifiedJWK(undated, undated),
	} {
		for _, parse := range []func([]byte) (jwks.Reading, error){jwks.Parse, jwks.ParseRemote} {
			got, err := parse([]byte(list(entry)))
			if err != nil || !got.Keys.Equal(testkeys.Set(keyA)) || !strings.Contains(fmt.Sprint(got.Warnings), `a certificate in "x5c"`) {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
	got, err := jwks.Parse([]byte(testkeys.Block("CERTIFICATE", withNegativeSerial(t, certificate(testkeys.EC(1), true)))))
	if err != nil || !got.Keys.Equal(testkeys.Set(testkeys.Key(1))) || !strings.Contains(fmt.Sprint(got.Warnings), "is a CA certificate") {
		t.Errorf("as a key file: got %+v, %v", got, err)
	}
}

func TestTheMemberAtFaultIsBlamed(t *testing.T) {
	own := certificate(testkeys.EC(1), false)
	other := certificate(testkeys.EC(2), false)
	negative := withNegativeSerial(t, other)
	for entry, member := range map[string]string{
		certifiedJWK(other, other):       `"x5c"`,
		certifiedJWK(negative, negative): `"x5c"`,
		certifiedJWK(own, own[:100]):     `"x5c"`,
		certifiedJWK(other, own):         `"x5t"`,
	} {
		_, err := jwks.Parse([]byte(entry))
		wantError(t, err, "has an "+member)
	}
}

func TestAnExplicitCurveIsNamedWithACommandThatWorks(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		harness.Unavailable(t, "openssl is not installed")
	}
	openssl := func(input []byte, args string) []byte {
		command := exec.CommandContext(t.Context(), "openssl", strings.Fields(args)...)
		command.Stdin = bytes.NewReader(input)
		return testkeys.Must(command.Output())
	}
	const fix = "ec -param_enc named_curve -pubout"
	private := openssl(nil, "ecparam -name prime256v1 -genkey -param_enc explicit")
	for _, form := range []struct {
		data  []byte
		flags string
	}{
		{private, ""},
		{openssl(private, "pkcs8 -topk8 -nocrypt"), ""},
		{openssl(private, "ec -pubout"), " -pubin"},
	} {
		_, err := jwks.Parse(form.data)
		wantError(t, err, "spells out its curve's parameters", "openssl ec -in FILE -param_enc named_curve -pubout")
		if _, err := jwks.Parse(openssl(form.data, fix+form.flags)); err != nil {
			t.Errorf("after the fix: %v", err)
		}
	}
}
