package state

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
)

const (
	interval = 10 * time.Second
	issuer   = "https://a.example"
)

// words is a Replica with one record, that only learns.
type words struct {
	stores Stores
	mu     sync.Mutex
	known  []string
}

func (w *words) Observe(listing Listing) map[string]error {
	problems := map[string]error{}
	for name, data := range listing.Changed {
		if _, err := w.Merge(nil, name, data); err != nil {
			problems[name] = err
		}
	}
	if len(listing.Changed)+len(listing.Gone) > 0 || listing.First {
		w.stores.changed(RecordName(issuer))
	}
	return problems
}

func (w *words) Merge(_ *Syncer, _ string, stored []byte) ([]byte, error) {
	if strings.Contains(string(stored), "corrupt") {
		return nil, errors.New("the record is corrupt")
	}
	w.learn(strings.Fields(string(stored))...)
	if w.String() == string(stored) {
		return nil, nil
	}
	return []byte(w.String()), nil
}

func (w *words) learn(more ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known = slices.Compact(slices.Sorted(slices.Values(append(more, w.known...))))
}

func (w *words) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.known, " ")
}

// watched counts the writes to a store, and can let another writer in ahead of one.
type watched struct {
	Store
	puts      int
	beforePut func()
}

func (w *watched) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	w.puts++
	if w.beforePut != nil {
		w.beforePut()
		w.beforePut = nil
	}
	return w.Store.Put(ctx, name, data, previous)
}

type replica struct {
	*words
	stop func()
}

func (r replica) problems() []error {
	return slices.Concat(r.stores.Problems(), r.stores.writeProblems(RecordName(issuer)))
}

func startReplica(t *testing.T, store Store, known ...string) replica {
	memory := &words{known: known}
	syncer := NewSyncer(store, memory, interval, slog.New(slog.DiscardHandler))
	memory.stores = Stores{syncer}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { syncer.Connect(ctx, func() {}) })
	running.Go(func() { syncer.Run(ctx) })
	stop := func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	synctest.Wait()
	return replica{memory, stop}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func expectRecord(t *testing.T, store Store, want string) {
	t.Helper()
	if stored, err := store.Get(t.Context(), RecordName(issuer)); err != nil || string(stored.Data) != want {
		t.Errorf("the record is %q, %v; want %q", stored.Data, err, want)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Error(err)
	}
}

func TestARecordIsWrittenOnlyOnChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watched{Store: Directory(filepath.Join(t.TempDir(), "new"))}
		first := startReplica(t, store, "a")
		first.stores.changed(RecordName(issuer))
		pass(10 * interval)
		first.stop()
		second := startReplica(t, store)
		pass(10 * interval)
		second.stop()
		if store.puts != 1 || second.String() != "a" {
			t.Errorf("%d writes, and the restarted replica knows %q", store.puts, second)
		}
	})
}

func TestReplicasConvergeWithinAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := Directory(t.TempDir())
		one := startReplica(t, store, "a")
		two := startReplica(t, store, "b")
		pass(interval)
		if one.String() != "a b" || two.String() != "a b" {
			t.Errorf("they know %q and %q", one, two)
		}
	})
}

func TestAWriteThatLosesARaceIsMergedAndRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watched{Store: Directory(t.TempDir())}
		store.beforePut = func() { write(t, store.Locate(RecordName(issuer)), "theirs") }
		startReplica(t, store, "ours")
		expectRecord(t, store, "ours theirs")
	})
}

func TestACorruptRecordIsLeftAloneUntilItIsMovedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := Directory(t.TempDir())
		path := store.Locate(RecordName(issuer))
		write(t, path, "corrupt")
		r := startReplica(t, store, "a")
		pass(3 * interval)
		expectRecord(t, store, "corrupt")
		if problems := r.problems(); len(problems) != 1 || !strings.Contains(problems[0].Error(), path) {
			t.Errorf("the problems are %v", problems)
		}
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		pass(interval)
		expectRecord(t, store, "a")
		if len(r.problems()) > 0 {
			t.Errorf("the problem stays: %v", r.problems())
		}
	})
}

func TestAStoreThatHasNeverAnsweredIsAskedAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		write(t, path, "a file where the directory belongs")
		r := startReplica(t, Directory(path), "a")
		if len(r.problems()) == 0 {
			t.Error("the failure isn't reported")
		}
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		pass(firstRetry)
		expectRecord(t, Directory(path), "a")
		if len(r.problems()) > 0 {
			t.Errorf("the problem stays: %v", r.problems())
		}
	})
}

func TestAKilledWritersTemporaryFileIsRemoved(t *testing.T) {
	dir := t.TempDir()
	abandoned := filepath.Join(dir, atomicfile.TempPrefix+"1")
	fresh := filepath.Join(dir, atomicfile.TempPrefix+"2")
	write(t, abandoned, "half")
	write(t, fresh, "half")
	if err := os.Chtimes(abandoned, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	if records, err := Directory(dir).List(t.Context(), nil); err != nil || len(records) > 0 {
		t.Fatalf("got %v, %v", records, err)
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(left, []string{fresh}) {
		t.Errorf("left %q", left)
	}
}

// Released servers find their records by these names.
func TestRecordNamesAreStableValidAndDistinct(t *testing.T) {
	const want = "oidc-example-com-clusters-blue-51738940eb23e0cc44dc50206ead8729"
	if got := RecordName("https://oidc.example.com/clusters/Blue"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	seen := map[string]bool{}
	for _, url := range []string{
		issuer, issuer + "/", "https://A.example", "https://日本", "https://[::1]:443/%2e%2e/",
		issuer + strings.Repeat("/x", 300), "apiserver:https://10.96.0.1:443",
	} {
		name := RecordName(url)
		if problems := validation.IsDNS1123Subdomain(namePrefix + name); len(problems) > 0 || seen[name] {
			t.Errorf("%s gives %s: %q", url, name, problems)
		}
		seen[name] = true
	}
}
