package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// awayStore can't be listed before some time.
type awayStore struct {
	state.Store
	from time.Time
}

func (s awayStore) List(ctx context.Context, known state.Known) (map[string]state.Record, error) {
	if time.Now().Before(s.from) {
		return nil, errors.New("it is away")
	}
	return s.Store.List(ctx, known)
}

func (r *running) storedAfter(delay time.Duration) Config {
	return Config{Stores: []state.Store{awayStore{r.stored().Stores[0], time.Now().Add(delay)}}}
}

// namedKeys returns a JWKS with a key for each ID.
func namedKeys(ids ...string) []byte {
	var keys []jwks.Key
	for n, id := range ids {
		keys = append(keys, testkeys.Named(id, n))
	}
	return render.JWKS(testkeys.Set(keys...))
}

// rotated runs an entry with a store through one rotation, and stops.
func (r *running) rotated(entry string) (retained, current *harness.Key) {
	retained = r.key("b")
	r.configure(entry)
	r.startFile(r.stored())
	current = r.key("b")
	pass(time.Second)
	r.stop()
	return retained, current
}

var retainingBlue = fromFile(blue, "b") + ", keyRetention: 24h"

func TestNothingIsServedUntilTheStoreHasAnswered(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		retained, current := r.rotated(retainingBlue)
		r.startFile(r.storedAfter(4 * time.Second))
		pass(3 * time.Second)
		r.expectCode(blue+route.JWKSPath, http.StatusServiceUnavailable)
		expectIn(t, fmt.Sprint(r.Ready()), "waiting up to 30s for the state", "it is away")
		if signer, _ := r.Signer(blue, ""); signer.Ready {
			t.Error("tokens can be reviewed")
		}

		pass(1200 * time.Millisecond)
		r.expect(blue, retained, current)
		expectIn(t, r.get(blue+route.JWKSPath).Header().Get("Cache-Control"), "max-age=60")
		if err := r.Ready(); err != nil {
			t.Error(err)
		}
	})
}

func TestWithoutAStoresAnswerKeysAreServedAfter30SecondsAndHardlyCached(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *running) {
		retained, current := r.rotated(retainingBlue)
		r.startFile(r.storedAfter(time.Minute))
		pass(29 * time.Second)
		r.expectCode(blue+route.JWKSPath, http.StatusServiceUnavailable)
		pass(time.Second)
		r.expect(blue, current)
		if got := r.get(blue + route.JWKSPath).Header().Get("Cache-Control"); got != "public, max-age=10" || r.Ready() != nil {
			t.Errorf("got %s, and %v", got, r.Ready())
		}

		pass(time.Minute)
		r.expect(blue, retained, current)
		expectIn(t, r.get(blue+route.JWKSPath).Header().Get("Cache-Control"), "max-age=60")
		if files := r.recordFiles(); len(files) != 1 {
			t.Errorf("the records are %q", files)
		}
	})
}

func TestKeysThatWaitForANewSourceAreShownUnderTheOneThatListedThem(t *testing.T) {
	eachWay(t, func(r *running, apply func(...string)) {
		key := r.key("b")
		apply(fromFile(blue, "b"))
		for _, mistyped := range []string{"typo", "another-typo"} {
			apply(fromFile(blue, mistyped))
			r.expect(blue, key)
			issuer := r.Status(blue).Issuers[0]
			if !slices.Equal(issuer.Keys[0].Sources, []string{"file:" + r.path("b")}) || issuer.Sources[0].Keys != 0 {
				r.t.Errorf("got %+v", issuer)
			}
		}
	})
}

func TestAURLThatIsReusedAfterARolloutBringsNoKeys(t *testing.T) {
	onFakeClock(t, func(t *testing.T, older *running) {
		older.key("b")
		older.configure(retainingBlue)
		older.startFile(older.stored())
		pass(time.Second)

		// The older replica clears the newer one's mark, and is then stopped.
		newer := newRunning(t)
		newer.key("g")
		newer.configure(fromFile(green, "g"))
		newer.startFile(older.stored())
		pass(look)
		older.stop()

		next := newRunning(t)
		rebuilt := next.key("b")
		next.configure(retainingBlue)
		next.startFile(older.stored())
		next.expect(blue, rebuilt)
	})
}

func TestAnObjectThatIsMadeAgainGetsItsRetainedKeysOnlyWithOneOfItsKeys(t *testing.T) {
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := withTemplate(t)
			retained := r.put("a/blue")
			r.startFile(r.stored())
			pass(time.Second)
			current := r.put("a/blue")
			pass(time.Second)
			r.cluster.Delete("a", "blue-sa")
			pass(time.Minute)
			if restart {
				r.stop()
				r.startFile(r.stored())
			}
			stranger := r.put("a/blue")
			pass(time.Second)
			r.expect(tenantURL("a/blue"), stranger)

			r.cluster.Delete("a", "blue-sa")
			r.putData("a/blue", current.PublicPEM, "")
			pass(time.Second)
			r.expect(tenantURL("a/blue"), retained, current)
		})
	}
}

func TestMakingAnObjectAgainAndAgainPilesUpNeitherKeysNorRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		constant := harness.ECKey(t)
		r.startFile(r.stored())
		for range 20 {
			keys := []*harness.Key{constant}
			for range 9 {
				keys = append(keys, harness.ECKey(t))
			}
			r.cluster.Delete("a", "blue-sa")
			pass(time.Second)
			r.putData("a/blue", harness.PublicPEM(keys...), "")
			pass(time.Second)
			published, _ := r.Issuers()[0].Keyring().Keys()
			if published.Len() > maxInheritedKeys || len(r.recordFiles()) != 1 {
				t.Fatalf("%d keys, and the records %q", published.Len(), r.recordFiles())
			}
		}
	})
}

func TestAStartMarksARemovedEntryThatPublishHasRunSince(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.rotated(retainingBlue)
		publishing := r.stored()
		publishing.Provider = record.Provider{Command: "publish", File: "fleet.yaml", Once: true}
		r.startFile(publishing)
		r.stop()

		r.key("g")
		r.configure(fromFile(green, "g"))
		r.startFile(r.stored())
		r.stop()
		rebuilt := r.key("rebuilt")
		r.configure(fromFile(blue, "rebuilt") + ", keyRetention: 24h")
		r.startFile(r.stored())
		r.expect(blue, rebuilt)
	})
}

func TestARunningServerPutsBackAMarkThatARestoredStateLacks(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *running) {
		r.rotated(retainingBlue)
		path := r.recordFiles()[0]
		backup := testkeys.Must(os.ReadFile(path))
		r.key("g")
		r.configure(fromFile(green, "g"))
		r.startFile(r.stored())
		pass(time.Second)
		harness.ReplaceFile(r.t, path, backup)
		pass(look)
		r.stop()

		rebuilt := r.key("b")
		r.configure(retainingBlue)
		r.startFile(r.stored())
		r.expect(blue, rebuilt)
	})
}

// downgrade leaves of the one record only the ledger, under the name that format 1 has for the URL.
func (r *running) downgrade(url string) {
	path := r.recordFiles()[0]
	var stored struct{ Ledger map[string]json.RawMessage }
	content, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(content, &stored), os.Remove(path)); err != nil {
		r.t.Fatal(err)
	}
	stored.Ledger["version"] = json.RawMessage("1")
	r.write("state/"+state.RecordName(url)+".json", testkeys.Must(json.Marshal(stored.Ledger)))
}

func TestARecordOfFormat1IsSetAsideLikeAnyOther(t *testing.T) {
	for name, c := range map[string]struct {
		id           string
		sameCluster  bool
		keysReturned int
	}{"a new cluster": {"", false, 0}, "a new id": {", id: new", true, 0}, "the same cluster": {"", true, 1}} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", restart=", restart), func(t *testing.T) {
				onFakeClock(t, func(_ *testing.T, r *running) {
					retained, current := r.rotated(retainingBlue)
					r.downgrade(blue)
					r.key("g")
					r.configure(fromFile(green, "g"))
					r.startFile(r.stored())
					pass(look)
					if !c.sameCluster {
						current = r.key("b")
					}
					if restart {
						r.stop()
					}
					r.configure(retainingBlue+c.id, fromFile(green, "g"))
					if restart {
						r.startFile(r.stored())
					}
					pass(2 * time.Second)
					r.expect(blue, []*harness.Key{current, retained}[:1+c.keysReturned]...)
				})
			})
		}
	}
}

// deafStore has a watch that seems to work, and tells of nothing.
type deafStore struct{ state.Store }

func (deafStore) Watch(ctx context.Context, _ time.Duration, _ func(name, version string)) error {
	<-ctx.Done()
	return nil
}

func TestNoIssuerEndsOnTheWordOfAWatchAlone(t *testing.T) {
	for name, objects := range map[string]bool{"another replica objects": true, "none does": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				other, store := withKeyFiles(t)
				other.startWith(store, blueEntry, greenEntry)
				if !objects {
					other.stop()
				}
				deaf := newRunning(t)
				deaf.key("g")
				deaf.startWith(deafStore{store}, greenEntry)
				pass(shortDelay + 5*time.Second)
				if hasEnded := strings.Contains(deaf.log.String(), "has ended"); hasEnded == objects {
					t.Errorf("the log has:\n%s", deaf.log.String())
				}
			})
		})
	}
}
