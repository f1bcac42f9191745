package templates

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

const (
	eventsPerSecond = 10
	// An apiserver keeps an Event for an hour by default. That has room for two intervals, since a replica that has just
	// started may find an Event that is nearly one interval old.
	repeatInterval = 25 * time.Minute
	// After a failure, a namespace's pause doubles from minEventPause to maxEventPause.
	minEventPause = time.Second
	maxEventPause = time.Minute

	component = "issuer-discovery"
)

// events writes a Warning Event for each fault, again and again while that lasts, taking the namespaces in turn.
//
// client-go's recorder has one queue, in which one tenant's Events would displace another's. It also repeats an Event with a
// patch, and the permission for that would cover everyone's Events. So each repetition here is a new Event.
type events struct {
	logger  *slog.Logger
	changed chan struct{}

	mu         sync.Mutex
	namespaces map[string]*outbox
	// turns counts the attempts to write.
	turns int
}

// outbox is what one namespace is to be told.
type outbox struct {
	// due is when each fault's next Event is to be written. It is zero for the first, which so goes ahead of repetitions.
	due      map[fault]time.Time
	lastTurn int
	// backoff gives the pause after a failed attempt.
	backoff     wait.Backoff
	pausedUntil time.Time
}

func newEvents(logger *slog.Logger) *events {
	return &events{logger: logger, changed: make(chan struct{}, 1), namespaces: map[string]*outbox{}}
}

// replace takes one object's faults as they were, and as they are now.
func (e *events) replace(before, after []fault) {
	if slices.Equal(before, after) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, f := range after {
		if e.namespaces[f.namespace] == nil {
			e.namespaces[f.namespace] = &outbox{due: map[fault]time.Time{}, backoff: doubling(minEventPause, maxEventPause)}
		}
		if !slices.Contains(before, f) {
			e.namespaces[f.namespace].due[f] = time.Time{}
		}
	}
	for _, f := range before {
		box := e.namespaces[f.namespace]
		if !slices.Contains(after, f) {
			delete(box.due, f)
		}
		if len(box.due) == 0 {
			delete(e.namespaces, f.namespace)
		}
	}
	e.wake()
}

func (e *events) wake() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// run writes Events until ctx is done. It relies on wake being called every few seconds, and has no timer of its own.
func (e *events) run(ctx context.Context, connect func() (corev1client.CoreV1Interface, error)) {
	limiter := rate.NewLimiter(eventsPerSecond, eventsPerSecond)
	failures := rate.Sometimes{Interval: time.Hour}
	for limiter.Wait(ctx) == nil {
		f, found := e.next(time.Now())
		if !found {
			select {
			case <-ctx.Done():
			case <-e.changed:
			}
			continue
		}
		err := createEvent(ctx, connect, f.event(time.Now()))
		e.noteAttempt(f, err, time.Now())
		if err != nil && ctx.Err() == nil {
			failures.Do(func() {
				e.logger.Warn("an object's owner can't be told of its problem yet; if this is forbidden, grant create on Events",
					"namespace", f.namespace, "err", err)
			})
		}
	}
}

// next returns the most overdue fault of the namespace that has waited longest for a turn.
func (e *events) next(now time.Time) (next fault, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var lastTurn int
	for _, box := range e.namespaces {
		if now.Before(box.pausedUntil) || found && box.lastTurn >= lastTurn {
			continue
		}
		if f, isDue := box.mostOverdue(now); isDue {
			next = f
			found = true
			lastTurn = box.lastTurn
		}
	}
	return next, found
}

func (b *outbox) mostOverdue(now time.Time) (most fault, found bool) {
	earliest := now
	for f, due := range b.due {
		if !due.After(earliest) {
			most = f
			found = true
			earliest = due
		}
	}
	return most, found
}

// noteAttempt plans a fault's next Event, unless the fault has ended meanwhile.
func (e *events) noteAttempt(f fault, err error, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	box := e.namespaces[f.namespace]
	if box == nil {
		return
	}
	e.turns++
	box.lastTurn = e.turns
	due := now.Add(repeatInterval)
	if err == nil {
		box.backoff = doubling(minEventPause, maxEventPause)
	} else {
		box.pausedUntil = now.Add(box.backoff.Step())
		// It goes behind the namespace's other faults, in case only this Event is refused.
		due = now
	}
	if _, lasts := box.due[f]; lasts {
		box.due[f] = due
	}
}

func (f fault) event(now time.Time) *corev1.Event {
	message := fmt.Sprintf("%.1000s", sanitize.Escape(sanitize.Redact(f.message)))
	// Every replica chooses the same name, so that a fault has one Event in each interval.
	digest := sha256.Sum256(fmt.Append(nil, f.uid, message, now.Truncate(repeatInterval).Unix()))
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: f.namespace, Name: fmt.Sprintf("%s.%x", component, digest[:12])},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: f.kind, Namespace: f.namespace, Name: f.name, UID: types.UID(f.uid)},
		Type:           corev1.EventTypeWarning,
		Reason:         f.reason,
		Message:        message,
		Source:         corev1.EventSource{Component: component},
		FirstTimestamp: metav1.NewTime(now),
		LastTimestamp:  metav1.NewTime(now),
		Count:          1,
	}
}

// createEvent also succeeds if another replica was first.
func createEvent(ctx context.Context, connect func() (corev1client.CoreV1Interface, error), event *corev1.Event) error {
	client, err := connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetch.Timeout)
	defer cancel()
	_, err = client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
