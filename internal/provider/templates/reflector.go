package templates

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

const (
	// A watch that works gives way to a new list after 4 to 5 minutes.
	relistInterval = 4 * time.Minute
	relistJitter   = 0.25
	// listsPerSecond spaces out the watches that start together. Each would otherwise find no connection free, and dial one.
	listsPerSecond = 500
	listBurst      = 16
	// maxListRestarts is how often a paged list starts over, after its continue token has expired, before it fails.
	maxListRestarts = 2
	// replayTimeout is how long a list waits to be told how its missing objects were deleted.
	replayTimeout = 500 * time.Millisecond
)

// reflector feeds a watch from the cluster: it lists, watches from where the list ended, and starts over.
//
// It never resumes a watch. After etcd is restored, an apiserver accepts a resource version that it hasn't reached, and
// says nothing of what was undone. Nor does client-go tell a broken connection from a watch that has timed out.
//
// An informer won't do, even with a transform. It gathers every page of a list, private keys included, before it
// transforms any. It also stores an entry for every object, however far a namespace is past its quota, and it may
// list from a stale cache.
type reflector struct {
	selection
	connect func() (corev1client.CoreV1Interface, error)
	// lists is shared by all reflectors.
	lists *rate.Limiter
	// withWatch calls a function with the watch locked, and signal has the fleet told of what has changed.
	withWatch func(func(*watch))
	signal    func()

	// version is the resource version of the last complete list, or of the last event since.
	version string
	attempt attempt
}

func (r *reflector) change(edit func(*watch)) {
	r.withWatch(edit)
	r.signal()
}

func (r *reflector) run(ctx context.Context) {
	// The watch logs each failure once, where client-go would at each attempt.
	ctx = klog.NewContext(ctx, klog.Logger{})
	backoff := doubling(minPause, maxPause)
	for r.lists.Wait(ctx) == nil {
		r.attempt = attempt{}
		err := r.listAndWatch(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			r.change(func(w *watch) { w.report(r.explain(err)) })
		}
		pause := pauseAfter(r.attempt, err, &backoff)
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, pauseJitter)):
		}
	}
}

// listAndWatch returns nil if the list was complete, and the watch has ended in an ordinary way.
func (r *reflector) listAndWatch(ctx context.Context) error {
	client, err := r.connect()
	if err != nil {
		return err
	}
	r.change(func(w *watch) { w.cluster = addressOf(client) })
	objects := resource{r.selection, client}
	events, err := r.streamList(ctx, objects)
	if err != nil && ctx.Err() == nil {
		// Not every apiserver or proxy can stream a list, and each fails in its own way.
		events, err = r.pageList(ctx, objects)
	}
	if err == nil {
		defer events.Stop()
		r.change(func(w *watch) { w.report(nil) })
		err = r.follow(ctx, events)
	}
	if errors.Is(err, errWatchEnded) || r.attempt.listed && isExpired(err) {
		return nil
	}
	return err
}

// streamList takes a list one object at a time, and returns the watch that goes on from it.
func (r *reflector) streamList(ctx context.Context, objects resource) (*stream, error) {
	r.change((*watch).beginList)
	// With no resource version, the list is at least as new as the request.
	events, err := objects.watch(ctx, metav1.ListOptions{
		SendInitialEvents:    new(true),
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
	if err != nil {
		return nil, err
	}
	version, err := r.takeInitialEvents(ctx, events)
	if err != nil {
		events.Stop()
		return nil, err
	}
	r.endList(ctx, objects, version)
	return events, nil
}

// takeInitialEvents returns the list's resource version. Only its closing bookmark shows that a streamed list is complete.
func (r *reflector) takeInitialEvents(ctx context.Context, events *stream) (string, error) {
	stalled := time.NewTimer(fetch.Timeout)
	defer stalled.Stop()
	for {
		kind, o, err := events.next(ctx, stalled.C)
		if err != nil {
			return "", err
		}
		if kind == apiwatch.Bookmark && o.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
			return o.GetResourceVersion(), nil
		}
		r.handleEvent(kind, o)
		if kind == apiwatch.Added {
			stalled.Reset(fetch.Timeout)
		}
	}
}

// pageList takes a list in pages, and returns a watch that goes on from it.
func (r *reflector) pageList(ctx context.Context, objects resource) (*stream, error) {
	version, err := r.takePages(ctx, objects)
	for restarts := 0; isExpired(err) && restarts < maxListRestarts; restarts++ {
		version, err = r.takePages(ctx, objects)
	}
	if err != nil {
		return nil, err
	}
	r.endList(ctx, objects, version)
	return objects.watch(ctx, metav1.ListOptions{ResourceVersion: version})
}

// takePages returns the list's resource version. It ignores the continue token that comes with a 410, which would join
// the pages of two different lists.
func (r *reflector) takePages(ctx context.Context, objects resource) (string, error) {
	r.change((*watch).beginList)
	for token := ""; ; {
		page, err := objects.page(ctx, token)
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			r.handleEvent(apiwatch.Added, item.(apiObject))
			return nil
		})
		token = page.GetContinue()
		if err != nil || token == "" {
			return page.GetResourceVersion(), err
		}
	}
}

// endList is for a list that is known to be complete.
func (r *reflector) endList(ctx context.Context, objects resource, version string) {
	var missing sets.Set[types.UID]
	r.change(func(w *watch) { missing = w.missing() })
	if r.version != "" && missing.Len() > 0 {
		r.replayDeletions(ctx, objects, missing)
	}
	r.change((*watch).endList)
	r.version = version
	r.attempt.listed = true
}

// replayDeletions asks for the deletions that fell between the last watch and the list, because only the event has an
// object's last annotations, which may say that it has moved. The apiserver may no longer have them.
func (r *reflector) replayDeletions(ctx context.Context, objects resource, missing sets.Set[types.UID]) {
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	events, err := objects.watch(ctx, metav1.ListOptions{ResourceVersion: r.version})
	if err != nil {
		return
	}
	defer events.Stop()
	for missing.Len() > 0 {
		kind, o, err := events.next(ctx, nil)
		if err != nil {
			return
		}
		// Any other event is older than the list, or will come again after it.
		if kind == apiwatch.Deleted && missing.Has(o.GetUID()) {
			r.handleEvent(kind, o)
			missing.Delete(o.GetUID())
		}
	}
}

// follow takes events until the watch ends, or it is time for a new list.
func (r *reflector) follow(ctx context.Context, events *stream) error {
	began := time.Now()
	relist := time.After(wait.Jitter(relistInterval, relistJitter))
	for {
		kind, o, err := events.next(ctx, relist)
		if err != nil {
			r.attempt.watched = time.Since(began)
			return err
		}
		r.handleEvent(kind, o)
		r.version = o.GetResourceVersion()
	}
}

// handleEvent parses an object, and tells the fleet of it, only if more than its heartbeat has changed.
func (r *reflector) handleEvent(kind apiwatch.EventType, o apiObject) {
	r.attempt.received = true
	// Whoever can update an object can give it a finalizer, which must not keep its keys trusted.
	if o.GetDeletionTimestamp() != nil {
		kind = apiwatch.Deleted
	}
	switch kind {
	case apiwatch.Deleted:
		if c, ok := contentOf(o, r.selection); ok {
			r.change(func(w *watch) { w.deleted(c) })
		}
	case apiwatch.Added, apiwatch.Modified:
		d := digestOf(o)
		name := types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
		var unchanged bool
		r.withWatch(func(w *watch) { unchanged = w.confirm(name, d, o.GetAnnotations()) })
		if unchanged {
			return
		}
		if c, ok := contentOf(o, r.selection); ok {
			r.change(func(w *watch) { w.putVersion(c, d, o.GetAnnotations()) })
		}
	}
}

// addressOf returns nothing for a client that makes no requests.
func addressOf(client corev1client.CoreV1Interface) string {
	restClient, _ := client.RESTClient().(*rest.RESTClient)
	if restClient == nil {
		return ""
	}
	// A proxy may have many clusters under one host.
	address := restClient.Get().URL()
	return address.Host + strings.TrimSuffix(address.Path, "/api/v1")
}

// explain words a failure for the operator.
func (r *reflector) explain(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; grant list and watch on %ss there", err, r.kind)
	}
	return err
}
