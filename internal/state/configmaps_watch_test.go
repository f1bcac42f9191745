package state

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// faultyWatches sends each watch a bookmark and ends it on time, but leaves the third to a fault.
type faultyWatches struct {
	corev1client.ConfigMapInterface
	fault func(ctx context.Context, events chan<- watch.Event)
	// from gets the resource version of each request.
	from chan string
}

func (f faultyWatches) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	f.from <- options.ResourceVersion
	n := len(f.from)
	events := make(chan watch.Event, 1)
	go func() {
		defer close(events)
		if n == 3 && f.fault != nil {
			f.fault(ctx, events)
			return
		}
		bookmark := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(n)}}
		events <- watch.Event{Type: watch.Bookmark, Object: bookmark}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(*options.TimeoutSeconds) * time.Second):
		}
	}()
	return watch.NewProxyWatcher(events), nil
}

func TestOnlyAWatchThatHasEndedOnTimeIsResumed(t *testing.T) {
	for name, fault := range map[string]func(context.Context, chan<- watch.Event){
		"silent": func(ctx context.Context, _ chan<- watch.Event) { <-ctx.Done() },
		"broken": func(context.Context, chan<- watch.Event) { time.Sleep(interval - time.Second) },
		"expired": func(_ context.Context, events chan<- watch.Event) {
			time.Sleep(interval)
			events <- watch.Event{Type: watch.Error, Object: &metav1.Status{Code: 410}}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := faultyWatches{fault: fault, from: make(chan string, 1000)}
			store := &configMaps{watchClient: client, listedAt: "listed"}
			start := time.Now()
			err := store.Watch(t.Context(), interval, func(name, _ string) { t.Errorf("a bookmark changes %q", name) })
			from := []string{<-client.from, <-client.from, <-client.from}
			if err == nil || time.Since(start) > 4*interval || len(client.from) > 0 || !slices.Equal(from, []string{"listed", "1", "2"}) {
				t.Errorf("%s: %v after %s, and watches from %q and %d more", name, err, time.Since(start), from, len(client.from))
			}
		})
	}
}

func TestAWatchThatWorksGivesWayToARareListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &configMaps{watchClient: faultyWatches{from: make(chan string, 1000)}}
		start := time.Now()
		err := store.Watch(t.Context(), interval, nil)
		if took := time.Since(start); err != nil || took < 30*time.Minute || took > 36*time.Minute {
			t.Errorf("%v after %s", err, took)
		}
	})
}
