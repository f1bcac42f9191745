package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRevocationsThatAreIndentedTooFarAreAnErrorAndStillRevoke(t *testing.T) {
	for name, fields := range map[string][]string{
		"under extraMetadata":  {"extraMetadata:", "  claims_supported: [sub]", "  revokedKeyIDs: [leaked]"},
		"in another case":      {"extraMetadata:", "  revokedKeyIds: [leaked]"},
		"under its last value": {"extraMetadata:", "  aliases:", "    token_endpoint: https://a.example", "    revokedKeyIDs:", "    - leaked"},
		"in its last list":     {"extraMetadata:", "  links:", "  - rel: help", "    revokedKeyIDs: [leaked]"},
	} {
		entries, err := Parse("fleet.yaml", []byte(header+entry("https://a.example", fields...)))
		if err != nil {
			t.Fatal(err)
		}
		got := entries[0]
		if !strings.Contains(fmt.Sprint(got.Err), "is a setting, and as extra metadata it would only be published") {
			t.Errorf("%s: the error is %v", name, got.Err)
		}
		if len(got.RevokedKeyIDs) != 1 || got.RevokedKeyIDs[0].Text != "leaked" {
			t.Errorf("%s: the revocations are %v", name, got.RevokedKeyIDs)
		}
	}
}

func TestMetadataMayHaveASettingsNameFurtherIn(t *testing.T) {
	const metadata = `extraMetadata: {contact: {url: "https://a.example", id: 7}, revoked_keys_uri: x, note: 'see "revokedKeyIDs": there'}`
	mustParse(t, header+entry("https://a.example", metadata))
}
