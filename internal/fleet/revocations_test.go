package fleet

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// look is long enough for every process to have looked at its stores, and for what that has changed to be stored.
const look = 25 * time.Second

// leak writes two keys to a file, and an empty revocation list.
func (r *running) leak(name string) (leaked, kept *harness.Key) {
	leaked = harness.ECKey(r.t)
	kept = harness.ECKey(r.t)
	r.write(name, harness.PublicPEM(leaked, kept))
	r.write("revoked", nil)
	return leaked, kept
}

// revokeAndRevert puts a key on the list for a second.
func (r *running) revokeAndRevert(key *harness.Key) {
	r.write("revoked", []byte(key.ID+"\n"))
	pass(time.Second)
	r.write("revoked", nil)
	pass(time.Second)
}

func remembered(t *testing.T, stores ...state.Store) []state.Remembered {
	t.Helper()
	all, err := state.ListRevocations(t.Context(), stores)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func unrevokeAll(t *testing.T, stores ...state.Store) {
	t.Helper()
	if err := state.Unrevoke(t.Context(), stores, remembered(t, stores...)); err != nil {
		t.Fatal(err)
	}
}

func TestARevocationOutlastsItsLineAndARestartUntilItIsUndone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		leaked, kept := r.leak("b")
		r.configure(fromFile(blue, "b") + ", id: first")
		r.startFile(r.stored())
		r.revokeAndRevert(leaked)
		pass(time.Minute)
		r.expect(blue, kept)

		r.stop()
		r.configure(fromFile(blue, "b") + ", id: restored")
		r.startFile(r.stored())
		r.expect(blue, kept)

		unrevokeAll(t, r.stored().Stores...)
		pass(look)
		r.expect(blue, leaked, kept)

		r.revokeAndRevert(leaked)
		pass(look)
		r.expect(blue, kept)
	})
}

func TestAKeyThatIsStillOnAListStaysRevokedThroughAnUndo(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		leaked, kept := r.leak("b")
		r.configure(fmt.Sprintf("%s, revokedKeyIDs: [%q]", fromFile(blue, "b"), leaked.ID))
		r.startFile(r.stored())
		pass(time.Second)
		unrevokeAll(t, r.stored().Stores...)
		pass(look)
		r.configure(fromFile(blue, "b"))
		pass(look)
		r.expect(blue, kept)
	})
}

func TestAnUndoInEitherOfTwoStoresCounts(t *testing.T) {
	for n := range 2 {
		onFakeClock(t, func(t *testing.T, r *running) {
			both := Config{Stores: []state.Store{state.Directory(r.path("one")), state.Directory(r.path("two"))}}
			leaked, kept := r.leak("b")
			r.configure(fromFile(blue, "b"))
			r.startFile(both)
			r.revokeAndRevert(leaked)
			r.stop()

			unrevokeAll(t, both.Stores[n])
			r.startFile(both)
			pass(look)
			r.expect(blue, leaked, kept)
			if left := remembered(t, both.Stores[1-n]); len(left) > 0 {
				t.Errorf("the other store still has %v", left)
			}
		})
	}
}

func TestAnEarlierUndoDoesNotEndARevocationThatWasMadeWhileTheStoreWasAway(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		leaked, kept := r.leak("b")
		r.configure(fromFile(blue, "b"))
		r.startFile(r.stored())
		r.revokeAndRevert(leaked)
		r.stop()
		unrevokeAll(t, r.stored().Stores...)

		r.startFile(r.storedAfter(time.Minute))
		r.revokeAndRevert(leaked)
		pass(2 * time.Minute)
		r.expect(blue, kept)
	})
}

func TestRestartsAddNothingToTheStoredRevocationsAndOtherTextIsNeverStored(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		leaked, _ := r.leak("b")
		r.write("revoked", []byte(leaked.ID+"\nhunter2\n"))
		r.configure(fromFile(blue, "b"))
		for range 3 {
			r.startFile(r.stored())
			pass(look)
			r.stop()
		}
		if all := remembered(t, r.stored().Stores...); len(all) != 1 || all[0].Fingerprint != leaked.ID {
			t.Errorf("got %+v", all)
		}
		for _, path := range r.recordFiles() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), "hunter2") {
				t.Errorf("%s has %s", path, content)
			}
		}
	})
}

func TestAnIssuerObeysEachOfItsURLsAndCopiesNothingBetweenThem(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		leaked, kept := r.leak("b")
		r.configure(fromFile(blue, "b"))
		r.startFile(r.stored())
		r.revokeAndRevert(leaked)

		r.configure(fromFile(green, "b") + ", additionalURLs: [" + blue + "]")
		pass(look)
		r.expect(green, kept)
		r.configure(fromFile(green, "b"), fromFile(blue, "b"))
		pass(look)
		r.expect(green, leaked, kept)
		r.expect(blue, kept)
	})
}

func TestOneMoreLineWakesOnlyTheIssuerThatItMatches(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		leaked, _ := r.leak("b")
		earlier, _ := r.leak("g")
		r.write("revoked", []byte(earlier.ID+"\n"))
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		var woken harness.Buffer
		r.changed = func(issuer *Issuer) { fmt.Fprintln(&woken, issuer.URL()) }
		r.startFile(Config{})
		// The second read of a source that lists a revoked key is news too.
		pass(2 * r.config.RefreshInterval)
		before := len(woken.String())

		r.write("revoked", []byte(earlier.ID+"\n"+leaked.ID+"\n"))
		pass(time.Second)
		if got := slices.Compact(strings.Fields(woken.String()[before:])); !slices.Equal(got, []string{blue}) {
			t.Errorf("woke %q", got)
		}
	})
}

func TestAHalfWrittenIDRevokesNoKeyWhoseIDItStartsWith(t *testing.T) {
	for name, write := range map[string]func(r *running, id string){
		"the list": func(r *running, id string) { r.write("revoked", []byte(id)) },
		"an entry": func(r *running, id string) {
			r.write("fleet.yaml", fmt.Appendf(configuration(), "- url: %s\n  sources: [{file: {path: b}}]\n  revokedKeyIDs:\n  - %s", blue, id))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(_ *testing.T, r *running) {
				r.write("revoked", nil)
				r.write("b", namedKeys("key-1", "key-10"))
				r.configure(fromFile(blue, "b"))
				r.startFile(Config{})
				write(r, "key-1")
				pass(300 * time.Millisecond)
				write(r, "key-10")
				pass(time.Second)
				r.expect(blue, &harness.Key{ID: "key-1"})
			})
		})
	}
}

func TestAnAnnotationsRevocationOutlastsARestoredSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		old := harness.ECKey(t)
		key := harness.ECKey(t)
		r.startFile(r.stored())
		r.putData("a/blue", harness.PublicPEM(old, key), old.ID+" # replaced by "+key.ID)
		pass(time.Second)
		r.expect(tenantURL("a/blue"), key)

		r.cluster.Delete("a", "blue-sa")
		pass(time.Minute)
		r.stop()
		r.putData("a/blue", harness.PublicPEM(old, key), "")
		r.startFile(r.stored())
		pass(time.Second)
		r.expect(tenantURL("a/blue"), key)
		if len(r.cluster.Events()) > 0 {
			t.Errorf("the Events are %s", r.events())
		}
	})
}

func TestATenantsRevocationBindsNoEntryAndNoOtherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := harness.ECKey(t)
		inNamespace := func(namespace string) {
			r.templates = "{objects: {kind: Secret, nameSuffix: -sa, key: key, namespaces: [" + namespace + "]}, url: 'https://oidc.example/{name}'}"
		}
		r.putData("a/blue", key.PublicPEM, key.ID)
		r.putData("b/blue", key.PublicPEM, "")
		inNamespace("a")
		r.configure()
		r.startFile(r.stored())
		pass(time.Second)
		r.expect(blue)

		inNamespace("b")
		r.configure()
		pass(look)
		r.expect(blue, key)

		r.write("blue.pub", key.PublicPEM)
		r.configure(fromFile(blue, "blue.pub"))
		pass(look)
		r.expect(blue, key)
	})
}

func TestATenantsRevocationsAreBoundedAndPushOutNeitherAnOperatorsNorOneThatIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		needed := harness.ECKey(t)
		operators := harness.ECKey(t)
		good := harness.ECKey(t)
		r.templates = strings.Replace(objectTemplate, ", keyRetention: 1h", "", 1)
		r.configure()
		r.write("revoked", nil)
		r.startFile(r.stored())
		r.putData("a/blue", harness.PublicPEM(needed, operators, good), needed.ID)
		pass(time.Second)
		r.revokeAndRevert(operators)
		for range 200 {
			key := harness.ECKey(t)
			r.putData("a/blue", harness.PublicPEM(needed, good, key), key.ID)
			pass(time.Second)
		}
		r.putData("a/blue", harness.PublicPEM(needed, operators, good), "")
		pass(look)
		r.expect(tenantURL("a/blue"), good)
		if all := remembered(t, r.stored().Stores...); len(all) != 191 {
			t.Errorf("%d revocations are stored, want the operator's and 190", len(all))
		}
	})
}

func TestATenantIsToldOfAnEntryThatRevokesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := harness.ECKey(t)
		r.startFile(Config{})
		r.putData("a/blue", key.PublicPEM, "misspelt")
		pass(time.Minute)
		expectIn(t, r.events(),
			"a/blue-sa RevocationWarning: the annotation issuer-discovery/revoked-key-ids: line 1 (misspelt) matches no known key")
		if len(r.cluster.Events()) != 1 {
			t.Errorf("the Events are %s", r.events())
		}
	})
}

func TestWhatIsKeptOfDeletedObjectsIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		key := harness.ECKey(t)
		r.startFile(Config{})
		churn := func(namespace string, count int) {
			for n := range count {
				r.putData(fmt.Sprint(namespace, "/n", n), key.PublicPEM, key.ID)
				pass(time.Millisecond)
			}
			pass(time.Second)
			for n := range count {
				r.cluster.Delete(namespace, fmt.Sprint("n", n, "-sa"))
				pass(time.Millisecond)
			}
			pass(time.Second)
		}
		churn("b", 1)
		churn("a", ending.MaxEndedPerNamespace+50)
		kept := 0
		for n := range ending.MaxEndedPerNamespace + 50 {
			url := issuerurl.Address(tenantURL(fmt.Sprint("a/n", n)))
			kept += len(r.revocations.Of(state.Scope{URLs: []issuerurl.Address{url}, Namespace: "a"}))
		}
		if records := len(r.freeRecords()); records != ending.MaxEndedPerNamespace+1 || kept != ending.MaxEndedPerNamespace {
			t.Errorf("%d records, and %d of the one namespace's revocations", records, kept)
		}

		r.putData("b/n0", key.PublicPEM, "")
		pass(time.Second)
		r.expect(tenantURL("b/n0"))
		r.expectCode(tenantURL("b/n0")+route.JWKSPath, http.StatusOK)
	})
}

func TestARecordOfRevocationsThatCannotBeReadBringsNoKeyBack(t *testing.T) {
	for _, content := range []string{"{", `{"version":4}`} {
		onFakeClock(t, func(t *testing.T, r *running) {
			leaked, kept := r.leak("b")
			r.configure(fromFile(blue, "b"))
			r.startFile(r.stored())
			r.revokeAndRevert(leaked)
			// The other key has been withdrawn too, but not revoked.
			r.write("b", leaked.PublicPEM)
			pass(time.Second)
			r.stop()

			name := "state/" + state.RecordName(blue) + state.RevocationsSuffix + ".json"
			r.write(name, []byte(content))
			added := harness.ECKey(t)
			r.write("b", harness.PublicPEM(leaked, kept, added))
			r.startFile(r.stored())
			r.expect(blue, kept, added)
			pass(look)
			r.expect(blue, kept, added)
			expectIn(t, fmt.Sprint(r.Status("").Problems), name)

			r.remove(name)
			pass(look)
			r.expect(blue, leaked, kept, added)
		})
	}
}

func TestAnEntryThatCannotBeIdentifiedRevokesNoOtherClustersKeyOfTheSameID(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.write("b", namedKeys("key-1", "key-2"))
		r.write("g", namedKeys("key-3", "key-1"))
		whole := []string{fromFile(blue, "b"), fromFile(green, "g")}
		r.configure(whole...)
		r.startFile(Config{})
		r.configure("revokedKeyIDs: [key-1]")
		pass(time.Second)
		r.configure(strings.Replace(whole[0], "url", "ulr", 1)+", revokedKeyIDs: [key-1]", strings.Replace(whole[1], "url", "ulr", 1))
		pass(time.Second)
		r.expect(blue, &harness.Key{ID: "key-2"})
		r.expect(green, &harness.Key{ID: "key-1"}, &harness.Key{ID: "key-3"})
	})
}

func TestAnEntryWithOnlyAKeyIDRevokesNoTenantsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.putData("a/blue", namedKeys("key-1"), "")
		r.startFile(Config{})
		pass(time.Second)
		r.write("fleet.yaml", configuration("revokedKeyIDs: [key-1]"))
		pass(time.Second)
		r.expect(tenantURL("a/blue"), &harness.Key{ID: "key-1"})
	})
}

func TestAListReachesAnIssuerThatHasBeenRemoved(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		leaked, kept := r.leak("b")
		r.key("g")
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		r.startFile(Config{})
		r.configure(fromFile(green, "g"))
		pass(time.Second)
		r.revokeAndRevert(leaked)
		r.configure(fromFile(blue, "b"), fromFile(green, "g"))
		pass(time.Second)
		r.expect(blue, kept)
	})
}

func TestATenantCannotMakeOperatorsRevocationsWithoutBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.templates = strings.Replace(objectTemplate, ", keyRetention: 1h", "", 1)
		r.configure()
		r.write("revoked", []byte("key-1\n"))
		r.startFile(Config{})
		for n := range 400 {
			r.putData("a/blue", render.JWKS(testkeys.Set(testkeys.Named("key-1", n))), "")
			pass(100 * time.Millisecond)
		}
		r.expect(tenantURL("a/blue"))
		if got := len(r.Issuers()[0].Revoked()); got > 2*190+64 {
			t.Errorf("%d keys are revoked", got)
		}
		if got := len(r.revocations.Of(state.Scope{URLs: []issuerurl.Address{issuerurl.Address(tenantURL("a/blue"))}})); got != 190 {
			t.Errorf("%d revocations are the operator's", got)
		}
	})
}
