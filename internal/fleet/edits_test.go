package fleet

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestIssuersMayShareTheHostOfTheirKeysAndAnAddressGoesWithItsIssuer(t *testing.T) {
	const cdn = "https://cdn.example"
	eachWay(t, func(r *running, apply func(...string)) {
		a := r.key("a")
		b := r.key("b")
		c := r.key("c")
		second := fromFile("https://b.example", "b") + ", jwksURI: " + cdn + "/b.json"
		apply(
			fromFile("https://a.example", "a")+", jwksURI: "+cdn+route.JWKSPath, second,
			fromFile("https://c.example/c", "c")+", jwksURI: "+cdn+"/c.json, hosts: ['C.svc:8443']",
		)
		for url, want := range map[string]string{
			cdn + route.JWKSPath: a.ID, cdn + "/b.json": b.ID, "https://b.example/b.json": b.ID, "https://a.example/b.json": "Not Found",
			cdn + route.ConfigurationPath: "Not Found", cdn + "/c" + route.ConfigurationPath: `"issuer":"https://c.example/c"`,
			"https://c.svc/c" + route.JWKSPath: c.ID, "https://c.svc/c.json": c.ID, "https://c.example" + route.JWKSPath: "Not Found",
		} {
			expectIn(r.t, r.get(url).Body.String(), want)
		}
		apply(second)
		r.expectCode(cdn+route.JWKSPath, http.StatusNotFound)
		apply(fromFile("https://b.example", "b") + ", jwksURI: " + cdn + route.JWKSPath)
		r.expect(cdn, b)
	})
}

func TestOfTwoEntriesWithOneRouteOrIDTheOneThatHadItKeepsIt(t *testing.T) {
	const red = "https://oidc.example/red"
	onFakeClock(t, func(t *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		added := r.key("added")
		r.key("intruder")
		kept := fromFile(blue, "b") + ", id: blue"
		r.configure(kept, fromFile(green, "g"))
		r.startFile(Config{})
		r.configure(
			fromFile(green, "intruder"), fromFile("https://other.example", "intruder")+", id: blue",
			kept, fromFile(green, "g"), fromFile(red, "added"),
		)
		pass(time.Second)
		r.expect(blue, b)
		r.expect(green, g)
		r.expect(red, added)
		r.expectCode("https://other.example"+route.JWKSPath, http.StatusNotFound)
		expectIn(t, r.metrics(), "issuer_discovery_invalid_issuers = 2\n")
		expectIn(t, strings.Join(r.Status("").Problems, "\n"), "fleet.yaml:4", "claims the route", "fleet.yaml:5", "claims the id blue")
	})
}

func TestNothingIsAbsentWhileAnEntryCannotBeIdentified(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		r.startFile(Config{})
		r.configure(strings.Replace(fromFile(blue, "b"), "url", "ulr", 1))
		pass(time.Minute)
		r.expect(blue, b)
		r.expect(green, g)

		r.configure(fromFile(blue, "b") + ", typo: 1")
		pass(time.Second)
		r.expect(blue, b)
		r.expectCode(green+route.JWKSPath, http.StatusNotFound)
	})
}

func TestAFileThatIsRewrittenWithoutPauseRevokesInASecondAndAppliesInFive(t *testing.T) {
	for name, write := range map[string]func(r *running, content []byte){
		"renamed": func(r *running, content []byte) { r.write("fleet.yaml", content) },
		"in place, in two parts": func(r *running, content []byte) {
			for _, part := range [][]byte{content[:strings.LastIndex(string(content), "- {")], content} {
				if err := os.WriteFile(r.path("fleet.yaml"), part, 0o600); err != nil {
					r.t.Fatal(err)
				}
				pass(20 * time.Millisecond)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *running) {
				kept := harness.ECKey(t)
				leaked := harness.ECKey(t)
				g := r.key("g")
				added := r.key("added")
				r.write("b", harness.PublicPEM(kept, leaked))
				r.configure(fromFile(blue, "b"), fromFile(green, "g"))
				r.startFile(Config{})
				for start := time.Now(); time.Since(start) < 30*time.Second; {
					next := time.Now().Add(300 * time.Millisecond)
					write(r, configuration(
						fmt.Sprintf("%s, revokedKeyIDs: [%q], extraMetadata: {n: %d}", fromFile(blue, "b"), leaked.ID, time.Since(start).Milliseconds()),
						fromFile("https://added.example", "added"), fromFile(green, "g"),
					))
					pass(time.Until(next))
					r.expect(blue, kept)
					r.expect(green, g)
					if time.Since(start) > 4700*time.Millisecond {
						r.expect("https://added.example", added)
					}
				}
			})
		})
	}
}

func TestAProcessThatLacksAnEntryCostsAnotherNoKey(t *testing.T) {
	for name, provider := range map[string]record.Provider{
		"a replica with another version of the file": servingFile,
		"another file": {Command: "serve", File: "other.yaml"},
		"publish":      {Command: "publish", File: "fleet.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *running) {
				retained := r.key("b")
				entry := fromFile(blue, "b") + ", keyRetention: 24h"
				r.configure(entry)
				shared := r.stored()
				r.startFile(shared)
				current := r.key("b")
				pass(time.Second)

				other := newRunning(t)
				its := shared
				its.Provider = provider
				other.key("g")
				other.configure(fromFile(green, "g"))
				other.startFile(its)
				pass(time.Hour)
				r.expect(blue, retained, current)

				r.stop()
				r.remove("b")
				if provider != servingFile {
					// A key file may also move. Among replicas, that would look like the reuse of a URL.
					r.configure(fromFile(blue, "moved") + ", keyRetention: 24h")
				}
				r.startFile(shared)
				r.expect(blue, retained, current)
			})
		})
	}
}

func TestAnAbsenceThatCannotBeStoredHoldsAndIsStoredLater(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		r.key("old")
		r.key("g")
		r.configure(fromFile(blue, "old")+", keyRetention: 24h", fromFile(green, "g"))
		r.startFile(r.stored())
		pass(time.Second)
		rename := func(from, to string) {
			if err := os.Rename(r.path(from), r.path(to)); err != nil {
				t.Fatal(err)
			}
		}
		rename("state", "away")
		r.write("state", nil)
		r.configure(fromFile(green, "g"))
		pass(time.Minute)
		rebuilt := r.key("rebuilt")
		r.configure(fromFile(blue, "rebuilt")+", keyRetention: 24h", fromFile(green, "g"))
		pass(time.Second)
		r.expect(blue, rebuilt)
		expectIn(t, r.metrics(), "issuer_discovery_state_healthy = 0\n")

		r.remove("state")
		rename("away", "state")
		pass(time.Minute)
		r.expect(blue, rebuilt)
		r.stop()
		r.startFile(r.stored())
		r.expect(blue, rebuilt)
	})
}

func TestOneKeyUnderTwoIssuersIsAWarning(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		key := r.key("keys")
		r.configure(fromFile(blue, "keys"), fromFile(green, "keys"))
		r.startFile(Config{})
		r.expect(green, key)
		expectIn(t, strings.Join(r.Status(green).Issuers[0].Warnings, "\n"), key.ID, blue)
	})
}

func TestAURLBringsNoKeyOfAnEntrysEarlierSources(t *testing.T) {
	const retains = ", keyRetention: 24h"
	eachWay(t, func(r *running, apply func(...string)) {
		r.key("earlier")
		a := r.key("a")
		g := r.key("g")
		apply(fromFile(blue, "earlier")+retains, fromFile(green, "g")+retains)
		apply(fromFile(blue, "a")+retains, fromFile(green, "g")+retains)
		apply(fromFile(green, "a")+retains, fromFile(blue, "g")+retains)
		r.expect(blue, g)
		r.expect(green, a)
	})
}

func TestTheIssuerOfFlagsIsSetAsideWhileAnotherRunsInItsPlace(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		var key *harness.Key
		for _, url := range []string{blue, green, blue} {
			key = r.key(path.Base(url))
			keyFile := config.Source{File: r.path(path.Base(url))}
			issuer := config.Issuer{URLs: []issuerurl.Address{issuerurl.Address(url)}, Sources: []config.Source{keyFile}, KeyRetention: time.Hour}
			if err := r.startFlags(r.stored(), issuer); err != nil {
				t.Fatal(err)
			}
			pass(time.Second)
			r.expect(url, key)
			r.stop()
		}
	})
}

// hungSource stands for a key file on a network file system that has stopped answering.
type hungSource struct{ released chan struct{} }

func (hungSource) Name() string { return "hung" }

func (h hungSource) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	<-h.released
	return jwks.Reading{}, nil
}

func TestAReadThatHangsHoldsUpNeitherAnEditNorARevocation(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		key := r.key("b")
		hung := hungSource{make(chan struct{})}
		defer close(hung.released)
		issuers := []*config.Issuer{
			{URLs: []issuerurl.Address{blue}, Sources: []config.Source{{File: r.path("b")}}},
			{URLs: []issuerurl.Address{green}, Sources: []config.Source{{Prebuilt: hung}}},
		}
		r.create(Config{})
		r.run(config.List{Issuers: issuers}.Update())
		pass(time.Second)
		r.Apply(config.List{Issuers: issuers[:1]}.UpdateFrom(config.List{Issuers: issuers}))
		r.Revoke([]revocation.Entry{{Text: key.ID}}, nil)
		r.expect(blue)
	})
}

func TestARevocationInAPastedEntryCounts(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		entry := fromFile(blue, "b")
		revoking := fmt.Sprintf("%s, revokedKeyIDs: [%q]", entry, r.key("b").ID)
		r.configure(entry)
		r.startFile(Config{})
		for _, entries := range [][]string{{entry, revoking}, {revoking + ", id: blue"}, {revoking}} {
			r.configure(entries...)
			pass(time.Minute)
			r.expect(blue)
		}
	})
}
