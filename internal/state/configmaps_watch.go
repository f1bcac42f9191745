package state

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

const (
	// minWatchTimeout leaves time for the bookmark that an apiserver sends 2 s before it ends a watch. Without those, the
	// resource version would expire.
	minWatchTimeout = 5 * time.Second
	// watchGrace is how much later than asked an apiserver may end a watch.
	watchGrace = 5 * time.Second
	// A watch that works gives way to a listing after 30 to 36 minutes. Nothing else shows that an apiserver's cache,
	// which serves the watch, has stopped following etcd. So an outage of etcd alone shows only at the next write or listing.
	relistInterval = 30 * time.Minute
	relistJitter   = 0.2
)

var (
	errMayNotWatch = errors.New("grant watch on ConfigMaps there")
	errEndedEarly  = errors.New("the watch has ended early")
)

// Watch is a series of short watches, each from where the last one ended. A connection that has died in silence looks like a
// store at rest, so the proof of life is that the apiserver ends each watch on time.
//
// It goes on from no watch that has ended otherwise, as an informer would. The apiserver may have been restarted on a
// restored etcd. It would then accept a resource version that it hasn't reached, and say nothing of what was undone.
func (c *configMaps) Watch(ctx context.Context, interval time.Duration, changed func(name, version string)) error {
	// Whatever is wrong, the next listing reports it.
	ctx = klog.NewContext(ctx, klog.Logger{})
	ctx, cancel := context.WithTimeout(ctx, wait.Jitter(relistInterval, relistJitter))
	defer cancel()
	c.mu.Lock()
	w := &configMapWatch{configMaps: c, timeout: max(interval, minWatchTimeout).Truncate(time.Second), from: c.listedAt, changed: changed}
	c.mu.Unlock()
	for {
		// client-go ignores the context while a credential plugin runs.
		ended := make(chan error, 1)
		go func() { ended <- w.watchOnce(ctx) }()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(w.timeout + watchGrace):
			return errors.New("the watch has fallen silent")
		case err := <-ended:
			// Without the verb watch, the process lists every record at each refresh. It warns once, and the state counts as healthy.
			if apierrors.IsForbidden(err) {
				return fmt.Errorf("%w; %w", err, errMayNotWatch)
			} else if err != nil {
				return err
			}
		}
	}
}

type configMapWatch struct {
	*configMaps
	timeout time.Duration
	// from is the resource version of the last event, or of the listing.
	from    string
	changed func(name, version string)
}

func (w *configMapWatch) watchOnce(ctx context.Context) error {
	start := time.Now()
	events, err := w.watchClient.Watch(ctx, metav1.ListOptions{
		LabelSelector:       selector,
		ResourceVersion:     w.from,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(w.timeout / time.Second)),
	})
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		configMap, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		w.from = configMap.ResourceVersion
		// A bookmark has no name.
		name, isRecord := strings.CutPrefix(configMap.Name, namePrefix)
		if isRecord && event.Type == watch.Deleted {
			w.changed(name, "")
		} else if isRecord {
			w.changed(name, configMap.ResourceVersion)
		}
	}
	// client-go doesn't tell a broken connection from a watch that has timed out. The margin is for clocks that drift.
	if time.Since(start) < w.timeout-w.timeout/100 {
		return errEndedEarly
	}
	return nil
}
