package templates_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

var secretType = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}

// apiserver answers client-go's lists and watches of Secrets. It is an http.RoundTripper, and opens no socket.
type apiserver struct {
	// streams is whether it can stream a list.
	streams bool
	events  eventStore

	mu sync.Mutex
	// history is every change. The resource version after n changes is n.
	history []event
	// changed wakes the watches, and broken ends them. Each is closed and replaced.
	changed, broken chan struct{}
	down            bool
	fault           fault
	requests        []request
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object any             `json:"object"`
}

// request is the query of a list or a watch.
type request struct {
	watch, streamed bool
	version, token  string
	limit           int
}

func (r request) beginsList() bool { return r.streamed || !r.watch && r.token == "" }

// fault may answer a request in the apiserver's place. It returns nil if it doesn't.
type fault func(request) *http.Response

func newAPIServer(streams bool) *apiserver {
	return &apiserver{streams: streams, changed: make(chan struct{}), broken: make(chan struct{})}
}

func (s *apiserver) connect() (corev1client.CoreV1Interface, error) {
	config := &rest.Config{Host: "https://apiserver.invalid", QPS: -1}
	return corev1client.NewForConfigAndClient(config, &http.Client{Transport: s})
}

// at returns the Secrets at a resource version, by name.
func (s *apiserver) at(version int) map[string]*corev1.Secret {
	secrets := map[string]*corev1.Secret{}
	for _, e := range s.history[:version] {
		secret := e.Object.(*corev1.Secret)
		secrets[secret.Name] = secret
		if e.Type == watch.Deleted {
			delete(secrets, secret.Name)
		}
	}
	return secrets
}

func (s *apiserver) version() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.history)
}

func (s *apiserver) record(kind watch.EventType, secret corev1.Secret) {
	secret.ResourceVersion = strconv.Itoa(len(s.history) + 1)
	s.history = append(s.history, event{kind, &secret})
	close(s.changed)
	s.changed = make(chan struct{})
}

// put creates or changes a Secret. Its UID is its name.
func (s *apiserver) put(name string, key []byte) { s.putIn("tenant", name, key) }

// putIn needs a name that no other namespace has.
func (s *apiserver) putIn(namespace, name string, key []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := watch.Modified
	if s.at(len(s.history))[name] == nil {
		kind = watch.Added
	}
	s.record(kind, corev1.Secret{
		TypeMeta:   secretType,
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Data:       map[string][]byte{"key": key},
	})
}

func (s *apiserver) delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(watch.Deleted, *s.at(len(s.history))[name])
}

// rollBack restores an older revision, and tells no watch.
func (s *apiserver) rollBack(version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = slices.Clone(s.history[:version])
}

func (s *apiserver) breakWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.broken)
	s.broken = make(chan struct{})
}

// breakWatchesAndTouch makes a change that no open watch is told of, and that every later request finds.
func (s *apiserver) breakWatchesAndTouch(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.broken)
	s.broken = make(chan struct{})
	s.record(watch.Modified, *s.at(len(s.history))[name])
}

func (s *apiserver) setDown(down bool) {
	s.mu.Lock()
	s.down = down
	s.mu.Unlock()
	if down {
		s.breakWatches()
	}
}

func (s *apiserver) setFault(f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

// takeRequests returns those since the last call.
func (s *apiserver) takeRequests() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *apiserver) RoundTrip(raw *http.Request) (*http.Response, error) {
	if raw.Method != http.MethodGet {
		return s.events.create(raw), nil
	}
	query := raw.URL.Query()
	r := request{
		watch:    query.Get("watch") == "true",
		streamed: query.Get("sendInitialEvents") == "true",
		version:  query.Get("resourceVersion"),
		token:    query.Get("continue"),
	}
	r.limit, _ = strconv.Atoi(query.Get("limit"))
	s.mu.Lock()
	s.requests = append(s.requests, r)
	down := s.down
	fault := s.fault
	s.mu.Unlock()

	if down {
		return nil, syscall.ECONNREFUSED
	}
	if r.streamed && !s.streams {
		return failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid), nil
	}
	if fault != nil {
		if response := fault(r); response != nil {
			return response, nil
		}
	}
	if r.watch {
		return s.watch(raw, r), nil
	}
	return s.page(r), nil
}

// listVersion is as old as the request allows, like that of a cache which has fallen behind.
func (s *apiserver) listVersion(r request) int {
	if r.version == "" {
		return len(s.history)
	}
	version, _ := strconv.Atoi(r.version)
	return min(version, len(s.history))
}

func (s *apiserver) sorted(version int) []*corev1.Secret {
	return slices.SortedFunc(maps.Values(s.at(version)), func(a, b *corev1.Secret) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *apiserver) page(r request) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	version := s.listVersion(r)
	var start int
	if r.token != "" {
		_, _ = fmt.Sscan(r.token, &version, &start)
	}
	list := corev1.SecretList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	list.ResourceVersion = strconv.Itoa(version)
	secrets := s.sorted(version)[start:]
	if r.limit > 0 && len(secrets) > r.limit {
		secrets = secrets[:r.limit]
		list.Continue = fmt.Sprint(version, start+r.limit)
	}
	for _, secret := range secrets {
		list.Items = append(list.Items, *secret)
	}
	return answer(http.StatusOK, encode(list))
}

// initialEvents returns a streamed list, whose last event is its closing bookmark.
func (s *apiserver) initialEvents(version int) (events []event) {
	for _, secret := range s.sorted(version) {
		events = append(events, event{watch.Added, secret})
	}
	bookmark := &corev1.Secret{TypeMeta: secretType}
	bookmark.ResourceVersion = strconv.Itoa(version)
	bookmark.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	return append(events, event{watch.Bookmark, bookmark})
}

// streamedList returns what a streamed list would be now.
func (s *apiserver) streamedList() []event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.initialEvents(len(s.history))
}

// watch accepts a resource version that is yet to come, as kube-apiserver does.
func (s *apiserver) watch(raw *http.Request, r request) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent, _ := strconv.Atoi(r.version)
	var events []event
	if r.streamed {
		sent = s.listVersion(r)
		events = s.initialEvents(sent)
	}
	broken := s.broken
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for {
			s.mu.Lock()
			if !isClosed(broken) && sent < len(s.history) {
				events = append(events, s.history[sent:]...)
				sent = len(s.history)
			}
			changed := s.changed
			s.mu.Unlock()
			if _, err := io.Copy(writer, encode(events...)); err != nil {
				return
			}
			events = nil
			select {
			case <-changed:
			case <-broken:
				return
			case <-raw.Context().Done():
				return
			}
		}
	}()
	response := answer(http.StatusOK, nil)
	response.Body = reader
	return response
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func encode[T any](values ...T) io.Reader {
	var buffer bytes.Buffer
	for _, value := range values {
		_ = json.NewEncoder(&buffer).Encode(value)
	}
	return &buffer
}

func answer(code int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}
}

func success(body string) *http.Response { return answer(http.StatusOK, strings.NewReader(body)) }

func status(code int, reason metav1.StatusReason) *metav1.Status {
	return &metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     int32(code),
		Reason:   reason,
		Message:  string(reason),
	}
}

func failure(code int, reason metav1.StatusReason) *http.Response {
	return answer(code, encode(status(code, reason)))
}
