package publish

import (
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

func TestWhatIsDoneToAStray(t *testing.T) {
	untouched := writtenCopy(t, otherKey)
	rewritten := writtenCopy(t, ownKey, otherKey)
	with := func(name string, keys ...jwks.Key) files { return withFile(writtenCopy(t, otherKey), name, keys...) }
	lives := stray{url: blueURL, lives: true}
	removed := stray{url: blueURL, removed: status.Removed{URL: blueURL}}
	ended := stray{url: blueURL, removed: status.Removed{URL: blueURL, Ended: true}}
	type verdict struct{ isConfirmed, isFinal, isTakenOver, isMissing bool }
	confirmed := verdict{isConfirmed: true}
	final := verdict{isFinal: true}
	for name, c := range map[string]struct {
		stray stray
		given []given
		found files

		writes string
		want   verdict
	}{
		"it lives": {
			stray: lives, found: with("old.json", otherKey),
			writes: "old.json=own openid/v1/jwks=own", want: confirmed,
		},
		"it lives, and its discovery document has drifted": {
			stray: lives, found: copyOf(blueURL, standardJWKSName, otherKey),
			writes: "openid/v1/jwks=own discovery", want: confirmed,
		},
		"it lives, with another's file": {
			stray: lives, found: with("old.json", otherKey, ownKey),
			writes: "openid/v1/jwks=own", want: confirmed,
		},
		"it lives, and a source is silent": {
			stray: lives, given: []given{aSilentSource}, found: untouched,
		},
		"it lives, and is rewritten": {
			stray: lives, found: rewritten,
		},
		"it lives, is rewritten, and has a revoked key": {
			stray: lives, given: []given{revoked(ownKey)}, found: rewritten,
			writes: "openid/v1/jwks=other",
		},
		"it lives, and is taken over": {
			stray: lives, found: writtenCopy(t, foreignKey),
			want: verdict{isTakenOver: true},
		},
		"it lives, and is deleted": {
			stray: lives,
			want:  verdict{isMissing: true},
		},
		"removed": {
			stray: removed, found: untouched,
		},
		"removed, and revoked": {
			stray: removed, given: []given{revoked(otherKey)}, found: untouched,
			writes: "openid/v1/jwks=",
		},
		"ended": {
			stray: ended, found: with("old.json", otherKey),
			writes: "old.json= openid/v1/jwks=", want: final,
		},
		"ended, and drifted": {
			stray: ended, found: rewritten,
			writes: "openid/v1/jwks=", want: final,
		},
		"ended, with another's file": {
			stray: ended, found: with("old.json", otherKey, ownKey),
			writes: "openid/v1/jwks= old.json=own", want: final,
		},
		"ended, and taken over": {
			stray: ended, found: copyOf(greenURL, standardJWKSName, otherKey),
			want: verdict{isTakenOver: true},
		},
		"ended, and deleted": {
			stray: ended,
			want:  verdict{isMissing: true},
		},
	} {
		w := wanting(t, blueURL)
		w.saved = record.Copy{Issuer: blueURL}.WithFile(standardJWKSName, jwksOf(otherKey)).WithFile("old.json", jwksOf(otherKey))
		w.informed = c.stray.lives
		w.hasHad = func(fingerprint string) bool { return fingerprint != foreignKey.Fingerprint() }
		for _, change := range c.given {
			change(&w)
		}
		p := newStrayPlan(w, c.stray, c.found)
		got := verdict{isConfirmed: p.isConfirmed, isFinal: p.isFinal, isTakenOver: p.isTakenOver, isMissing: p.isMissing}
		if describeWrites(p.plan) != c.writes || got != c.want {
			t.Errorf("%s: got %q and %+v, want %q and %+v", name, describeWrites(p.plan), got, c.writes, c.want)
		}
	}
}
