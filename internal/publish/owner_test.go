package publish

import (
	"fmt"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// sharedCopyOf is copyOf for an issuer whose tokenIssuer is stockURL.
func sharedCopyOf(url, name string, keys ...jwks.Key) map[string]*destination.Object {
	found := copyOf(url, name, keys...)
	found[configurationName].Body = fmt.Appendf(nil, `{"issuer":%q,"jwks_uri":%q,"issuer_address":%q}`, stockURL, url+"/"+name, url)
	return found
}

func TestATokenIssuerIsNoProofOfWhoseACopyIs(t *testing.T) {
	blues := record.Copy{Issuer: blueURL}
	greens := record.Copy{Issuer: greenURL}
	for name, c := range map[string]struct {
		found    map[string]*destination.Object
		saved    record.Copy
		replaced bool
	}{
		"nothing":                       {found: map[string]*destination.Object{}, replaced: true},
		"its URL as the name":           {found: copyOf(blueURL, standardJWKSName, otherKey), replaced: true},
		"a key in common":               {found: sharedCopyOf(blueURL, standardJWKSName, otherKey, ownKey), replaced: true},
		"new keys, with a record":       {found: sharedCopyOf(blueURL, standardJWKSName, otherKey), saved: blues, replaced: true},
		"new keys, without":             {found: sharedCopyOf(blueURL, standardJWKSName, otherKey)},
		"another's":                     {found: sharedCopyOf(greenURL, standardJWKSName, otherKey), saved: blues},
		"another's with keys.json":      {found: sharedCopyOf(greenURL, "keys.json", otherKey), saved: blues},
		"another's that is nested":      {found: sharedCopyOf(blueURL+"/nested", standardJWKSName, otherKey), saved: blues},
		"nested, with keys.json":        {found: sharedCopyOf(blueURL+"/nested", "keys.json", otherKey), saved: blues},
		"an adopted cluster's":          {found: copyOf(stockURL, standardJWKSName, otherKey), saved: blues},
		"keys without a document":       {found: map[string]*destination.Object{standardJWKSName: {Body: jwksOf(otherKey)}}},
		"a clone's, as the state knows": {found: sharedCopyOf(greenURL, standardJWKSName, ownKey), saved: greens},
		"another's with no keys":        {found: sharedCopyOf(greenURL, standardJWKSName), saved: greens, replaced: true},
	} {
		w := wanting(t, blueURL)
		w.issuer.TokenIssuer = stockURL
		w.fleetID = "1"
		w.saved = c.saved
		w.savedByFleet = true
		p := newPlan(w, copyState{}, c.found)
		if (p.err == nil) != c.replaced || (len(p.writes) > 0) != c.replaced {
			t.Errorf("%s: %d files are written, with %v", name, len(p.writes), p.err)
		}
	}
}

func TestOnlyAConfigMapFollowsAClusterToItsNewIssuer(t *testing.T) {
	for _, c := range []struct {
		inConfigMap bool
		key         jwks.Key
		replaced    bool
	}{{true, ownKey, true}, {true, otherKey, false}, {false, ownKey, false}} {
		w := wanting(t, blueURL)
		w.adopted = true
		w.inConfigMap = c.inConfigMap
		if p := newPlan(w, copyState{}, copyOf(stockURL, standardJWKSName, c.key)); (p.err == nil) != c.replaced {
			t.Errorf("%+v: got %v", c, p.err)
		}
	}
}

func TestACopyWithATokenIssuerEndsOnlyWithItsURL(t *testing.T) {
	blues := record.Copy{Issuer: blueURL}.WithFile(standardJWKSName, jwksOf(ownKey))
	for name, c := range map[string]struct {
		saved   record.Copy
		found   map[string]*destination.Object
		emptied bool
	}{
		"its own":                    {blues, sharedCopyOf(blueURL, standardJWKSName, ownKey), true},
		"its own, drifted":           {blues, sharedCopyOf(blueURL, standardJWKSName, otherKey), true},
		"another's":                  {blues, sharedCopyOf(greenURL, standardJWKSName, otherKey), false},
		"a clone's":                  {blues, sharedCopyOf(greenURL, standardJWKSName, ownKey), false},
		"a nested URL's":             {blues, sharedCopyOf(blueURL+"/nested", "keys.json", otherKey), false},
		"an adopted cluster's":       {blues, copyOf(stockURL, standardJWKSName, otherKey), false},
		"the name was its whole URL": {record.Copy{Issuer: stockURL}, sharedCopyOf(greenURL, standardJWKSName, otherKey), false},
	} {
		ended := stray{url: c.saved.Issuer, removed: status.Removed{URL: string(c.saved.Issuer), Ended: true}}
		p := newStrayPlan(wanted{saved: c.saved}, ended, c.found)
		if (len(p.writes) > 0) != c.emptied || p.isTakenOver == c.emptied {
			t.Errorf("%s: the writes are %q; taken over: %t", name, outcome(p.plan), p.isTakenOver)
		}
	}
}

func TestARevocationIsNotRememberedUnderATokenIssuer(t *testing.T) {
	if got := new(wanted).readOwner(sharedCopyOf(blueURL, standardJWKSName)[configurationName]).validURL(); got != blueURL {
		t.Errorf("got %q", got)
	}
}

func TestAStockNameIsNoProofOfWhoseAConfigMapIs(t *testing.T) {
	for name, found := range map[string]map[string]*destination.Object{
		"a copy": copyOf(stockURL, standardJWKSName, otherKey),
		"PEM":    {standardJWKSName: {Body: []byte(testkeys.PEM(otherKey))}},
	} {
		w := wanting(t, stockURL)
		w.inConfigMap = true
		if p := newPlan(w, copyState{}, found); p.err == nil || len(p.writes) > 0 {
			t.Errorf("%s of another cluster is replaced", name)
		}
	}
}

func TestAnEndedIssuersConfigMapThatHasGoneIsNotWaitedFor(t *testing.T) {
	ended := stray{url: blueURL, removed: status.Removed{URL: blueURL, Ended: true}}
	for _, inConfigMap := range []bool{true, false} {
		p := newStrayPlan(wanted{saved: record.Copy{Issuer: blueURL}, inConfigMap: inConfigMap}, ended, nil)
		if p.isMissing == inConfigMap || len(p.writes) > 0 {
			t.Errorf("in a ConfigMap: %t; missing: %t, with %d writes", inConfigMap, p.isMissing, len(p.writes))
		}
	}
}
