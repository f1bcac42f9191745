package templates

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// pageLength bounds the memory of a list on an apiserver that can't stream one. An object may have 1 MiB.
const pageLength = 50

var (
	errNoAnswer   = fmt.Errorf("the cluster gave no answer within the limit of %s", fetch.Timeout)
	errNotAList   = errors.New("the cluster's answer isn't a list; check any proxy on the way")
	errWrongKind  = errors.New("the watch sent an object of another kind; check any proxy on the way")
	errWatchEnded = errors.New("the watch has ended")
)

// apiObject is a Secret or a ConfigMap, as the apiserver sends it.
type apiObject interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
}

// apiList is a SecretList or a ConfigMapList.
type apiList interface {
	runtime.Object
	metav1.ListInterface
}

// resource makes the requests for the objects of a selection.
type resource struct {
	selection
	client corev1client.CoreV1Interface
}

// page returns the first page of a list, or the one that a continue token names.
func (r resource) page(ctx context.Context, token string) (page apiList, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	// With a resource version, the list could come from a stale cache, and would end the issuers of newer objects.
	options := metav1.ListOptions{LabelSelector: r.labelSelector, FieldSelector: r.fieldSelector(), Limit: pageLength, Continue: token}
	if r.kind == config.Secret {
		page, err = r.client.Secrets(r.namespace).List(ctx, options)
	} else {
		page, err = r.client.ConfigMaps(r.namespace).List(ctx, options)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, errNoAnswer
	case err != nil:
		return nil, err
	case page.GetResourceVersion() == "":
		// client-go makes an empty list of a 200 with {}, or with an object of another kind.
		return nil, errNotAList
	}
	return page, nil
}

func (r resource) watch(ctx context.Context, options metav1.ListOptions) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	timeout := time.AfterFunc(fetch.Timeout, cancel)
	options.LabelSelector = r.labelSelector
	options.FieldSelector = r.fieldSelector()
	options.AllowWatchBookmarks = true
	start := r.client.ConfigMaps(r.namespace).Watch
	if r.kind == config.Secret {
		start = r.client.Secrets(r.namespace).Watch
	}
	events, err := start(ctx, options)
	if !timeout.Stop() {
		err = errNoAnswer
	}
	if err != nil {
		cancel()
		if events != nil {
			events.Stop()
		}
		return nil, err
	}
	return &stream{kind: r.kind, events: events, cancel: cancel}, nil
}

// stream is an open watch.
type stream struct {
	kind   string
	events apiwatch.Interface
	cancel context.CancelFunc
}

// Stop closes the watch.
func (s *stream) Stop() {
	s.cancel()
	s.events.Stop()
}

// next waits for an event. It returns errWatchEnded at the deadline, and if the connection is closed or lost.
func (s *stream) next(ctx context.Context, deadline <-chan time.Time) (apiwatch.EventType, apiObject, error) {
	select {
	case <-ctx.Done():
		return "", nil, ctx.Err()
	case <-deadline:
		return "", nil, errWatchEnded
	case event, open := <-s.events.ResultChan():
		if !open {
			return "", nil, errWatchEnded
		}
		o, err := s.objectOf(event)
		return event.Type, o, err
	}
}

// objectOf skips no event, since a list that lacked its object would end an issuer.
func (s *stream) objectOf(event apiwatch.Event) (apiObject, error) {
	switch o := event.Object.(type) {
	case *corev1.Secret:
		if s.kind == config.Secret {
			return o, nil
		}
	case *corev1.ConfigMap:
		if s.kind != config.Secret {
			return o, nil
		}
	case *metav1.Status:
		// The apiserver's message may quote an object.
		message := fmt.Sprintf("the watch broke with %d %s; check the apiserver's log, and any proxy on the way", o.Code, o.Reason)
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Code: o.Code, Reason: o.Reason, Message: message}}
	}
	return nil, errWrongKind
}

// statusCode returns 0 for an error that isn't the apiserver's answer.
func statusCode(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// isExpired reports whether the apiserver no longer has the revision of a continue token or of a watch.
func isExpired(err error) bool { return statusCode(err) == http.StatusGone }
