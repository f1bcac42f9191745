package certificates

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const hmacKey, hmacKeyText = "\xfb\xff\xbfmade-up key", "-_-_bWFkZS11cCBrZXk"

func TestAnHMACKeyIsReadAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(hmacKeyText + "\r\n")
	for _, content := range []string{
		hmacKeyText, hmacKeyText + "=\n", "\uFEFF" + hmacKeyText + "\r\n", utf16,
		"\n  " + hmacKeyText + " \n\n", `"` + hmacKeyText + `"` + "\n", "+/+/bWFkZS11cCBrZXk=",
	} {
		key, err := ReadHMACKey(harness.TempFile(t, "key", []byte(content)))
		if err != nil || string(key) != hmacKey {
			t.Errorf("%q gives %q, %v", content, key, err)
		}
	}
}

func TestABadHMACKeyIsRefusedWithoutShowingIt(t *testing.T) {
	paths := []string{hmacKeyText}
	for _, content := range []string{
		"\n", "b64MacKey: " + hmacKeyText, "KEY=" + hmacKeyText, "kid1\n" + hmacKeyText, `{"key":"` + hmacKeyText + `"}`,
	} {
		paths = append(paths, harness.TempFile(t, "key", []byte(content)))
	}
	for _, path := range paths {
		if _, err := ReadHMACKey(path); err == nil || strings.Contains(err.Error(), hmacKeyText) {
			t.Errorf("%s: the error is %v", path, err)
		}
	}
}
