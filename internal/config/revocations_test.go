package config

import "testing"

func TestAnEntryThatMayBeAnyIssuerRevokesOnlyByFingerprint(t *testing.T) {
	running := mustParse(t, header+entry("https://a.example"))
	for broken, wantByFingerprint := range map[string]bool{
		"- {url: 'https://a.example', revokedKeyIDs: [key-1]}": false,
		"- {revokedKeyIDs: [key-1]}":                           true,
	} {
		entries, err := Parse("fleet.yaml", []byte(header+broken))
		if err != nil {
			t.Fatal(err)
		}
		revoked := AddRevocations(entries, running, 0)[0].RevokedKeyIDs
		if len(revoked) != 1 || revoked[0].ByFingerprint != wantByFingerprint {
			t.Errorf("%s revokes %+v", broken, revoked)
		}
	}
}
