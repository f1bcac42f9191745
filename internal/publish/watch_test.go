package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newWatcher returns a Watcher of n issuers that have started, and a way to change their number.
func newWatcher(t *testing.T, n int, interval time.Duration) (w *Watcher, resize func(int)) {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	dir := t.TempDir()
	sources := []config.Source{{File: harness.KeyFile(t, harness.ECKey(t))}}
	list := func(n int) (list config.List) {
		for i := range n {
			list.Issuers = append(list.Issuers, &config.Issuer{
				URLs:      []issuerurl.Address{issuerurl.Address(fmt.Sprintf("https://%d.example.com", i))},
				Sources:   sources,
				PublishTo: filepath.Join(dir, fmt.Sprint(i)),
			})
		}
		return list
	}
	issuers, err := fleet.New(fleet.Config{RefreshInterval: interval, MaxAge: time.Minute, Access: discovery.AllowAll, Logger: logger})
	must(t, err)
	w = New(Config{}).Watch(issuers, interval)
	running := list(n)
	issuers.Start(t.Context(), running.Update())
	return w, func(n int) {
		resized := list(n)
		issuers.Apply(resized.UpdateFrom(running))
		running = resized
	}
}

// runWatcher runs w in a synctest bubble until the test ends. Run doesn't wait for a write that is under way, which
// would race with the removal of the test's directory.
func runWatcher(t *testing.T, w *Watcher) {
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		synctest.Wait()
	})
}

// storeFunc is a store whose reads fail.
type storeFunc func(context.Context) error

func (f storeFunc) Get(ctx context.Context, _ string) (*destination.Object, error) {
	return nil, f(ctx)
}
func (f storeFunc) Put(ctx context.Context, _ string, _ destination.Object, _ destination.Condition) error {
	return f(ctx)
}

// startWorkers runs the Watcher with every copy in one store, and without the fleet's own background work.
func startWorkers(t *testing.T, w *Watcher, s destination.Store) {
	for _, k := range w.workers {
		k.copier = &copier{reconciler: w.reconciler, store: s}
	}
	runWatcher(t, w)
}

func TestRetriesBackOffUpToTheRefreshInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := newWatcher(t, 1, 3*time.Second)
		tries := make(chan time.Time, 1)
		startWorkers(t, w, storeFunc(func(context.Context) error {
			tries <- time.Now()
			return errors.New("down")
		}))
		last := <-tries
		for _, longest := range []time.Duration{250, 500, 1000, 2000, 3000, 3000} {
			longest *= time.Millisecond
			now := <-tries
			if wait := now.Sub(last); wait > longest || wait < longest*4/5 {
				t.Errorf("waited %s, want a little under %s", wait, longest)
			}
			last = now
		}
	})
}

func TestPassesUnderWayAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := newWatcher(t, 1100, time.Second)
		hanging := make(chan struct{}, 1100)
		startWorkers(t, w, storeFunc(func(ctx context.Context) error {
			hanging <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}))
		time.Sleep(time.Minute)
		if len(hanging) != 1024 {
			t.Errorf("%d passes are under way, want 1024", len(hanging))
		}
	})
}

func TestACopyThatHasToLoseAKeyWaitsBehindNoOtherPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := newWatcher(t, 1, time.Second)
		for range 2000 {
			go func() {
				if release, err := w.ordinary.Acquire(t.Context(), false); err == nil {
					defer release()
					<-t.Context().Done()
				}
			}()
		}
		synctest.Wait()
		runWatcher(t, w)
		time.Sleep(time.Minute)
		issuer := w.fleet.Issuers()[0]
		copied := filepath.Join(issuer.Config().PublishTo, standardJWKSName)
		if _, err := os.Stat(copied); err == nil {
			t.Fatal("an ordinary pass didn't wait its turn")
		}

		keys, _ := issuer.Keyring().Keys()
		w.fleet.Revoke([]revocation.Entry{{Text: keys.Keys()[0].ID()}}, nil)
		synctest.Wait()
		if content, err := os.ReadFile(copied); string(content) != `{"keys":[]}` {
			t.Errorf("the copy has %s, %v", content, err)
		}
	})
}

func TestARemovedIssuerLeavesItsCopyAndNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, resize := newWatcher(t, 5, 20*time.Millisecond)
		runWatcher(t, w)
		await := func(want int) {
			harness.Eventually(t, "the workers", func() error {
				w.mu.Lock()
				workers := len(w.workers)
				w.mu.Unlock()
				registry := prometheus.NewRegistry()
				registry.MustRegister(w.Collector(true))
				families, err := registry.Gather()
				if err != nil || len(families) != 4 || len(families[0].GetMetric()) != want || workers != want {
					return fmt.Errorf("%d workers, and the metrics %v (%w)", workers, families, err)
				}
				return w.Ready()
			})
		}
		await(5)
		document := filepath.Join(w.fleet.Issuers()[4].Config().PublishTo, configurationName)
		exists := func() error {
			_, err := os.Stat(document)
			return err
		}
		harness.Eventually(t, "the last copy", exists)
		resize(2)
		await(2)
		must(t, exists())
	})
}

func TestOnlyASourceBringsBackAKeyThatWasRevoked(t *testing.T) {
	key, err := jwks.NewKey("", harness.ECKey(t).Public())
	must(t, err)
	m := copyState{carried: []jwks.Key{key}}
	m.carry(jwks.Status{}, []string{key.ID()})
	if keys := m.carry(jwks.Status{}, nil); len(keys) != 0 {
		t.Error("the key came back when it was taken off the list")
	}
	if keys := m.carry(jwks.Status{Keys: []jwks.KeyStatus{{Key: key, State: jwks.Active}}}, nil); len(keys) != 1 {
		t.Error("the key stayed out although a source lists it")
	}
}

func TestAnEditThatDropsASourceDropsItsKeysWhileAnotherIsDown(t *testing.T) {
	var m copyState
	now := time.Now()
	m.confirm(jwks.Status{Ready: true, Sources: []jwks.SourceStatus{{Name: "down", LastSuccess: now}, {Name: "dropped", LastSuccess: now}}})
	inherited := jwks.SourceStatus{Name: "down", Known: true}
	if !m.isInformed(jwks.Status{Ready: true, Sources: []jwks.SourceStatus{inherited}}) {
		t.Error("a source that answered before the edit counts as silent")
	}
	if m.isInformed(jwks.Status{Ready: true, Sources: []jwks.SourceStatus{inherited, {Name: "added", Known: true}}}) {
		t.Error("a source that is only remembered counts as having answered")
	}
}

func TestAPassThatOnlyWaitsForKeysHasNotFailed(t *testing.T) {
	down := errors.New("down")
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"success":             {nil, false},
		"no keys":             {errNoKeys, false},
		"no keys, joined":     {errors.Join(errors.Join(errNoKeys), nil), false},
		"a fault":             {down, true},
		"no keys and a fault": {errors.Join(errNoKeys, errors.Join(down)), true},
		"the same words":      {errors.New(errNoKeys.Error()), true},
	} {
		if isFailure(c.err) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
