package fleet

import (
	"fmt"
	"log/slog"
	"os"
	"path"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// kindsIn counts a store's records by the ends of their names.
func kindsIn(t *testing.T, store state.Store) map[string]int {
	records, err := store.List(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	kinds := map[string]int{}
	for name := range records {
		kinds[path.Ext(name)]++
	}
	return kinds
}

func TestAnEndedIssuerIsForgottenButForTheOperatorsRevocations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		leaked := r.key("b")
		r.write("revoked", []byte(leaked.ID+"\n"))
		r.startWith(store, blueEntry, greenEntry)
		r.edit(greenEntry)
		pass(shortDelay)
		r.stop()
		if err := os.Remove(r.path("revoked")); err != nil {
			t.Fatal(err)
		}

		pass(ending.KeepEnded - time.Minute)
		r.startWith(store, greenEntry)
		r.expectEnded(blue)
		pass(time.Minute)
		for range 2 {
			r.expectRemoved(blue)
			if got := fmt.Sprint(kindsIn(t, store)); got != "map[.fleet:1 .history:1 .keys:1 .revocations:1]" {
				t.Errorf("the store has %s", got)
			}
			r.stop()
			r.startWith(store, greenEntry)
		}
		r.edit(blueEntry, greenEntry)
		r.expect(blue)
	})
}

func TestWhatIsKeptOfEntriesThatComeAndGoIsBounded(t *testing.T) {
	const batch, batches = 2000, 10
	for name, sameURLs := range map[string]bool{"new URLs": false, "new ids at the same URLs": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				store := newMemoryStore(t.TempDir())
				f, err := New(Config{
					RefreshInterval: time.Minute,
					MaxAge:          time.Minute,
					Access:          discovery.AllowAll,
					Stores:          []state.Store{store},
					Provider:        servingFile,
					RemovalDelay:    time.Second,
					Logger:          slog.New(slog.DiscardHandler),
				})
				if err != nil {
					t.Fatal(err)
				}
				url := func(n int) string {
					if sameURLs {
						n %= batch
					}
					return fmt.Sprint("https://oidc.example/", n)
				}
				list := listOf(givenEntry("constant", green))
				f.Start(t.Context(), list.Update())
				for first := 0; first <= batch*batches; first += batch {
					entries := []*config.Issuer{givenEntry("constant", green)}
					for n := first; n < min(first+batch, batch*batches); n++ {
						entries = append(entries, givenEntry(fmt.Sprint(n), url(n)))
					}
					before := list
					list = listOf(entries...)
					f.Apply(list.UpdateFrom(before))
					f.RefreshEach(t.Context(), f.Issuers(), func(*Issuer) {})
					pass(2 * time.Second)
					f.Flush(t.Context())
				}

				kinds := kindsIn(t, store)
				inMemory := len(f.records.Free())
				isFull := kinds[state.IssuerSuffix] == ending.MaxEnded+1 && inMemory == ending.MaxEnded
				if !isFull || kinds[state.RemovalSuffix] > ending.MaxEnded || len(f.removedHere) > ending.MaxEnded {
					t.Errorf("the store has %v, and memory %d records and %d marks", kinds, inMemory, len(f.removedHere))
				}
				oldest, _ := f.Removed(issuerurl.Address(url(0)))
				newest, _ := f.Removed(issuerurl.Address(url(batch*batches - 1)))
				if !newest.Ended || oldest.Ended != sameURLs {
					t.Errorf("the oldest is %+v, and the newest %+v", oldest, newest)
				}
			})
		})
	}
}

func TestAnIssuerIsNotForgottenBeforeItsCopyIsEmptied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, store := withKeyFiles(t)
		start := func(entries ...string) {
			r.configure(entries...)
			r.startFile(Config{Stores: []state.Store{store}, RemovalDelay: time.Second, Provider: record.Provider{Command: record.Publish}})
			pass(2 * time.Second)
		}
		start(blueEntry, greenEntry)
		copied := record.Copy{Destination: "/blue", Issuer: blue, Fleet: r.ID()}
		r.Copies().Put("blue", copied)
		r.edit(greenEntry)
		r.stop()
		pass(2 * ending.KeepEnded)
		start(greenEntry)
		r.expectEnded(blue)

		copied.Emptied = true
		r.Copies().Put("blue", copied)
		pass(time.Minute)
		if got := fmt.Sprint(kindsIn(t, store)); got != "map[.fleet:1 .history:1 .keys:1]" {
			t.Errorf("the store has %s", got)
		}
	})
}

func givenEntry(id, url string) *config.Issuer {
	given := &config.InlineKeys{Reading: jwks.Reading{Keys: testkeys.Set(testkeys.Named("key", 0))}}
	urls := []issuerurl.Address{issuerurl.Address(url)}
	return &config.Issuer{ID: id, URLs: urls, Sources: []config.Source{{InlineName: id}}, InlineKeys: given}
}

func listOf(issuers ...*config.Issuer) config.List {
	return config.List{Issuers: slices.Clone(issuers), Members: config.Members("", issuers)}
}
