package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/memorystore"
)

const (
	stock          = "https://kubernetes.default.svc.cluster.local"
	sharing        = ", tokenIssuer: '" + stock + "'"
	sharedTemplate = "{objects: {kind: Secret, key: key}, url: 'https://oidc.example/{namespace}/{name}'" + sharing + "}"
	early, late    = "https://oidc.example/a/early", "https://oidc.example/b/late"
)

// expectSigner takes the issuer's URL, "nobody" if a review would refuse the key's tokens, or "unknown" if it would answer 503.
func (r *running) expectSigner(key *harness.Key, want string) {
	r.t.Helper()
	signer, found := r.Signer(stock, key.ID)
	_, isPublished := signer.Keys.Lookup(key.ID)
	got := "nobody"
	switch {
	case found && !signer.Ready:
		got = "unknown"
	case isPublished:
		got = string(signer.URLs[0])
	}
	if got != want {
		r.t.Errorf("the key is %s's, want %s", got, want)
	}
}

func (r *running) problemsOfLate() string {
	return strings.Join(r.Status(late).Issuers[0].Problems, "\n")
}

func withSharedTemplate(t *testing.T) *running {
	r := newRunning(t)
	r.cluster = fakecluster.New()
	r.templates = sharedTemplate
	r.configure()
	return r
}

func TestATokenIssuerIsNamedAtTheFirstURLAndClaimsNoRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		r.key("b")
		r.key("g")
		greenEntry := fromFile(green, "g") + sharing
		r.configure(fromFile(blue, "b")+sharing+", additionalURLs: ['https://old.example']", greenEntry)
		r.startFile(Config{})
		for range 2 {
			expectIn(t, r.get(blue+route.ConfigurationPath).Body.String(), `"issuer":"`+stock+`","jwks_uri":"`+blue+route.JWKSPath)
			expectIn(t, r.get("https://old.example"+route.ConfigurationPath).Body.String(), `"issuer":"https://old.example"`)
			r.expectCode(stock+route.JWKSPath, http.StatusNotFound)
			// A relying party that checks the name must still take the empty set of an issuer that has ended.
			r.configure(greenEntry)
			pass(2 * time.Hour)
			r.expect(blue)
		}
	})
}

func TestACopiedKeyIsAProblemUntilItsCopyGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := harness.ECKey(t)
		own := harness.ECKey(t)
		r.cluster.Put("a", "early", key.PublicPEM, "")
		r.startFile(Config{})
		pass(time.Second)
		r.cluster.Put("b", "late", slices.Concat(own.PublicPEM, key.PublicPEM), "")
		pass(time.Minute)
		r.expectSigner(key, early)
		r.expectSigner(own, late)
		expectIn(t, r.problemsOfLate(), key.ID+" belongs to "+early)
		expectIn(t, r.metrics(), "issuers degraded = 1", "issuers healthy = 1")
		if count := strings.Count(r.log.String(), "belongs to"); count != 1 || r.Status("").OK() {
			t.Errorf("it is logged %d times, and the check passes: %t", count, r.Status("").OK())
		}

		r.cluster.Put("a", "early", key.PublicPEM, key.ID)
		pass(time.Second)
		r.expectSigner(key, "nobody")
		expectIn(t, r.problemsOfLate(), early+", which has withdrawn it")

		// The server can't know which of the two had the key by right. So deleting one is how the operator says it.
		r.cluster.Delete("a", "early")
		pass(time.Second)
		r.expectSigner(key, late)
		if problems := r.problemsOfLate(); problems != "" {
			t.Error(problems)
		}
	})
}

func TestANewIDFreesAKeyThatAnEntryHadByMistake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		key := r.key("b")
		r.configure(fromFile(blue, "b") + sharing + ", id: one")
		r.startFile(r.stored())
		pass(time.Second)
		r.write("g", key.PublicPEM)
		r.key("b")
		for _, step := range [][2]string{{"one", "nobody"}, {"two", green}} {
			r.configure(fromFile(blue, "b")+sharing+", id: "+step[0], fromFile(green, "g")+sharing)
			pass(time.Minute)
			r.expectSigner(key, step[1])
		}
	})
}

func TestKeysThatAreFoundTogetherHaveNoOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		cloned := harness.ECKey(t)
		ofEntry := r.key("b")
		r.templates = strings.Replace(sharedTemplate, "key: key", "key: key, namespaces: [a, b]", 1)
		r.configure(fromFile(blue, "b") + sharing)
		r.cluster.Put("a", "early", slices.Concat(cloned.PublicPEM, ofEntry.PublicPEM), "")
		r.cluster.Put("b", "late", cloned.PublicPEM, "")
		r.cluster.ConnectDelay = time.Second
		for range 2 {
			r.startFile(r.stored())
			r.expectSigner(cloned, "unknown")
			pass(time.Minute)
			r.expectSigner(cloned, "nobody")
			r.expectSigner(ofEntry, blue)
			expectIn(t, r.problemsOfLate(), "also listed by "+early+", and is nobody's")
			r.stop()
		}
	})
}

func TestASourceCannotWaitForANeighboursKeyAndThenTie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := harness.ECKey(t)
		r.cluster.Put("a", "early", key.PublicPEM, "")
		r.cluster.Put("b", "late", []byte("no key"), "")
		r.startFile(Config{})
		pass(time.Second)
		r.expectSigner(harness.ECKey(t), "nobody")
		r.cluster.Put("b", "late", key.PublicPEM, "")
		pass(time.Second)
		r.expectSigner(key, early)
	})
}

func TestObjectsThatAreListedLateDoNotTieWithThoseOfTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := harness.ECKey(t)
		r.cluster.SetDown(true)
		r.startFile(Config{})
		pass(time.Hour)
		r.cluster.Put("a", "early", key.PublicPEM, "")
		r.cluster.SetDown(false)
		pass(time.Minute)
		if batch := r.IssuerAt(early).batch; time.Since(batch) > time.Minute {
			t.Errorf("it counts as found at %v", batch)
		}
	})
}

// withCopiedKey has an entry that lists a key of its own, and one that the object a/early has published first.
func withCopiedKey(t *testing.T) (r *running, c Config, own, copied *harness.Key) {
	r = withSharedTemplate(t)
	c.Stores = []state.Store{memorystore.New(r.path("state"))}
	own = r.key("b")
	copied = harness.ECKey(t)
	r.cluster.Put("a", "early", copied.PublicPEM, "")
	r.configure(fromFile(blue, "b") + sharing)
	r.startFile(c)
	pass(time.Minute)
	r.write("b", slices.Concat(own.PublicPEM, copied.PublicPEM))
	pass(time.Minute)
	r.expectSigner(copied, early)
	return r, c, own, copied
}

func TestACopiedKeyWaitsForAStoreThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, c, own, copied := withCopiedKey(t)
		store := c.Stores[0].(*memorystore.Store)
		r.stop()
		store.SetDown(true)
		r.cluster.SetDown(true)
		r.startFile(c)
		pass(time.Minute)
		r.expectSigner(copied, "unknown")
		r.cluster.SetDown(false)
		pass(time.Minute)
		r.expectSigner(copied, "unknown")
		r.expectSigner(own, blue)
		store.SetDown(false)
		pass(time.Minute)
		r.expectSigner(copied, early)
	})
}

func TestAKeyFollowsItsObjectToANewURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, c, _, copied := withCopiedKey(t)
		r.stop()
		r.cluster.ConnectDelay = 2 * time.Second
		r.templates = strings.Replace(sharedTemplate, "oidc.example", "new.example", 1)
		r.configure(fromFile(blue, "b") + sharing)
		r.startFile(c)
		pass(time.Second)
		r.expectSigner(copied, "unknown")
		pass(time.Minute)
		r.expectSigner(copied, "https://new.example/a/early")
	})
}

func TestNoEditOfAnEntryGivesItsKeyToACopy(t *testing.T) {
	for entry, want := range map[string]string{
		fromFile(blue, "b"): "nobody",
		fromFile(blue, "b") + ", tokenIssuer: 'https://kubernetes.default.svc'": "nobody",
		fromFile(green, "b") + ", additionalURLs: ['" + blue + "']":             "nobody",
		fromFile(green, "b") + sharing:                                          green,
	} {
		synctest.Test(t, func(t *testing.T) {
			r, c, own, _ := withCopiedKey(t)
			r.cluster.Put("b", "late", own.PublicPEM, "")
			pass(time.Minute)
			r.configure(entry)
			pass(time.Minute)
			t.Log(entry)
			r.expectSigner(own, want)
			r.stop()
			r.startFile(c)
			pass(time.Minute)
			r.expectSigner(own, want)
		})
	}
}

func TestAClusterThatSignsWithAnotherNameReservesNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := r.key("b")
		r.configure(fromFile(blue, "b") + ", tokenIssuer: 'https://kubernetes.default.svc'")
		r.startFile(Config{})
		pass(time.Minute)
		r.cluster.Put("b", "late", key.PublicPEM, "")
		pass(time.Minute)
		r.expectSigner(key, late)
	})
}

func TestEachReplicaAcceptsAClusterWhileItsNewURLRollsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, c, own, _ := withCopiedKey(t)
		newer := withSharedTemplate(t)
		newer.cluster = r.cluster
		newer.configure(fromFile(green, r.path("b")) + sharing)
		newer.startFile(c)
		for range 60 {
			pass(time.Second)
			r.expectSigner(own, blue)
			newer.expectSigner(own, green)
		}
	})
}

func TestAReplicaWithAnOlderFileGivesANewEntrysKeyToNoCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, c, _, _ := withCopiedKey(t)
		newer := withSharedTemplate(t)
		newer.cluster = r.cluster
		key := newer.key("g")
		newer.configure(fromFile(blue, r.path("b"))+sharing, fromFile(green, "g")+sharing)
		newer.startFile(c)
		pass(time.Minute)
		r.cluster.Put("b", "late", key.PublicPEM, "")
		pass(time.Minute)
		newer.expectSigner(key, green)
		r.expectSigner(key, "nobody")
	})
}

func TestRemovingAnEntryFreesItsKeysAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _, own, _ := withCopiedKey(t)
		r.write("g", own.PublicPEM)
		r.configure(fromFile(green, "g") + sharing)
		pass(5 * time.Second)
		r.expectSigner(own, green)
	})
}

func TestAnIssuerWhoseURLIsATokenIssuerKeepsItsKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := r.key("hub")
		own := harness.ECKey(t)
		r.configure(fromFile(stock, "hub"))
		r.startFile(Config{})
		pass(time.Second)
		r.cluster.Put("b", "late", slices.Concat(own.PublicPEM, key.PublicPEM), "")
		pass(time.Second)
		r.expectSigner(key, stock)
		r.expectSigner(own, late)
	})
}

func TestAnUnknownKeyMayBeThatOfAnEntryWithNoKeysYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		known := r.key("b")
		key := harness.ECKey(t)
		r.configure(fromFile(blue, "b")+sharing, fromFile(green, "g")+sharing)
		r.startFile(Config{})
		r.expectSigner(known, blue)
		r.expectSigner(key, "unknown")
		r.write("g", key.PublicPEM)
		pass(time.Minute)
		r.expectSigner(key, green)
		r.expectSigner(harness.ECKey(t), "nobody")
	})
}

func TestSeniorityIsWrittenOnceAndForgottenWithItsIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSharedTemplate(t)
		key := harness.ECKey(t)
		stored := func() string {
			record, err := state.Directory(r.path("state")).Get(t.Context(), state.RecordName(early)+state.SenioritySuffix)
			if err != nil {
				t.Fatal(err)
			}
			return string(record.Data)
		}
		r.cluster.Put("a", "early", key.PublicPEM, "")
		r.startFile(r.stored())
		pass(time.Minute)
		first := stored()
		expectIn(t, first, key.ID)
		r.stop()
		r.startFile(r.stored())
		pass(time.Minute)
		if again := stored(); again != first {
			t.Errorf("a restart has changed\n%s to\n%s", first, again)
		}
		r.cluster.Delete("a", "early")
		pass(time.Minute)
		r.stop()
		pass(ending.KeepEnded)
		r.startFile(r.stored())
		pass(time.Minute)
		if left := stored(); left != "" || len(r.seniority.index.Candidates(key.ID)) > 0 {
			t.Errorf("it is still known: %s", left)
		}
	})
}

func TestAMirrorTakesEitherNameAndTwoClustersInOneEntryAreAWarning(t *testing.T) {
	r := newRunning(t)
	ca := harness.NewCA(t)
	first := harness.ECKey(t)
	second := harness.ECKey(t)
	r.write("first", kubeconfig(ca, startCluster(t, ca, stock, first)))
	r.write("twin", kubeconfig(ca, startCluster(t, ca, green, first)))
	r.write("second", kubeconfig(ca, startCluster(t, ca, stock, second)))
	entry := func(url, other string) string {
		return fmt.Sprintf("url: %q, sources: [{apiserver: {kubeconfig: first}}, {apiserver: {kubeconfig: %s}}]", url, other)
	}
	r.configure(entry(blue, "second")+sharing, entry(green, "twin")+sharing)
	r.startFile(Config{})
	harness.Eventually(t, "every mirror has answered, and the warning is logged", func() error {
		for _, issuer := range r.Issuers() {
			if silent := issuer.silentSources(); len(silent) > 0 || !strings.Contains(r.log.String(), "look like two clusters") {
				return fmt.Errorf("%q are silent, and the log has:\n%s", silent, r.log.String())
			}
		}
		return nil
	})
	expectIn(t, fmt.Sprint(r.Status(blue).Issuers[0].Warnings), "look like two clusters", "tokenIssuer")
	if warnings := fmt.Sprint(r.Status(green).Issuers[0].Warnings); strings.Contains(warnings, "two clusters") {
		t.Error(warnings)
	}
}
