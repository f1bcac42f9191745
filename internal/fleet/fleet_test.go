package fleet

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// These tests run on synctest's clock, so "within a second" is exact however busy the machine is.
func onFakeClock(t *testing.T, test func(*testing.T, *running)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRunning(t)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestRequestsAreRoutedByHostAndPath(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		r.configure(
			fromFile(blue, "b")+", hosts: [in.svc], additionalURLs: ['https://old.example']",
			fromFile(green, "g")+", jwksURI: 'https://cdn.example/green.json'",
		)
		r.startFile(Config{})
		for _, issuer := range []string{blue, "https://OIDC.example.:8443/blue", blue + "/", "https://in.svc/blue", "https://old.example"} {
			r.expect(issuer, b)
		}
		r.expect(green, g)
		expectIn(t, r.get("https://cdn.example/green.json").Body.String(), g.ID)
		expectIn(t, r.get("https://old.example"+route.ConfigurationPath).Body.String(), `"issuer":"https://old.example"`)
		expectIn(t, r.get("https://in.svc/blue"+route.ConfigurationPath).Body.String(), `"issuer":"`+blue+`"`)
		for _, issuer := range []string{
			"https://other.example/blue", "https://in.svc/green", "https://oidc.example/Blue",
			"https://oidc.example/green/../blue", "https://cdn.example/blue",
		} {
			r.expectCode(issuer+route.JWKSPath, http.StatusNotFound)
		}
		expectIn(t, r.metrics(), "issuer_discovery_requests_total 404 other = 5\n")
	})
}

func TestABadKeyFileAffectsOnlyItsIssuer(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		r.startFile(Config{})
		expectIn(t, fmt.Sprint(r.Ready()), "no keys have arrived yet", r.path("b"))
		b := r.key("b")
		pass(time.Second)
		if r.Ready() != nil {
			t.Errorf("not ready with one issuer's keys: %v", r.Ready())
		}
		r.expect(blue, b)
		r.expectCode(green+route.JWKSPath, http.StatusServiceUnavailable)

		g := r.key("g")
		r.write("b", []byte("garbage"))
		pass(time.Second)
		r.expect(blue, b)
		r.expect(green, g)
		expectIn(t, r.Status(blue).Issuers[0].Sources[0].Error, "holds no key")
	})
}

func TestOneKeyChangeTouchesOneIssuer(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		r.key("b")
		r.key("g")
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		var changed []string
		r.changed = func(issuer *Issuer) {
			if time.Now().Second() > 0 {
				changed = append(changed, string(issuer.URL()))
			}
		}
		r.startFile(Config{})
		pass(time.Second)
		next := r.key("g")
		pass(time.Minute)
		r.expect(green, next)
		if len(changed) != 1 || changed[0] != green {
			t.Errorf("changed: %q", changed)
		}
	})
}

func TestAnEditLeavesUntouchedIssuersRunningAndARemovedOneNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		r.configure(fromFile(blue, "b"))
		r.startFile(r.stored())
		pass(time.Second)
		untouched := r.Issuers()[0]
		beforeEdit := goleak.IgnoreCurrent()

		r.configure(fromFile(green, "g"), fromFile(blue, "b"))
		pass(time.Second)
		r.expect(green, g)
		expectIn(t, r.metrics(), "issuer_discovery_keys "+green+" active = 1\n")

		r.configure(fromFile(blue, "b"))
		pass(time.Second)
		r.expect(blue, b)
		r.expectCode(green+route.JWKSPath, http.StatusNotFound)
		if r.Issuers()[0] != untouched || strings.Contains(r.metrics(), green) {
			t.Errorf("restarted: %t; metrics:\n%s", r.Issuers()[0] != untouched, r.metrics())
		}
		goleak.VerifyNone(t, beforeEdit)
	})
}

func TestABadEditChangesNothingAndIsReported(t *testing.T) {
	for want, edit := range map[string]func(*running){
		`unknown field "retention"`: func(r *running) { r.configure(fromFile(blue, "g")+", retention: 1h", fromFile(green, "g")) },
		"is empty":                  func(r *running) { r.write("fleet.yaml", nil) },
		"fleet.yaml: no such file":  func(r *running) { r.remove("fleet.yaml") },
		"refused by the command":    func(r *running) { r.configure(fromFile(blue, "g")+", publishTo: x", fromFile(green, "g")) },
	} {
		onFakeClock(t, func(t *testing.T, r *running) {
			b := r.key("b")
			g := r.key("g")
			r.configure(fromFile(blue, "b"), fromFile(green, "g"))
			r.rule = func(e config.Entry) ([]config.Claim, error) {
				if e.PublishTo != "" {
					return nil, errors.New("refused by the command")
				}
				return nil, nil
			}
			r.startFile(Config{})
			edit(r)
			pass(time.Minute)
			r.expect(blue, b)
			r.expect(green, g)
			expectIn(t, strings.Join(r.Status("").Problems, "\n"), want)
			expectIn(t, r.metrics(), "issuer_discovery_configuration_applied = 0\n")

			r.configure(fromFile(blue, "b"), fromFile(green, "g"))
			pass(time.Second)
			expectIn(t, r.metrics(), "issuer_discovery_configuration_applied = 1\n")
		})
	}
}

func TestAnEntryKeepsItsKeysUntilItsNewSourcesAnswerAndHoldsUpNoOther(t *testing.T) {
	for source, want := range map[string]string{"file: {path: late}": "late: no such file", "apiserver: {kubeconfig: typo}": "typo"} {
		onFakeClock(t, func(t *testing.T, r *running) {
			kept := harness.ECKey(t)
			leaked := harness.ECKey(t)
			g := r.key("g")
			r.write("b", harness.PublicPEM(kept, leaked))
			r.configure(fromFile(blue, "b"), fromFile(green, "g"))
			r.startFile(Config{})
			r.configure(
				fmt.Sprintf("url: %q, sources: [{%s}], revokedKeyIDs: [%q]", blue, source, leaked.ID),
				fmt.Sprintf("%s, revokedKeyIDs: [%q]", fromFile(green, "g"), g.ID),
			)
			pass(time.Second)
			r.expect(blue, kept)
			r.expect(green)
			pass(time.Second)
			expectIn(t, strings.Join(r.Status("").Problems, "\n"), blue+" keeps its old sources", want)
			held := r.Issuers()[0]
			pass(time.Minute)
			if r.Issuers()[0] != held {
				t.Error("each new try restarts the issuer")
			}
			if strings.HasPrefix(source, "file") {
				late := r.key("late")
				pass(10 * time.Second)
				r.expect(blue, late)
				expectIn(t, r.metrics(), "issuer_discovery_configuration_applied = 1\n")
			}
		})
	}
}

func TestAHalfWrittenFileRemovesNoIssuer(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.key("b")
		g := r.key("g")
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		r.startFile(Config{})
		for range 40 {
			r.configure(fromFile(blue, "b"))
			pass(300 * time.Millisecond)
			r.expect(green, g)
			r.configure(fromFile(blue, "b"), fromFile(green, "g"))
			pass(700 * time.Millisecond)
		}
	})
}

func TestAnEditedIssuerKeepsItsKeysAndTheirClocks(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		old := r.key("b")
		r.configure(fromFile(blue, "b") + ", keyRetention: 1m")
		r.startFile(Config{})
		current := r.key("b")
		pass(30 * time.Second)
		r.remove("b")
		r.configure(fromFile(green, "b") + ", keyRetention: 1m, additionalURLs: ['" + blue + "']")
		pass(29 * time.Second)
		r.expect(green, old, current)
		pass(2 * time.Second)
		r.expect(blue, current)

		r.configure(fromFile(green, "b") + ", revokedKeyIDs: ['" + current.ID + "']")
		pass(time.Second)
		r.expect(green)
	})
}

// eachWay applies a series of configurations as live edits, and again as restarts.
func eachWay(t *testing.T, test func(r *running, apply func(entries ...string))) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *running) {
				test(r, func(entries ...string) {
					if restart && r.stop != nil {
						r.stop()
					}
					r.configure(entries...)
					if restart || r.stop == nil {
						r.startFile(r.stored())
					}
					pass(time.Second)
				})
			})
		})
	}
}

func retaining(file string, urls ...string) string {
	return fmt.Sprintf("%s, keyRetention: 30s, additionalURLs: [%s]", fromFile(urls[0], file), strings.Join(urls[1:], ", "))
}

func TestAURLThatMovesToAnotherTenantBringsNoKeysAlong(t *testing.T) {
	const moving = "https://moving.example"
	eachWay(t, func(r *running, apply func(...string)) {
		b := r.key("b")
		g := r.key("g")
		apply(retaining("b", moving))
		apply(retaining("b", blue, moving))
		apply(retaining("b", blue), retaining("g", green, moving))
		pass(15 * time.Second)
		r.expect(blue, b)
		r.expect(green, g)
		r.expect(moving, g)
	})
}

func TestAChangeOfIssuerForgetsNothingAndItsRollbackRevivesNothing(t *testing.T) {
	eachWay(t, func(r *running, apply func(...string)) {
		r.key("keys")
		apply(retaining("keys", blue))
		apply(retaining("keys", green, blue))
		retained := r.key("keys")
		pass(time.Minute)
		apply(retaining("keys", blue, green))
		r.expect(blue, retained)

		current := r.key("keys")
		pass(time.Second)
		r.remove("keys")
		apply(retaining("keys", green))
		r.expect(green, retained, current)
	})
}

func TestARemovedIssuersKeysAreNotRetainedByALaterOne(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.key("g")
		r.key("destroyed")
		r.configure(fromFile(green, "g"), retaining("destroyed", blue))
		r.startFile(r.stored())
		r.configure(fromFile(green, "g"))
		pass(time.Minute)
		rebuilt := r.key("rebuilt")
		r.configure(fromFile(green, "g"), retaining("rebuilt", blue))
		pass(time.Second)
		r.expect(blue, rebuilt)
	})
}

func TestAMisspeltFingerprintStillRevokesItsKey(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		padded := harness.ECKey(t)
		first := harness.ECKey(t)
		second := harness.ECKey(t)
		kept := harness.ECKey(t)
		r.write("b", harness.PublicPEM(padded, first, second, kept))
		standard := strings.NewReplacer("-", "+", "_", "/").Replace(padded.ID) + "="
		r.configure(fmt.Sprintf("%s, revokedKeyIDs: [%q, %q]", fromFile(blue, "b"), standard, first.ID+second.ID))
		r.startFile(Config{})
		r.expect(blue, kept)
		if len(r.Status(blue).Issuers[0].Warnings) > 0 {
			t.Errorf("warnings: %q", r.Status(blue).Issuers[0].Warnings)
		}
	})
}

func TestARevocationAppliesWithinASecondAndOutlastsABadFile(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		a := harness.ECKey(t)
		b := harness.ECKey(t)
		r.write("keys", harness.PublicPEM(a, b))
		r.write("revoked", nil)
		described := config.Issuer{URLs: []issuerurl.Address{blue}, Sources: []config.Source{{File: r.path("keys")}}}
		if err := r.startFlags(Config{}, described); err != nil {
			t.Fatal(err)
		}
		r.write("revoked", []byte(a.ID+"\nmisspelt\n"))
		pass(time.Second)
		r.expect(blue, b)
		expectIn(t, r.Status("").Issuers[0].Warnings[0], "revoked: line 2 (misspelt) matches no known key")

		// An editor truncates the file before it writes it.
		r.write("revoked", nil)
		pass(400 * time.Millisecond)
		r.expect(blue, b)
		r.remove("revoked")
		pass(time.Minute)
		r.expect(blue, b)
		expectIn(t, r.Status("").Issuers[0].Problems[0], "no such file")

		r.write("revoked", []byte("a bad line\n"+b.ID))
		pass(time.Second)
		r.expect(blue)
		expectIn(t, r.metrics(), "issuer_discovery_configuration_applied = 0\n", "issuer_discovery_keys "+blue+" revoked = 2\n")

		r.write("revoked", []byte(b.ID))
		pass(time.Minute)
		r.expect(blue)
		expectIn(t, r.metrics(), "issuer_discovery_configuration_applied = 1\n")
	})
}

func TestStateCarriesKeysAndRetentionOverARestart(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		issuer := config.Issuer{URLs: []issuerurl.Address{blue}, Sources: []config.Source{{File: r.path("keys")}}, KeyRetention: time.Minute}
		if err := r.startFlags(r.stored(), issuer); err == nil || !strings.Contains(err.Error(), "no such file") {
			t.Fatalf("a missing key file that isn't remembered gives %v", err)
		}
		old := r.key("keys")
		if err := r.startFlags(r.stored(), issuer); err != nil {
			t.Fatal(err)
		}
		current := r.key("keys")
		pass(20 * time.Second)
		r.stop()
		r.remove("keys")
		pass(20 * time.Second)
		if err := r.startFlags(r.stored(), issuer); err != nil {
			t.Fatal(err)
		}
		r.expect(blue, old, current)
		pass(21 * time.Second)
		r.expect(blue, current)
	})
}

func TestAStartDuringARewriteForgetsNoKey(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		a := harness.ECKey(t)
		b := harness.ECKey(t)
		r.write("keys", a.PublicPEM)
		if err := os.Chtimes(r.path("keys"), time.Time{}, time.Now()); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(filewatch.DebounceTime/2, func() { r.write("keys", harness.PublicPEM(a, b)) })
		r.configure(fromFile(blue, "keys"))
		r.startFile(r.stored())
		r.expect(blue, a, b)
	})
}

func TestARollbackUndoesAnEditThatWasPartlyApplied(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		b := r.key("b")
		g := r.key("g")
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		r.startFile(Config{})
		r.configure(fromFile(blue, "typo"))
		pass(time.Second)
		r.expectCode(green+route.JWKSPath, http.StatusNotFound)

		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		pass(time.Second)
		r.expect(blue, b)
		r.expect(green, g)
	})
}
