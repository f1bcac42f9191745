package publish

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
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
	issuer := &config.Issuer{URLs: []issuerurl.Address{issuerurl.Address(url)}, PublishTo: "/copy"}
	l, err := newLayout(issuer)
	must(t, err)
	keyring := jwks.Status{
		Ready:   true,
		Keys:    []jwks.KeyStatus{{Key: ownKey, State: jwks.Active}},
		Sources: []jwks.SourceStatus{{Name: "source"}},
	}
	return wanted{issuer: issuer, layout: l, keyring: keyring, informed: true, sourcesAnswer: true}
}

// outcome describes the plan's writes to files of keys, in their order, as in "keys.json=own".
func outcome(p *plan) string { return strings.TrimSuffix(describeWrites(p), " discovery") }

// describeWrites is outcome with the discovery document.
func describeWrites(p *plan) string {
	var writes []string
	for _, w := range p.writes {
		if w.Name == configurationName {
			writes = append(writes, "discovery")
			continue
		}
		keys, _ := parseKeys(&w.Object)
		writes = append(writes, w.Name+"="+strings.Join(without(keys, nil), ","))
	}
	return strings.Join(writes, " ")
}

// files are those of a copy, by their names.
type files = map[string]*destination.Object

// writtenCopy returns the files that publish writes for blueURL.
func writtenCopy(t *testing.T, keys ...jwks.Key) files {
	l := wanting(t, blueURL).layout
	return files{
		configurationName: {Body: l.Configuration(l.Issuers[0], testkeys.Set(keys...))},
		standardJWKSName:  {Body: jwksOf(keys...)},
	}
}

// withFile adds a file of keys to a copy.
func withFile(found files, name string, keys ...jwks.Key) files {
	found[name] = &destination.Object{Body: jwksOf(keys...)}
	return found
}

// given changes what a plan goes by.
type given func(*wanted)

func aSilentSource(w *wanted)  { w.informed = false }
func staleAnswers(w *wanted)   { w.sourcesAnswer = false }
func outdatedInput(w *wanted)  { w.outdated = true }
func onlyWithdrawal(w *wanted) { w.layout = layout{} }
func aNewIssuer(w *wanted)     { w.isNew = true }
func anotherTenant(w *wanted)  { w.hadOtherOwner = true }
func anObject(w *wanted)       { w.issuer.Object = &record.Object{} }
func replaceFlag(w *wanted)    { w.replace = true }

func noKeys(w *wanted) {
	w.keyring.Ready = false
	w.keyring.Keys = nil
}

func inKeyring(key jwks.Key, state jwks.KeyState) given {
	return func(w *wanted) { w.keyring.Keys = append(w.keyring.Keys, jwks.KeyStatus{Key: key, State: state}) }
}

func revoked(key jwks.Key) given {
	return func(w *wanted) { w.revoked = append(w.revoked, key.Fingerprint()) }
}

func revokedByFormerIssuer(key jwks.Key) given {
	return func(w *wanted) { w.revokedBefore = append(w.revokedBefore, key.Fingerprint()) }
}

func leaked(key jwks.Key) given {
	return func(w *wanted) { w.keyring.Sources[0].Reading.Leaked = []string{key.Fingerprint()} }
}

func planted(name string, key jwks.Key) given {
	return func(w *wanted) { w.findings.planted = map[string]sets.Set[string]{name: sets.New(key.Fingerprint())} }
}

// wroteBefore has the record say what was last written to a file.
func wroteBefore(name string, keys ...jwks.Key) given {
	return func(w *wanted) {
		w.saved = w.saved.WithFile(name, jwksOf(keys...))
		w.saved.Issuer = blueURL
	}
}

func jwksAt(name string) given {
	return func(w *wanted) {
		w.issuer.JWKSURI = blueURL + "/" + name
		w.layout = testkeys.Must(newLayout(w.issuer))
	}
}

// planCase is a row of a table test. What is wanted starts as blueURL with ownKey, and with every source's answer.
type planCase struct {
	given      []given
	found      files
	remembered copyState

	writes string
	// short is part of the reason why the copy isn't current afterwards.
	short       string
	isConfirmed bool
	kept        []string
}

func (c planCase) check(t *testing.T) *plan {
	t.Helper()
	w := wanting(t, blueURL)
	for _, change := range c.given {
		change(&w)
	}
	p := newPlan(w, c.remembered, c.found)
	if got := describeWrites(p); got != c.writes {
		t.Errorf("the writes are %q, want %q", got, c.writes)
	}
	if (p.err == nil) != (c.short == "") || !strings.Contains(fmt.Sprint(p.err), c.short) {
		t.Errorf("the error is %v, want %q", p.err, c.short)
	}
	if p.isConfirmed != c.isConfirmed || !slices.Equal(p.result.KeptKeys, c.kept) {
		t.Errorf("confirmed: %t, with the kept keys %q", p.isConfirmed, p.result.KeptKeys)
	}
	return p
}

const noKeysYet = "no keys are known yet"

func TestWhatACopyGetsOnceEverySourceHasAnswered(t *testing.T) {
	withoutCacheControl := writtenCopy(t, ownKey)
	withoutCacheControl[standardJWKSName].Headers = &destination.Headers{ContentType: render.JWKSType}
	corrupt := writtenCopy(t, ownKey)
	corrupt[standardJWKSName].Body = []byte(`{"keys":[`)
	for name, c := range map[string]planCase{
		"a new copy gets its keys before its discovery document": {
			writes: "openid/v1/jwks=own discovery", isConfirmed: true,
		},
		"a current copy gets nothing": {
			found: writtenCopy(t, ownKey), isConfirmed: true,
		},
		"old answers don't confirm a current copy": {
			given: []given{staleAnswers}, found: writtenCopy(t, ownKey),
		},
		"a key that no source lists goes": {
			found:  writtenCopy(t, ownKey, otherKey),
			writes: "openid/v1/jwks=own", isConfirmed: true,
		},
		"a carried key goes too": {
			found: writtenCopy(t, ownKey, otherKey), remembered: copyState{owned: true, carried: []jwks.Key{otherKey}},
			writes: "openid/v1/jwks=own", isConfirmed: true,
		},
		"a retained key is published, and a revoked one isn't": {
			given: []given{inKeyring(otherKey, jwks.Retained), inKeyring(foreignKey, jwks.Revoked)}, found: writtenCopy(t, ownKey),
			writes: "openid/v1/jwks=other,own", isConfirmed: true,
		},
		"a corrupt file is repaired": {
			found:  corrupt,
			writes: "openid/v1/jwks=own", isConfirmed: true,
		},
		"a wrong header is repaired": {
			given: []given{func(w *wanted) { w.cacheControl = "max-age=60" }}, found: withoutCacheControl,
			writes: "openid/v1/jwks=own", isConfirmed: true,
		},
		"sources without keys empty a copy": {
			given: []given{noKeys}, found: writtenCopy(t, ownKey),
			writes: "openid/v1/jwks= discovery", isConfirmed: true,
		},
		"sources without keys make no copy": {
			given: []given{noKeys},
			short: noKeysYet,
		},
	} {
		t.Run(name, func(t *testing.T) { c.check(t) })
	}
}

func TestWhatACopyGetsWhileASourceIsSilent(t *testing.T) {
	for name, c := range map[string]planCase{
		"its keys stay, and known ones are added": {
			found:  writtenCopy(t, otherKey),
			writes: "openid/v1/jwks=other,own", kept: []string{"other"},
		},
		"a key that appears after the first look goes": {
			found: writtenCopy(t, ownKey, otherKey), remembered: copyState{owned: true, carried: []jwks.Key{ownKey}},
			writes: "openid/v1/jwks=own",
		},
		"a carried key that has been deleted returns": {
			found: writtenCopy(t, ownKey), remembered: copyState{owned: true, carried: []jwks.Key{otherKey}},
			writes: "openid/v1/jwks=other,own", kept: []string{"other"},
		},
		"a new issuer inherits no key": {
			given: []given{aNewIssuer}, found: writtenCopy(t, otherKey),
			writes: "openid/v1/jwks=own",
		},
		"a revoked key goes": {
			given: []given{revoked(otherKey)}, found: writtenCopy(t, ownKey, otherKey),
			writes: "openid/v1/jwks=own",
		},
		"a leaked key goes": {
			given: []given{leaked(otherKey)}, found: writtenCopy(t, ownKey, otherKey),
			writes: "openid/v1/jwks=own",
		},
		"a planted key goes": {
			given: []given{planted(standardJWKSName, foreignKey)}, found: writtenCopy(t, ownKey, foreignKey),
			writes: "openid/v1/jwks=own",
		},
		"with no keys at all, no copy is made": {
			given: []given{noKeys},
			short: noKeysYet,
		},
		"revoking the last key empties the copy": {
			given: []given{noKeys, revoked(otherKey)}, found: writtenCopy(t, otherKey),
			writes: "openid/v1/jwks= discovery",
		},
		"a new issuer without keys leaves the copy alone": {
			given: []given{noKeys, aNewIssuer}, found: writtenCopy(t, otherKey),
			short: noKeysYet,
		},
		"a new issuer without keys takes another tenant's out": {
			given: []given{noKeys, aNewIssuer, anotherTenant}, found: writtenCopy(t, otherKey),
			writes: "openid/v1/jwks=", short: noKeysYet,
		},
	} {
		c.given = append(c.given, aSilentSource)
		t.Run(name, func(t *testing.T) { c.check(t) })
	}
}

func TestACopyThatCannotBeMadeCurrentOnlyLosesRevokedKeys(t *testing.T) {
	for cause, change := range map[string]given{"outdated input": outdatedInput, "a withdrawal": onlyWithdrawal} {
		for name, c := range map[string]planCase{
			"nothing is made": {},
			"no key is added": {found: writtenCopy(t, otherKey)},
			"a revoked key goes from every file": {
				given: []given{revoked(foreignKey)}, found: withFile(writtenCopy(t, otherKey, foreignKey), "old.json", foreignKey),
				writes: "old.json= openid/v1/jwks=other",
			},
			"it goes under any ID": {
				given: []given{revoked(foreignKey)}, found: writtenCopy(t, otherKey, testkeys.Named("alias", 2)),
				writes: "openid/v1/jwks=other",
			},
			"a file without it isn't rewritten": {given: []given{revoked(foreignKey)}, found: writtenCopy(t, otherKey)},
		} {
			c.given = append(c.given, change)
			c.short = noKeysYet
			t.Run(cause+"/"+name, func(t *testing.T) { c.check(t) })
		}
	}
}

func TestWhatAFormerJWKSGets(t *testing.T) {
	wrote := wroteBefore("old.json", otherKey)
	for name, c := range map[string]planCase{
		"the standard one is written after the new one, and the discovery document last": {
			given: []given{jwksAt("z.json")}, found: writtenCopy(t, otherKey),
			writes: "z.json=own openid/v1/jwks=own discovery", isConfirmed: true,
		},
		"one that is as it was written is kept current": {
			given: []given{wrote}, found: withFile(writtenCopy(t, ownKey), "old.json", otherKey),
			writes: "old.json=own", isConfirmed: true,
		},
		"it waits for a silent source": {
			given: []given{wrote, aSilentSource}, found: withFile(writtenCopy(t, ownKey), "old.json", otherKey),
		},
		"one that someone else has written gets no key": {
			given: []given{wrote}, found: withFile(writtenCopy(t, ownKey), "old.json", foreignKey),
			isConfirmed: true,
		},
		"one that someone else has written loses a revoked key": {
			given: []given{wrote, revoked(otherKey)}, found: withFile(writtenCopy(t, ownKey), "old.json", foreignKey, otherKey),
			writes: "old.json=foreign", isConfirmed: true,
		},
		"one that has been deleted isn't made again": {
			given: []given{jwksAt("z.json")}, found: files{standardJWKSName: nil},
			writes: "z.json=own discovery", isConfirmed: true,
		},
	} {
		t.Run(name, func(t *testing.T) { c.check(t) })
	}
}
