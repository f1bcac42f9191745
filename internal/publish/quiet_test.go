package publish

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// meteredStore counts its reads.
type meteredStore struct {
	mu      sync.Mutex
	objects map[string]*destination.Object
	reads   int
}

func (s *meteredStore) Get(_ context.Context, name string) (*destination.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	return s.objects[name], nil
}

func (s *meteredStore) Put(_ context.Context, name string, o destination.Object, _ destination.Condition) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[name] = &o
	return nil
}

// after lets time pass, and returns the reads in that time and the JWKS at its end.
func (s *meteredStore) after(wait time.Duration) (reads int, keys string) {
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	reads = s.reads
	s.reads = 0
	return reads, string(s.objects[standardJWKSName].Body)
}

// watchMetered runs a fleet of one issuer that reads its key file at the interval, until its copy has been quiet for a while.
func watchMetered(t *testing.T, interval time.Duration, publishTo, keyFile string) (*fleet.Fleet, *meteredStore) {
	issuers, err := fleet.New(fleet.Config{
		RefreshInterval: interval, MaxAge: time.Minute, Access: discovery.AllowAll, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	w := New(Config{}).Watch(issuers, interval)
	issuers.Start(t.Context(), config.List{Issuers: []*config.Issuer{
		{URLs: []issuerurl.Address{"https://oidc.example.com"}, Sources: []config.Source{{File: keyFile}}, PublishTo: publishTo},
	}}.Update())
	s := &meteredStore{objects: map[string]*destination.Object{}}
	for d, k := range w.workers {
		k.copier = &copier{reconciler: w.reconciler, destination: d, store: s}
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { issuers.Run(t.Context()) })
	runWatcher(t, w)
	s.after(time.Minute)
	return issuers, s
}

func TestOnlyAQuietBucketIsReadLessOften(t *testing.T) {
	for _, c := range []struct {
		publishTo string
		interval  time.Duration
		perMonth  int
	}{
		{"s3://oidc", 10 * time.Second, 32_000},
		{"gs://oidc", 10 * time.Second, 32_000},
		{"azblob://account/oidc", 10 * time.Second, 32_000},
		{"s3://oidc", time.Minute, 32_000},
		{"s3://oidc", 5 * time.Minute, 19_200},
		{"s3://oidc", 5 * time.Second, 1_152_000},
		{"configmap://edges/plant-7", 10 * time.Second, 576_000},
		{t.TempDir(), 10 * time.Second, 576_000},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, s := watchMetered(t, c.interval, c.publishTo, harness.KeyFile(t, harness.ECKey(t)))
			// The margins are those of the jitter.
			reads, _ := s.after(4 * time.Hour)
			if got := reads * 6 * 30; got < c.perMonth*8/10 || got > c.perMonth*12/10 {
				t.Errorf("%+v: %d reads a month", c, got)
			}
		})
	}
}

func TestAQuietBucketGetsChangesAtOnceAndRepairsWithinThreeMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := harness.ECKey(t)
		next := harness.ECKey(t)
		keyFile := harness.KeyFile(t, old)
		issuers, s := watchMetered(t, 10*time.Second, "s3://oidc", keyFile)

		harness.ReplaceFile(t, keyFile, harness.PublicPEM(old, next))
		if _, keys := s.after(10 * time.Second); !strings.Contains(keys, next.ID) {
			t.Errorf("a new key is not in %s", keys)
		}
		s.after(time.Minute)
		issuers.Revoke([]revocation.Entry{{Text: old.ID}}, nil)
		_, current := s.after(0)
		if strings.Contains(current, old.ID) {
			t.Errorf("a revoked key is in %s", current)
		}
		if reads, _ := s.after(10 * time.Second); reads == 0 {
			t.Error("a bucket that has just been written counts as quiet")
		}

		must(t, s.Put(t.Context(), standardJWKSName, destination.Object{Body: []byte(`{"keys":[]}`)}, destination.Condition{}))
		if _, keys := s.after(3 * time.Minute); keys != current {
			t.Errorf("the copy still has %s", keys)
		}
	})
}
