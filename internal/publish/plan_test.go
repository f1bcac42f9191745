package publish

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const (
	blueURL  = "https://oidc.example/blue"
	greenURL = "https://oidc.example/green"
	stockURL = "https://kubernetes.default.svc.cluster.local"
)

var (
	ownKey     = testkeys.Named("own", 0)
	otherKey   = testkeys.Named("other", 1)
	foreignKey = testkeys.Named("foreign", 2)
)

func jwksOf(keys ...jwks.Key) []byte { return render.JWKS(testkeys.Set(keys...)) }

// copyOf returns the files of a copy that names an issuer, and has keys in the file with the name.
func copyOf(url, name string, keys ...jwks.Key) map[string]*destination.Object {
	return map[string]*destination.Object{
		configurationName: {Body: fmt.Appendf(nil, `{"issuer":%q,"jwks_uri":%q}`, url, url+"/"+name)},
		name:              {Body: jwksOf(keys...)},
	}
}

// wanting returns what an issuer wants whose one source has answered with ownKey.
func wanting(t *testing.T, url string) wanted {
	issuer := &config.Issuer{URLs: []string{url}, PublishTo: "/copy"}
	l, err := newLayout(issuer)
	must(t, err)
	keyring := jwks.Status{
		Ready:   true,
		Keys:    []jwks.KeyStatus{{Key: ownKey, State: jwks.Active}},
		Sources: []jwks.SourceStatus{{Name: "source", LastSuccess: time.Now()}},
	}
	return wanted{issuer: issuer, layout: l, keyring: keyring, informed: true}
}

// outcome describes the plan's writes to files of keys, as in "keys.json=own".
func outcome(p *plan) string {
	var writes []string
	for _, w := range p.writes {
		if w.Name != configurationName {
			keys, _ := parseKeys(&w.Object)
			writes = append(writes, w.Name+"="+strings.Join(without(keys, nil), ","))
		}
	}
	slices.Sort(writes)
	return strings.Join(writes, " ")
}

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

func TestWhatIsDoneToAStray(t *testing.T) {
	saved := record.Copy{Issuer: blueURL}.WithFile(standardJWKSName, jwksOf(otherKey)).WithFile("old.json", jwksOf(otherKey))
	untouched := copyOf(blueURL, standardJWKSName, otherKey)
	rewritten := copyOf(blueURL, standardJWKSName, ownKey, otherKey)
	with := func(name string, keys ...jwks.Key) map[string]*destination.Object {
		found := copyOf(blueURL, standardJWKSName, otherKey)
		found[name] = &destination.Object{Body: jwksOf(keys...)}
		return found
	}
	lives := stray{url: blueURL, lives: true}
	removed := stray{url: blueURL, removed: status.Removed{URL: blueURL}}
	ended := stray{url: blueURL, removed: status.Removed{URL: blueURL, Ended: true}}
	for name, c := range map[string]struct {
		stray     stray
		found     map[string]*destination.Object
		revoked   []string
		want      string
		takenOver bool
	}{
		"it lives":                    {stray: lives, found: with("old.json", otherKey), want: "old.json=own openid/v1/jwks=own"},
		"it lives, with another file": {stray: lives, found: with("old.json", otherKey, ownKey), want: "openid/v1/jwks=own"},
		"it lives, and is rewritten":  {stray: lives, found: rewritten},
		"rewritten, and revoked":      {stray: lives, found: rewritten, revoked: []string{ownKey.Fingerprint()}, want: "openid/v1/jwks=other"},
		"it lives, and is taken over": {stray: lives, found: copyOf(blueURL, standardJWKSName, foreignKey), takenOver: true},
		"removed":                     {stray: removed, found: untouched},
		"removed, and revoked":        {stray: removed, found: untouched, revoked: []string{otherKey.Fingerprint()}, want: "openid/v1/jwks="},
		"ended":                       {stray: ended, found: with("old.json", otherKey), want: "old.json= openid/v1/jwks="},
		"ended, and drifted":          {stray: ended, found: rewritten, want: "openid/v1/jwks="},
		"ended, with another's file":  {stray: ended, found: with("old.json", otherKey, ownKey), want: "old.json=own openid/v1/jwks="},
		"ended, and taken over":       {stray: ended, found: copyOf(greenURL, standardJWKSName, otherKey), takenOver: true},
		"ended, and deleted":          {stray: ended, found: map[string]*destination.Object{}},
	} {
		w := wanting(t, blueURL)
		w.saved = saved
		w.informed = c.stray.lives
		w.hasHad = func(fingerprint string) bool { return fingerprint != foreignKey.Fingerprint() }
		w.revoked = c.revoked
		p := newStrayPlan(w, c.stray, c.found)
		if outcome(p.plan) != c.want || p.isTakenOver != c.takenOver {
			t.Errorf("%s: the writes are %q, want %q; taken over: %t", name, outcome(p.plan), c.want, p.isTakenOver)
		}
	}
}
