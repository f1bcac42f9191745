package input_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestEveryCertificateOfABundleIsReadOrNamed(t *testing.T) {
	first := harness.NewCA(t)
	second := harness.NewCA(t)
	a := string(first.PEM)
	b := string(second.PEM)
	both := first.Pool()
	both.AppendCertsFromPEM(second.PEM)
	// The serial number's first byte follows the version.
	block, _ := pem.Decode(first.PEM)
	block.Bytes[bytes.Index(block.Bytes, []byte("\xa0\x03\x02\x01\x02\x02"))+7] = 0x80
	negativeSerial := string(pem.EncodeToMemory(block))
	for bundle, want := range map[string]string{
		"\uFEFF" + a + "\uFEFF" + b:                      "",
		a + "  " + strings.ReplaceAll(b, "\n", "\r\n  "): "",
		strings.TrimSpace(a) + b:                         "",
		"# First\n" + a + "Second: a CA\n" + b + "# " + strings.ReplaceAll(string(harness.NewCA(t).PEM), "\n", "\n# "):                 "",
		"BEGIN OF OUR CERTIFICATE BUNDLE\n" + a + b + "-----BEGIN CERTIFICATE REQUEST-----\nAAAA\n-----END CERTIFICATE REQUEST-----\n": "",
		a + negativeSerial + b + "\x00": "",
		a + "# Second" + b:              "starts in a comment",
		a + "\xff\xfe" + strings.Join(strings.Split(b, ""), "\x00") + "\x00": "UTF-16",
		a + b[:200]:                    "certificate 2, at line",
		a[:200] + "\n" + b:             "certificate 1, at line 1",
		a + b[:100] + b[104:]:          "certificate 2",
		a + b[len("-----BEGIN CERT"):]: "certificate 2",
	} {
		pool, err := input.ReadCertPool(harness.TempFile(t, "ca.crt", []byte(bundle)))
		if both.Equal(pool) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", bundle, err, want)
		}
	}
}
