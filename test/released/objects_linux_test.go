package released

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	objectsNamespace = "clusters"
	objectsPath      = "/api/v1/namespaces/" + objectsNamespace + "/"

	amberUID  = "a0000000-0000-4000-8000-000000000001"
	violetUID = "b0000000-0000-4000-8000-000000000001"
)

// objects are the Secret and the ConfigMap that a site's templates select. They are in a real apiserver, which gives
// them another namespace, UID and age in every run. A record holds all three, so the site shows fixed ones in their place.
type objects struct {
	api  *harness.APIServer
	down *atomic.Bool

	// mu is held while an object is created, so that no watch shows it before its alias is known.
	mu        sync.Mutex
	namespace string
	// aliases has pairs of a real name and the one that is shown.
	aliases []string
	cancels []context.CancelFunc
}

func (o *objects) exist() bool { return o != nil && o.namespace != "" }

func (o *objects) createAll(t *testing.T) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.namespace = newNamespace(t, o.api)
	secret, err := o.api.Client.CoreV1().Secrets(o.namespace).Create(t.Context(), newSecret(amberSecret.pem(0)), metav1.CreateOptions{})
	check(t, err)
	configMap, err := o.api.Client.CoreV1().ConfigMaps(o.namespace).Create(t.Context(), newConfigMap(0), metav1.CreateOptions{})
	check(t, err)
	o.aliases = []string{o.namespace, objectsNamespace, string(secret.UID), amberUID, string(configMap.UID), violetUID}
}

func newSecret(keys string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        amberSecret.String(),
			Labels:      map[string]string{"cluster": "amber"},
			Annotations: map[string]string{"issuer-discovery/revoked-key-ids": leaked().ID},
		},
		Data: map[string][]byte{"tls.crt": []byte(keys)},
	}
}

func newConfigMap(rotations int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: violetConfigMap.String(), Labels: map[string]string{"cluster": "violet"}},
		Data:       map[string]string{"tls.crt": violetConfigMap.pem(rotations)},
	}
}

// list gives both objects the keys that they have after a number of rotations.
func (o *objects) list(t *testing.T, rotations int) {
	t.Helper()
	_, err := o.api.Client.CoreV1().Secrets(o.namespace).Update(t.Context(), newSecret(amberSecret.pem(rotations)), metav1.UpdateOptions{})
	check(t, err)
	_, err = o.api.Client.CoreV1().ConfigMaps(o.namespace).Update(t.Context(), newConfigMap(rotations), metav1.UpdateOptions{})
	check(t, err)
}

func (o *objects) deleteSecret(t *testing.T) {
	t.Helper()
	check(t, o.api.Client.CoreV1().Secrets(o.namespace).Delete(t.Context(), amberSecret.String(), metav1.DeleteOptions{}))
}

// replaceSecret gives the Secret's name to a new cluster, with a key and a UID of its own.
func (o *objects) replaceSecret(t *testing.T) {
	t.Helper()
	o.deleteSecret(t)
	o.mu.Lock()
	defer o.mu.Unlock()
	replacement := newSecret(newFile.pem(0))
	replacement.Annotations = nil
	created, err := o.api.Client.CoreV1().Secrets(o.namespace).Create(t.Context(), replacement, metav1.CreateOptions{})
	check(t, err)
	o.aliases = append(o.aliases, string(created.UID), "a0000000-0000-4000-8000-000000000002")
}

// hangUp ends the watches that are open.
func (o *objects) hangUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, cancel := range o.cancels {
		cancel()
	}
	o.cancels = nil
}

// ServeHTTP forwards a list or a watch, and passes on the answer a line at a time.
func (o *objects) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	o.mu.Lock()
	o.cancels = append(o.cancels, cancel)
	target := o.api.URL + strings.Replace(r.URL.RequestURI(), objectsNamespace, o.namespace, 1)
	o.mu.Unlock()
	if o.down.Load() {
		http.Error(w, "the cluster is down", http.StatusServiceUnavailable)
		return
	}
	if r.Method != http.MethodGet {
		http.Error(w, "the namespace is read-only", http.StatusForbidden)
		return
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		panic(err)
	}
	request.Header.Set("Authorization", r.Header.Get("Authorization"))
	request.Header.Set("Accept", "application/json")
	response, err := o.api.HTTPClient("").Transport.RoundTrip(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	lines := bufio.NewScanner(response.Body)
	for http.NewResponseController(w).Flush() == nil && lines.Scan() {
		_, _ = io.WriteString(w, o.disguise(lines.Text())+"\n") // The next flush reports it.
	}
}

var creationTimestamp = regexp.MustCompile(`"creationTimestamp":"[^"]+"`)

func (o *objects) disguise(line string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	line = strings.NewReplacer(o.aliases...).Replace(line)
	return creationTimestamp.ReplaceAllString(line, `"creationTimestamp":"2026-01-01T00:00:00Z"`)
}
