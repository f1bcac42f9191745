package publish

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// memoryHub stands in for a cluster with one ConfigMap, since a synctest bubble can't wait for a real one.
type memoryHub struct {
	corev1client.ConfigMapInterface

	mu     sync.Mutex
	object corev1.ConfigMap
	// beats has the annotation of each write.
	beats []string
}

func (h *memoryHub) Connect() (corev1client.ConfigMapsGetter, error)   { return h, nil }
func (h *memoryHub) ConfigMaps(string) corev1client.ConfigMapInterface { return h }
func (h *memoryHub) TokenKeyID() string                                { return "" }

func (h *memoryHub) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.object.DeepCopy(), nil
}

func (h *memoryHub) Update(_ context.Context, next *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.object = *next.DeepCopy()
	h.beats = append(h.beats, next.Annotations[kube.ConfirmedAtAnnotation])
	return next, nil
}

// wantBeats lets time pass, and checks the minutes and seconds in the annotations that are written meanwhile.
func (h *memoryHub) wantBeats(t *testing.T, during time.Duration, want ...string) {
	t.Helper()
	time.Sleep(during)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	var got []string
	for _, beat := range h.beats {
		at, _ := time.Parse(time.RFC3339, beat)
		got = append(got, at.Format("04:05"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the heartbeats are %q, want %q", got, want)
	}
	h.beats = nil
}

type switchedSource struct {
	keys        atomic.Pointer[jwks.Set]
	down, hangs atomic.Bool
}

func (*switchedSource) Name() string { return "source" }

func (s *switchedSource) Read(ctx context.Context, _ jwks.Set) (jwks.Reading, error) {
	if s.hangs.Load() {
		<-ctx.Done()
	}
	if s.down.Load() {
		return jwks.Reading{}, errors.New("down")
	}
	return jwks.Reading{Keys: *s.keys.Load()}, nil
}

// watchConfigMap runs a Watcher of one issuer in a synctest bubble, until stop is called.
func watchConfigMap(t *testing.T, hub *memoryHub, source *switchedSource, interval time.Duration) (issuer *fleet.Issuer, stop func()) {
	logger := slog.New(slog.DiscardHandler)
	issuers, err := fleet.New(fleet.Config{RefreshInterval: interval, MaxAge: time.Minute, Access: discovery.AllowAll, Logger: logger})
	must(t, err)
	p := New(Config{Heartbeat: true, RefreshInterval: interval})
	p.cluster = hub
	w := p.Watch(issuers, interval)
	ctx, cancel := context.WithCancel(t.Context())
	described := &config.Issuer{
		URLs:      []issuerurl.Address{blueURL},
		Sources:   []config.Source{{Prebuilt: source}},
		PublishTo: "configmap://edges/blue",
	}
	issuers.Start(ctx, config.List{Issuers: []*config.Issuer{described}}.Update())
	// Otherwise the first pass may or may not come before the first read. Some tests have that fail.
	_ = issuers.Issuers()[0].Keyring().Refresh(ctx)
	var running sync.WaitGroup
	running.Go(func() { issuers.Run(ctx) })
	running.Go(func() { w.Run(ctx) })
	return issuers.Issuers()[0], func() {
		cancel()
		running.Wait()
	}
}

func TestTheHeartbeatIsRenewedEveryThreeMinutesWhileTheSourcesAnswer(t *testing.T) {
	for _, interval := range []time.Duration{10 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			hub := &memoryHub{}
			source := &switchedSource{}
			source.keys.Store(new(testkeys.Set(ownKey)))
			issuer, stop := watchConfigMap(t, hub, source, interval)
			hub.wantBeats(t, 7*time.Minute, "00:00", "03:00", "06:00")

			t.Log("a write renews it too")
			source.keys.Store(new(testkeys.Set(ownKey, otherKey)))
			must(t, issuer.Keyring().Refresh(t.Context()))
			hub.wantBeats(t, 4*time.Minute, "07:00", "10:00")

			t.Log("so does a start")
			stop()
			issuer, stop = watchConfigMap(t, hub, source, interval)
			hub.wantBeats(t, time.Minute, "11:00")

			source.down.Store(true)
			_ = issuer.Keyring().Refresh(t.Context())
			hub.wantBeats(t, 20*time.Minute)

			t.Log("the keys that a new process finds in the copy confirm nothing")
			stop()
			_, stop = watchConfigMap(t, hub, source, interval)
			defer stop()
			hub.wantBeats(t, 20*time.Minute)
		})
	}
}

func TestTheHeartbeatStopsWhileASourceHangsAndReturnsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := &memoryHub{}
		source := &switchedSource{}
		source.keys.Store(new(testkeys.Set(ownKey)))
		_, stop := watchConfigMap(t, hub, source, 10*time.Second)
		defer stop()
		hub.wantBeats(t, time.Minute, "00:00")
		source.down.Store(true)
		hub.wantBeats(t, 10*time.Minute)

		source.down.Store(false)
		time.Sleep(3 * time.Minute)
		source.hangs.Store(true)
		time.Sleep(7 * time.Minute)
		hub.mu.Lock()
		if len(hub.beats) == 0 {
			t.Error("the heartbeat hasn't returned")
		}
		hub.beats = nil
		hub.mu.Unlock()
		hub.wantBeats(t, time.Hour)
	})
}
