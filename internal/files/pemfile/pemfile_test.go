package pemfile_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func encode(label string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: content}))
}

// Each of these has four lines.
var (
	first  = encode("PUBLIC KEY", bytes.Repeat([]byte("first"), 15))
	second = encode("PRIVATE KEY", bytes.Repeat([]byte("secret"), 15))
)

func TestAFileAsPeopleSaveItGivesTheBlocksOfACleanOne(t *testing.T) {
	clean := first + second
	for name, saved := range map[string]string{
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR, after a comment":   strings.ReplaceAll("# keys\n"+clean, "\n", "\r"),
		"indented":              "keys: |\n  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"on one line":           strings.ReplaceAll(clean, "\n", " "),
		"joined with no break":  strings.TrimSpace(first) + second,
		"a BOM each":            "\uFEFF" + first + "\uFEFF" + second,
		"text around":           "---\nBag Attributes\n" + first + "# --- begin our keys ---\n" + second + "---\n",
		"a block commented out": first + "# " + strings.ReplaceAll(first, "\n", "\n# ") + "\n" + second,
	} {
		blocks, err := pemfile.Decode([]byte(saved))
		if got := string(pemfile.Encode(blocks...)); err != nil || got != clean {
			t.Errorf("%s gives %q, %v", name, got, err)
		}
	}
}

func TestADamagedBlockIsNamedByItsLineAndNotQuoted(t *testing.T) {
	lines := strings.SplitAfter(second, "\n")
	for damaged, want := range map[string]string{
		lines[0] + lines[1]:                          "block 2 (PRIVATE KEY, line 5) is truncated: it has no matching END",
		lines[0] + lines[1] + first:                  "block 2 (PRIVATE KEY, line 5) is truncated: it has no matching END",
		lines[0] + lines[1] + "-----END KEY-----\n":  "block 2 (PRIVATE KEY, line 5) is truncated: it has no matching END",
		lines[2] + lines[3]:                          "block 2 (PRIVATE KEY) ends on line 6 but has no BEGIN",
		lines[0] + lines[1][1:] + lines[3]:           "block 2 (PRIVATE KEY, line 5) is truncated or corrupt",
		lines[0] + "Note: " + lines[1] + lines[3]:    "block 2 (PRIVATE KEY, line 5) is truncated or corrupt",
		strings.ReplaceAll(second, "\n", `\n`):       `block 2 (PRIVATE KEY, line 5) has \n in place of line breaks`,
		strings.ReplaceAll(second, "-----", "----"):  "line 5 is a damaged BEGIN or END line",
		"-----BEGIN PRIV\n":                          "line 5 is a damaged BEGIN or END line",
		"-----BE \t":                                 "line 5 is truncated in its BEGIN line",
		"\n---":                                      "line 6 is truncated in its BEGIN line",
		"\x00":                                       "line 5 has NUL bytes",
		"LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCg==\n": "line 5 is PEM wrapped in base64",
	} {
		for _, lineEnding := range []string{"\n", "\r\n", "\r"} {
			_, err := pemfile.Decode([]byte(strings.ReplaceAll(first+damaged, "\n", lineEnding)))
			if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || strings.Contains(got, lines[1][8:24]) {
				t.Errorf("%q gives %v, want %q", damaged, err, want)
			}
		}
	}
}

func TestNoCertificateIsSilentlyLeftOut(t *testing.T) {
	ca := string(harness.NewCA(t).PEM)
	lines := strings.SplitAfter(strings.TrimSpace(ca), "\n")
	for damaged, want := range map[string]string{
		strings.Join(lines[1:len(lines)-1], ""):                      "has a missing or damaged BEGIN line",
		strings.ReplaceAll(ca, "-----", "—–"):                        "has a missing or damaged BEGIN line",
		strings.ReplaceAll(ca, "CERTIFICATE", "TRUSTED CERTIFICATE"): "is labelled TRUSTED CERTIFICATE",
		encode("CERTIFICATE", []byte("no DER")):                      "is truncated, corrupt or not plain PEM",
	} {
		_, bundleErr := pemfile.CleanBundle([]byte(ca + damaged))
		_, chainErr := pemfile.Chain([]byte(ca + damaged))
		for _, err := range []error{bundleErr, chainErr} {
			if got := fmt.Sprint(err); !strings.HasPrefix(got, "certificate 2, at line") || !strings.Contains(got, want) {
				t.Errorf("%q gives %v, want %q", damaged, err, want)
			}
		}
	}
}

func TestAChainIsRefusedForTheNegativeSerialThatABundleLeavesOut(t *testing.T) {
	ca := harness.NewCA(t).PEM
	// The serial number's first byte follows the version.
	block, _ := pem.Decode(ca)
	block.Bytes[bytes.Index(block.Bytes, []byte("\xa0\x03\x02\x01\x02\x02"))+7] = 0x80
	file := append(pem.EncodeToMemory(block), ca...)
	if clean, err := pemfile.CleanBundle(file); err != nil || !bytes.Equal(clean, ca) {
		t.Errorf("as a bundle it gives %q, %v", clean, err)
	}
	if _, err := pemfile.Chain(file); err == nil {
		t.Error("it is taken for a chain")
	}
}

func TestTextAroundTheCertificatesOfABundleIsIgnored(t *testing.T) {
	ca := string(harness.NewCA(t).PEM)
	for _, saved := range []string{"# caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCg==\n" + ca, ca + "---"} {
		if clean, err := pemfile.CleanBundle([]byte(saved)); err != nil || string(clean) != ca {
			t.Errorf("%q gives %v", saved, err)
		}
	}
}
