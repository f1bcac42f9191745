package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fetch"
)

// pageLength bounds the memory of a list on an apiserver that can't stream one. An object may have 1 MiB.
const pageLength = 50

var errNoAnswer = fmt.Errorf("the cluster gave no answer within the limit of %s", fetch.Timeout)

// reflector feeds a watch from the cluster. client-go's Reflector, the core of an informer, decides when to list
// and where to resume. It is shown only placeholders, because it would hold each object of a list until the list
// had ended, whatever their number and size, and private keys with them.
type reflector struct {
	selection
	connect func() (corev1client.CoreV1Interface, error)
	// change edits the watch.
	change func(func(*watch))
	// streaming is set while the list under way is the start of a watch.
	streaming bool
}

func (r *reflector) run(ctx context.Context) {
	// The watch logs each failure once, where Reflector would at each attempt.
	ctx = klog.NewContext(ctx, klog.Logger{})
	reflector := cache.NewReflector(&cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}, nil, listEnds{r}, 0)
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 8 * time.Second}
	_ = backoff.DelayWithReset(clock.RealClock{}, time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			r.change(func(w *watch) { w.report(err) })
		}
		return false, nil
	})
}

func (r *reflector) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	if r.streaming = false; options.Continue == "" {
		r.change((*watch).beginList)
	}
	// A list from a cache may be old, and would end the issuers of objects that are newer.
	options = metav1.ListOptions{LabelSelector: r.labelSelector, Limit: pageLength, Continue: options.Continue}
	ctx, cancel := context.WithTimeoutCause(ctx, fetch.Timeout, errNoAnswer)
	defer cancel()
	var page interface {
		runtime.Object
		metav1.ListInterface
	}
	if r.kind == config.Secret {
		page, err = client.Secrets(r.namespace).List(ctx, options)
	} else {
		page, err = client.ConfigMaps(r.namespace).List(ctx, options)
	}
	if err != nil {
		return nil, r.explain(err)
	}
	err = meta.EachListItem(page, func(raw runtime.Object) error { r.take(apiwatch.Added, raw); return nil })
	return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: page.GetResourceVersion(), Continue: page.GetContinue()}}, err
}

func (r *reflector) watch(ctx context.Context, options metav1.ListOptions) (events apiwatch.Interface, _ error) {
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	if r.streaming = options.SendInitialEvents != nil; r.streaming {
		r.change((*watch).beginList)
	}
	options.LabelSelector = r.labelSelector
	ctx, cancel := context.WithCancelCause(ctx)
	defer time.AfterFunc(fetch.Timeout, func() { cancel(errNoAnswer) }).Stop()
	if r.kind == config.Secret {
		events, err = client.Secrets(r.namespace).Watch(ctx, options)
	} else {
		events, err = client.ConfigMaps(r.namespace).Watch(ctx, options)
	}
	if err != nil {
		cancel(nil)
		return nil, r.explain(err)
	}
	if !r.streaming {
		r.change(func(w *watch) { w.report(nil) })
	}
	s := &stream{results: make(chan apiwatch.Event), cancel: cancel}
	go s.forward(ctx, events, r)
	return s, nil
}

// explain also hides the causes that Reflector would go on retrying without a word.
func (r *reflector) explain(err error) error {
	switch failure, ok := errors.AsType[*url.Error](err); {
	case ok:
		return errors.New(failure.Err.Error())
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; grant list and watch on %ss there", err, r.kind)
	case apierrors.IsTooManyRequests(err):
		return errors.New(err.Error())
	}
	return err
}

func (r *reflector) take(change apiwatch.EventType, raw runtime.Object) {
	if c, ok := reduce(raw, r.selection); ok && change == apiwatch.Deleted {
		r.change(func(w *watch) { w.deleted(c) })
	} else if ok {
		r.change(func(w *watch) { w.put(c) })
	}
}

// broken leaves out the error's message, which may quote an object. A list that fails is tried in another way.
func (r *reflector) broken(status *metav1.Status) {
	r.change(func(w *watch) {
		if !w.listing {
			w.report(fmt.Errorf("the watch broke with %d %s; check the apiserver's log, and any proxy on the way", status.Code, status.Reason))
		}
	})
}

// stream is a watch whose objects have been taken out.
type stream struct {
	results chan apiwatch.Event
	cancel  context.CancelCauseFunc
}

func (s *stream) ResultChan() <-chan apiwatch.Event { return s.results }

// Stop waits, so that no event of this watch is taken after one of the next.
func (s *stream) Stop() {
	s.cancel(nil)
	for range s.results {
		continue
	}
}

func (s *stream) forward(ctx context.Context, events apiwatch.Interface, r *reflector) {
	defer close(s.results)
	defer events.Stop()
	defer context.AfterFunc(ctx, events.Stop)()
	for event := range events.ResultChan() {
		if object, ok := event.Object.(metav1.Object); ok && event.Type != apiwatch.Bookmark {
			r.take(event.Type, event.Object)
			event.Object = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: object.GetResourceVersion()}}
		} else if status, ok := event.Object.(*metav1.Status); ok && status.Code != http.StatusGone && ctx.Err() == nil {
			r.broken(status)
		}
		s.results <- event
	}
}

// listEnds is the cache.ReflectorStore that notes only the end of each list.
type listEnds struct{ *reflector }

func (listEnds) Add(any) error    { return nil }
func (listEnds) Update(any) error { return nil }
func (listEnds) Delete(any) error { return nil }
func (listEnds) Resync() error    { return nil }

func (l listEnds) Replace([]any, string) error {
	l.change(func(w *watch) {
		if w.endList(); l.streaming {
			w.report(nil)
		}
	})
	return nil
}
