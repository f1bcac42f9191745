package state

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// hinting is a directory whose watch says what a test tells it to.
type hinting struct {
	Store
	lists, gets atomic.Int32
	failing     atomic.Bool
	hints       chan [2]string
	end         chan error
}

func newHinting(t *testing.T) *hinting {
	return &hinting{Store: Directory(t.TempDir()), hints: make(chan [2]string), end: make(chan error)}
}

func (h *hinting) List(ctx context.Context, known Known) (map[string]Record, error) {
	h.lists.Add(1)
	return h.Store.List(ctx, known)
}

func (h *hinting) Get(ctx context.Context, name string) (Record, error) {
	h.gets.Add(1)
	if h.failing.Load() {
		return Record{}, errors.New("it is down")
	}
	return h.Store.Get(ctx, name)
}

func (h *hinting) Watch(ctx context.Context, _ time.Duration, changed func(name, version string)) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-h.end:
			return err
		case hint := <-h.hints:
			changed(hint[0], hint[1])
		}
	}
}

func (h *hinting) hint(name, version string) {
	h.hints <- [2]string{name, version}
	synctest.Wait()
}

// overwrite is another process's write, of which the watch says nothing yet.
func (h *hinting) overwrite(t *testing.T, content string) (version string) {
	write(t, h.Locate(RecordName(issuer)), content)
	return contentVersion([]byte(content))
}

func TestAWatchedStoreIsReadOnlyWhereItHasChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		r := startReplica(t, store, "a")
		gets := store.gets.Load()
		store.hint(RecordName(issuer), contentVersion([]byte("a")))
		pass(10 * interval)
		if store.gets.Load() != gets {
			t.Error("the process reads its own write")
		}
		store.hint(RecordName(issuer), store.overwrite(t, "a b"))
		if r.String() != "a b" || store.lists.Load() != 1 {
			t.Errorf("it knows %q after %d listings", r, store.lists.Load())
		}
	})
}

// listings is a Replica that only notes what it is given.
type listings struct {
	Replica
	mu  sync.Mutex
	all []Listing
}

func (l *listings) Observe(listing Listing) map[string]error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, listing)
	return map[string]error{}
}

func TestALateEventChangesNothing(t *testing.T) {
	store := newHinting(t)
	seen := &listings{}
	store.overwrite(t, "new")
	s := NewSyncer(store, seen, interval, slog.New(slog.DiscardHandler))
	s.List(t.Context())
	for _, late := range []string{"", contentVersion([]byte("old"))} {
		s.releaseHints()
		s.hint(RecordName(issuer), late)
		s.Flush(t.Context())
	}
	for _, listing := range seen.all[1:] {
		if len(listing.Changed)+len(listing.Gone) > 0 {
			t.Errorf("got %+v", listing)
		}
	}
}

func TestAStoreIsListedAgainAfterItsWatchOrAReadHasFailed(t *testing.T) {
	for name, fail := range map[string]func(*testing.T, *hinting, replica){
		"watch": func(_ *testing.T, store *hinting, _ replica) { store.end <- errEndedEarly },
		"read": func(t *testing.T, store *hinting, r replica) {
			store.failing.Store(true)
			store.hint(RecordName(issuer), "new")
			store.failing.Store(false)
			if r.stores.AreUsable() {
				t.Error("the store passes for usable")
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := newHinting(t)
			r := startReplica(t, store, "a")
			store.overwrite(t, "a b")
			fail(t, store, r)
			pass(10 * interval)
			if r.String() != "a b" || store.lists.Load() != 2 || !r.stores.AreUsable() {
				t.Errorf("after a failed %s, it knows %q after %d listings", name, r, store.lists.Load())
			}
		})
	}
}

func TestAFailedWriteIsRepeatedWithoutAListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		store.failing.Store(true)
		startReplica(t, store, "a")
		store.failing.Store(false)
		pass(interval)
		expectRecord(t, store, "a")
	})
}

func TestACorruptRecordIsReportedUntilItsOwnNextChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		r := startReplica(t, store, "a")
		store.hint(RecordName(issuer), store.overwrite(t, "corrupt"))
		store.hint("another", "1")
		if len(r.stores.Problems()) != 1 {
			t.Errorf("the problems are %v", r.stores.Problems())
		}
		if err := os.Remove(store.Locate(RecordName(issuer))); err != nil {
			t.Fatal(err)
		}
		store.hint(RecordName(issuer), "")
		pass(interval)
		expectRecord(t, store, "a")
		if len(r.problems()) > 0 {
			t.Errorf("the problem stays: %v", r.problems())
		}
	})
}

func TestManyChangesAreReadInOneListing(t *testing.T) {
	store := newHinting(t)
	s := NewSyncer(store, &listings{}, interval, slog.New(slog.DiscardHandler))
	s.List(t.Context())
	for n := range 2 * fewSingleReads {
		s.hint(strconv.Itoa(n), "1")
	}
	s.Flush(t.Context())
	if store.lists.Load() != 2 || store.gets.Load() > 0 {
		t.Errorf("%d listings and %d reads", store.lists.Load(), store.gets.Load())
	}
}

func TestARecordThatKeepsChangingIsReadOnceAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		r := startReplica(t, store, "a")
		for _, content := range []string{"a b", "a b c", "a b c d"} {
			store.hint(RecordName(issuer), store.overwrite(t, content))
		}
		if r.String() != "a b" {
			t.Errorf("within the interval it knows %q", r)
		}
		pass(interval)
		if r.String() != "a b c d" || store.lists.Load() != 1 {
			t.Errorf("it then knows %q, after %d listings", r, store.lists.Load())
		}
	})
}

func TestTheFaultOfARecordEndsWhenTheProcessRemovesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		r := startReplica(t, store, "a")
		write(t, store.Locate("other"), "corrupt")
		store.hint("other", "1")
		if len(r.stores.Problems()) != 1 {
			t.Fatalf("the problems are %v", r.stores.Problems())
		}
		r.stores.remove("other")
		pass(interval)
		store.hint("other", "")
		if problems := r.stores.Problems(); len(problems) > 0 {
			t.Errorf("the problem stays: %v", problems)
		}
	})
}

func TestNothingIsDestroyedOnAWatchsWordAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newHinting(t)
		r := startReplica(t, store, "a")
		pass(3 * interval)
		store.overwrite(t, "a objection")
		if r.stores.ConfirmListed() {
			t.Error("an old listing passes for a recent one")
		}
		synctest.Wait()
		if !r.stores.ConfirmListed() || r.String() != "a objection" {
			t.Errorf("after the listing that it asked for, it knows %q", r)
		}
	})
}
