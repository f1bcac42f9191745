package publish

import (
	"fmt"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

func TestACopyIsReplacedOnlyWithProofThatItIsTheIssuers(t *testing.T) {
	written := record.Copy{Issuer: greenURL, Sources: []string{"source"}}.WithFile(standardJWKSName, jwksOf(otherKey))
	inFleet := func(w *wanted) {
		w.fleetID = "1"
		w.saved = written
	}
	ofGreen := copyOf(greenURL, standardJWKSName, otherKey)
	ofStock := copyOf(stockURL, standardJWKSName, otherKey)
	for name, c := range map[string]struct {
		found    map[string]*destination.Object
		stock    bool
		change   func(*wanted)
		replaced bool
	}{
		"its own name":                  {found: copyOf(blueURL, standardJWKSName, otherKey), replaced: true},
		"another name":                  {found: ofGreen},
		"another name and keys.json":    {found: copyOf(greenURL, "keys.json", otherKey)},
		"another name and no keys":      {found: copyOf(greenURL, standardJWKSName), replaced: true},
		"--replace":                     {found: ofGreen, change: func(w *wanted) { w.replace = true }, replaced: true},
		"flags that share only a store": {found: ofGreen, change: func(w *wanted) { w.saved = written }},
		"another fleet's writing":       {found: ofGreen, change: inFleet},
		"this fleet's writing": {found: ofGreen, replaced: true, change: func(w *wanted) {
			inFleet(w)
			w.savedByFleet = true
		}},
		"this fleet's, changed since": {found: copyOf(greenURL, standardJWKSName, otherKey, ownKey), change: func(w *wanted) {
			inFleet(w)
			w.savedByFleet = true
		}},
		"another stock cluster":  {found: ofStock, stock: true},
		"a key in common":        {found: copyOf(stockURL, standardJWKSName, otherKey, ownKey), stock: true, replaced: true},
		"the same stock cluster": {found: ofStock, stock: true, change: func(w *wanted) { w.saved = written }, replaced: true},
		"only revoked keys": {found: ofStock, stock: true, replaced: true, change: func(w *wanted) {
			w.revoked = []string{otherKey.Fingerprint()}
		}},
	} {
		w := wanting(t, blueURL)
		if c.stock {
			w = wanting(t, stockURL)
			w.adopted = true
		}
		if c.change != nil {
			c.change(&w)
		}
		p := newPlan(w, copyState{}, c.found)
		if c.replaced && (p.err != nil || outcome(p) != standardJWKSName+"=own") {
			t.Errorf("%s: the writes are %q, with %v", name, outcome(p), p.err)
		}
		if !c.replaced && (len(p.writes) > 0 || !strings.Contains(fmt.Sprint(p.err), "publish --replace")) {
			t.Errorf("%s: %d files are written, with %v", name, len(p.writes), p.err)
		}
	}
}

func TestOnlyTheJWKSURIThatIsFirstMetIsKept(t *testing.T) {
	const handMade = blueURL + "/keys.json"
	kept := record.Copy{Issuer: blueURL, JWKSURI: handMade, KeptJWKSURI: true}
	for name, c := range map[string]struct {
		saved       record.Copy
		found, want string
	}{
		"hand-made":          {found: handMade, want: handMade},
		"standard":           {found: blueURL + "/" + standardJWKSName},
		"elsewhere":          {found: greenURL + "/keys.json"},
		"a nested copy's":    {found: blueURL + "/nested/" + standardJWKSName},
		"drift from kept":    {saved: kept, found: blueURL + "/other.json", want: handMade},
		"drift from default": {saved: record.Copy{Issuer: blueURL}, found: handMade},
		"no longer given":    {saved: record.Copy{Issuer: blueURL, JWKSURI: handMade}, found: handMade},
	} {
		got := jwksURIToKeep(blueURL, c.saved, metadata{Issuer: blueURL, JWKSURI: c.found})
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatTheFirstLookMakesOfACopy(t *testing.T) {
	const refused = "run publish --replace once"
	const waits = "replaced only once every source has answered"
	ofGreen := copyOf(greenURL, standardJWKSName, otherKey, foreignKey)
	for name, c := range map[string]struct {
		planCase
		isOwned bool
	}{
		"another's is left alone": {planCase: planCase{
			found: ofGreen,
			short: refused,
		}},
		"another's loses this issuer's revoked keys": {planCase: planCase{
			given: []given{revoked(foreignKey)}, found: ofGreen,
			writes: "openid/v1/jwks=other", short: refused,
		}},
		"another's loses its own issuer's revoked keys": {planCase: planCase{
			given: []given{revokedByFormerIssuer(foreignKey)}, found: ofGreen,
			writes: "openid/v1/jwks=other", short: refused,
		}},
		"those revocations end with the takeover": {isOwned: true, planCase: planCase{
			given: []given{replaceFlag, revokedByFormerIssuer(ownKey)}, found: ofGreen,
			writes: "openid/v1/jwks=own discovery", isConfirmed: true,
		}},
		"--replace waits for a silent source": {planCase: planCase{
			given: []given{replaceFlag, aSilentSource}, found: ofGreen,
			short: waits,
		}},
		"an earlier object's keys don't wait": {planCase: planCase{
			given: []given{replaceFlag, aSilentSource, anObject, anotherTenant}, found: ofGreen,
			writes: "openid/v1/jwks=", short: waits,
		}},
		"the advertised JWKS comes with the copy": {isOwned: true, planCase: planCase{
			found:  copyOf(blueURL, "keys.json", otherKey),
			writes: "openid/v1/jwks=own keys.json=own discovery", isConfirmed: true,
		}},
		"its keys are carried to the new one": {isOwned: true, planCase: planCase{
			given: []given{aSilentSource}, found: copyOf(blueURL, "keys.json", otherKey),
			writes: "openid/v1/jwks=other,own discovery", kept: []string{"other"},
		}},
		"a nested copy's JWKS doesn't come with it": {isOwned: true, planCase: planCase{
			found:  copyOf(blueURL, "nested/"+standardJWKSName, otherKey),
			writes: "openid/v1/jwks=own discovery", isConfirmed: true,
		}},
		"after the first look, another name is drift": {isOwned: true, planCase: planCase{
			found: ofGreen, remembered: copyState{owned: true},
			writes: "openid/v1/jwks=own discovery", isConfirmed: true,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if p := c.check(t); p.owned != c.isOwned {
				t.Errorf("the copy is owned: %t", p.owned)
			}
		})
	}
}
