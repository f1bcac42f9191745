package templates_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
)

// eventTTL is kube-apiserver's default.
const eventTTL = time.Hour

var noKey = []byte("no key")

// eventStore allows Events to be created, and nothing else, as the chart's Role does.
type eventStore struct {
	mu       sync.Mutex
	byName   map[string]*corev1.Event
	attempts int
	refuses  func(*corev1.Event) bool
}

func (s *eventStore) create(request *http.Request) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts++
	body, _ := io.ReadAll(request.Body)
	event := &corev1.Event{}
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, event)
	switch {
	case err != nil || request.Method != http.MethodPost || s.refuses != nil && s.refuses(event):
		return failure(http.StatusForbidden, metav1.StatusReasonForbidden)
	case s.byName[event.Name] != nil:
		return failure(http.StatusConflict, metav1.StatusReasonAlreadyExists)
	case s.byName == nil:
		s.byName = map[string]*corev1.Event{}
	}
	event.CreationTimestamp = metav1.Now()
	s.byName[event.Name] = event
	return answer(http.StatusCreated, encode(event))
}

func (s *eventStore) refuse(refuses func(*corev1.Event) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuses = refuses
}

// takeAttempts counts the requests since the last call.
func (s *eventStore) takeAttempts() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	attempts := s.attempts
	s.attempts = 0
	return attempts
}

// live counts the Events that haven't expired, by the name of their object.
func (s *eventStore) live() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]int{}
	for _, event := range s.byName {
		if time.Since(event.CreationTimestamp.Time) < eventTTL {
			counts[event.InvolvedObject.Name]++
		}
	}
	return counts
}

// startReplica runs another provider on the same apiserver.
func (w *watched) startReplica() (stop func()) {
	entries, err := config.Parse("fleet.yaml", []byte(templateFile))
	if err != nil {
		w.t.Fatal(err)
	}
	replica := templates.New(templates.Config{Connect: w.connect, Fleet: &recorder{}, Logger: slog.New(slog.DiscardHandler)})
	replica.Load(config.Admit(entries, nil, nil))
	ctx, stop := context.WithCancel(w.t.Context())
	go replica.Run(ctx)
	return stop
}

func TestAFaultHasAnEventForAsLongAsItLastsHoweverManyReplicasSeeIt(t *testing.T) {
	for name, end := range map[string]func(*watched){
		"corrected": func(w *watched) { w.put("bad", w.key.PublicPEM) },
		"deleted":   func(w *watched) { w.delete("bad") },
		"unwatched": func(w *watched) { w.setDown(true) },
	} {
		run(t, name, true, func(w *watched) {
			w.put("bad", noKey)
			pass(7 * time.Minute)
			defer w.startReplica()()
			for minute := range 150 {
				if live := w.events.live(); len(live) != 1 || live["bad"] < 1 || live["bad"] > 4 {
					w.t.Fatalf("after %d minutes, the Events are %v", minute, live)
				}
				pass(time.Minute)
			}
			end(w)
			pass(catchUp)
			w.events.takeAttempts()
			pass(eventTTL)
			if attempts := w.events.takeAttempts(); attempts > 0 {
				w.t.Errorf("%d more Events were sent", attempts)
			}
		})
	}
}

func TestAnEventThatIsRefusedIsSentAgainAndHoldsUpNoOther(t *testing.T) {
	run(t, "in a whole namespace", true, func(w *watched) {
		w.events.refuse(func(event *corev1.Event) bool { return event.Namespace == "tenant" })
		for n := range population {
			w.put(secretName(n), noKey)
		}
		pass(10 * time.Minute)
		if attempts := w.events.takeAttempts(); attempts > 20 {
			w.t.Errorf("%d attempts in 10 minutes", attempts)
		}
		w.putIn("other", "elsewhere", noKey)
		pass(time.Second)
		if live := w.events.live(); live["elsewhere"] != 1 {
			w.t.Errorf("the Events are %v", live)
		}
		w.events.refuse(nil)
		pass(2 * time.Minute)
		if told := len(w.events.live()); told != population+1 {
			w.t.Errorf("%d objects have an Event", told)
		}
	})
	run(t, "for one object", true, func(w *watched) {
		w.events.refuse(func(event *corev1.Event) bool { return event.InvolvedObject.Name == "refused" })
		w.put("refused", noKey)
		w.put("bad", noKey)
		pass(eventTTL + 5*time.Minute)
		if live := w.events.live(); live["bad"] == 0 {
			w.t.Errorf("the Events are %v", live)
		}
	})
}

func TestThousandsOfFaultsKeepTheirEventsAndDelayNoNewOne(t *testing.T) {
	const faulty = 2000
	run(t, "streamed", true, func(w *watched) {
		for n := range faulty {
			w.put(fmt.Sprint("bad", n), noKey)
		}
		pass(time.Minute)
		if attempts := w.events.takeAttempts(); attempts > 610 {
			w.t.Errorf("%d Events in a minute", attempts)
		}
		w.putIn("other", "elsewhere", noKey)
		pass(time.Second)
		if w.events.live()["elsewhere"] == 0 {
			w.t.Error("another namespace waits")
		}
		// The first repetitions are under way.
		pass(25 * time.Minute)
		w.put("newer", noKey)
		pass(time.Second)
		if w.events.live()["newer"] == 0 {
			w.t.Error("a new fault waits")
		}
		pass(40 * time.Minute)
		if told, attempts := len(w.events.live()), w.events.takeAttempts(); told != faulty+2 || attempts > 3*faulty {
			w.t.Errorf("%d objects have an Event, after %d attempts", told, attempts)
		}
	})
}
