package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const hangingCopies = 300

// outage is a fleet whose copies have one key. All but the last are on a mount that can stop answering.
type outage struct {
	publisher *Publisher
	issuers   *fleet.Fleet
	list      config.List
	key       *harness.Key
	givesUp   atomic.Pointer[time.Time]
}

func newOutage(t *testing.T) *outage {
	t.Helper()
	issuers, err := fleet.New(fleet.Config{
		RefreshInterval: time.Hour, MaxAge: time.Minute, Access: discovery.AllowAll, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	o := &outage{publisher: New(Config{}), issuers: issuers, key: harness.ECKey(t)}
	o.publisher.openStore = o.openStore
	sources := []config.Source{{File: harness.KeyFile(t, o.key)}}
	dir := t.TempDir()
	for i := range hangingCopies + 1 {
		o.list.Issuers = append(o.list.Issuers, &config.Issuer{
			URLs:      []issuerurl.Address{issuerurl.Address(fmt.Sprintf("https://%03d.example.com", i))},
			Sources:   sources,
			PublishTo: filepath.Join(dir, fmt.Sprint(i)),
		})
	}
	return o
}

// mounted is a directory on a mount that can stop answering.
type mounted struct {
	destination.Store
	// givesUp is when the calls that hang fail. It is nil while the mount answers.
	givesUp *atomic.Pointer[time.Time]
}

func (m mounted) Get(ctx context.Context, name string) (*destination.Object, error) {
	deadline := m.givesUp.Load()
	if deadline == nil {
		return m.Store.Get(ctx, name)
	}
	ctx, cancel := context.WithDeadlineCause(ctx, *deadline, errors.New("the mount is dead"))
	defer cancel()
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

func (o *outage) openStore(d destination.Address) (destination.Store, error) {
	store, err := o.publisher.clients.Open(d)
	if d.String() == o.list.Issuers[hangingCopies].PublishTo {
		return store, err
	}
	return mounted{Store: store, givesUp: &o.givesUp}, err
}

// hang has the mount give no answer for 10 s, and fail from then on.
func (o *outage) hang() { o.givesUp.Store(new(time.Now().Add(fetch.Timeout))) }

func (o *outage) revoke() { o.issuers.Revoke([]revocation.Entry{{Text: o.key.ID}}, nil) }

func (o *outage) wantKeyInHealthyCopy(t *testing.T, want bool) {
	t.Helper()
	synctest.Wait()
	content, err := os.ReadFile(filepath.Join(o.list.Issuers[hangingCopies].PublishTo, standardJWKSName))
	if err != nil || strings.Contains(string(content), o.key.ID) != want {
		t.Errorf("the healthy copy has %s, %v", content, err)
	}
}

func TestAWatcherKeepsAHealthyCopyWhileOthersHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutage(t)
		w := o.publisher.Watch(o.issuers, time.Hour)
		o.issuers.Start(t.Context(), o.list.Update())
		o.hang()
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { w.Run(ctx) })
		time.Sleep(2 * time.Second)
		o.wantKeyInHealthyCopy(t, true)

		stop()
		stopped := time.Now()
		running.Wait()
		if time.Since(stopped) != 0 {
			t.Errorf("stopping took %s", time.Since(stopped))
		}
	})
}

func TestARevocationReachesAHealthyCopyWhileOthersWithTheKeyHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutage(t)
		w := o.publisher.Watch(o.issuers, time.Hour)
		o.issuers.Start(t.Context(), o.list.Update())
		runWatcher(t, w)
		o.wantKeyInHealthyCopy(t, true)

		o.hang()
		o.revoke()
		time.Sleep(time.Second)
		o.wantKeyInHealthyCopy(t, false)
	})
}

func TestSingleRunsKeepAHealthyCopyAndNameThoseThatHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutage(t)
		o.issuers.Start(t.Context(), o.list.Update())
		o.hang()
		start := time.Now()
		var running sync.WaitGroup
		var report Report
		running.Go(func() { report, _ = o.publisher.Once(t.Context(), o.issuers) })
		time.Sleep(time.Second)
		o.wantKeyInHealthyCopy(t, true)

		o.revoke()
		running.Go(func() { _, _ = o.publisher.Withdraw(t.Context(), o.issuers) })
		time.Sleep(time.Second)
		o.wantKeyInHealthyCopy(t, false)

		running.Wait()
		if time.Since(start) != fetch.Timeout {
			t.Errorf("the runs took %s", time.Since(start))
		}
		for _, result := range report.Copies[:hangingCopies] {
			if result.State != Failed || !strings.Contains(fmt.Sprint(result.Problems), "the mount is dead") {
				t.Fatalf("got %+v", result)
			}
		}
	})
}
