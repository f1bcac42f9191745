package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// meshCacheLifetime stands for the 20 minutes that Istio keeps a key set.
const meshCacheLifetime = 2 * time.Second

var errMeshUnknownKey = errors.New("the key is not in the cached set")

// meshProxy verifies as Istio and Envoy do: it fetches the keys when its copy is old, and never
// because a token names a key that it lacks.
type meshProxy struct {
	client  *http.Client
	jwksURL string

	mu   sync.Mutex
	keys jose.JSONWebKeySet
	age  time.Duration
}

// pass runs work, and ages the copy by the time that it takes. Only the gate is timed: beside the real
// lifetime a restart takes no time, but it would outlast the shortened one.
func (m *meshProxy) pass(work func()) {
	start := time.Now()
	work()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.age += time.Since(start)
}

func (m *meshProxy) verify(token string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.keys.Keys == nil || m.age >= meshCacheLifetime {
		response, err := harness.Fetch(m.client, http.MethodGet, m.jwksURL)
		if err != nil {
			return err
		}
		m.keys = jose.JSONWebKeySet{}
		m.age = 0
		if err := json.Unmarshal([]byte(response.Body), &m.keys); err != nil {
			return err
		}
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return err
	}
	keys := m.keys.Key(signed.Signatures[0].Header.KeyID)
	if len(keys) == 0 {
		return errMeshUnknownKey
	}
	_, err = signed.Verify(keys[0])
	return err
}

// rotationRig is two stock kube-apiservers on one etcd with anonymous authentication off, two replicas
// of ours that mirror them, a round-robin before each pair, and two relying parties.
type rotationRig struct {
	*harness.Cluster
	issuer, kubeconfig string
	apiservers         []*harness.APIServer
	apiBalancer        *harness.Balancer
	replicas           []*harness.Server
	mesh               *meshProxy
	goOIDC             goOIDC

	mu                           sync.Mutex
	verified                     int
	meshFailures, goOIDCFailures []error
}

func newRotationRig(t *testing.T) *rotationRig {
	t.Helper()
	r := &rotationRig{Cluster: harness.NewCluster(t), apiBalancer: harness.NewBalancer(t)}
	front := harness.NewBalancer(t)
	r.issuer = "https://" + front.Address
	r.kubeconfig = r.KubeconfigFor(t, r.apiBalancer.Address, r.AdminToken)
	for range 2 {
		r.apiservers = append(r.apiservers, r.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{r.issuer}}))
	}
	r.apiBalancer.SetBackends(r.apiservers[0].Address, r.apiservers[1].Address)
	r.apiservers[0].ServiceAccount(t, "default", "workload")
	for range 2 {
		r.replicas = append(r.replicas, harness.Serve(t, append(openServeFlags(t, r.CA),
			"--service-account-issuer="+r.issuer, "--kubeconfig="+r.kubeconfig, "--state-namespace=default", "--refresh-interval=500ms")...))
	}
	front.SetBackends(r.replicas[0].Address, r.replicas[1].Address)
	client := r.CA.Client(front.Address)
	r.mesh = &meshProxy{client: client, jwksURL: r.issuer + "/openid/v1/jwks"}
	r.goOIDC = discoverWithGoOIDC(t, client, r.issuer)
	r.present(relyingToken(t, r.apiservers[0]))
	return r
}

// present hands a token to both relying parties.
func (r *rotationRig) present(token string) {
	meshErr := r.mesh.verify(token)
	_, goOIDCErr := r.goOIDC.verifier.Verify(context.Background(), token)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.verified++
	if meshErr != nil {
		r.meshFailures = append(r.meshFailures, meshErr)
	}
	if goOIDCErr != nil {
		r.goOIDCFailures = append(r.goOIDCFailures, goOIDCErr)
	}
}

// startTraffic presents fresh tokens from whichever apiservers are up, until stop is called.
func (r *rotationRig) startTraffic(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, api := range r.apiservers {
		accounts := api.Client.CoreV1().ServiceAccounts("default")
		running.Go(func() {
			for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
				request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{relyingAudience}}}
				if issued, err := accounts.CreateToken(ctx, "workload", request, metav1.CreateOptions{}); err == nil {
					r.present(issued.Status.Token)
				}
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// restart replaces one apiserver, which is out of the round-robin until it is ready.
func (r *rotationRig) restart(t *testing.T, i int, signer *harness.Key, keys ...*harness.Key) {
	t.Helper()
	api := r.apiservers[i]
	other := r.apiservers[1-i]
	r.apiBalancer.SetBackends(other.Address)
	api.Start(t, harness.APIServerConfig{Issuers: []string{r.issuer}, SigningKey: signer, Keys: keys})
	r.apiBalancer.SetBackends(other.Address, api.Address)
	r.present(relyingToken(t, api))
	r.present(relyingToken(t, other))
}

// expect waits until both replicas publish the keys, and report that only disputed isn't on every apiserver.
func (r *rotationRig) expect(t *testing.T, disputed *harness.Key, keys ...*harness.Key) {
	t.Helper()
	for _, replica := range r.replicas {
		harness.WaitForKeys(t, r.CA.Client(replica.Address), r.mesh.jwksURL, keys...)
		replica.Await(t, "the report on the apiservers", func() error {
			var report struct {
				Issuers []struct {
					Keys []struct {
						Kid, SafeToSignFrom string
						Disputed            bool
					}
				}
			}
			if err := json.Unmarshal([]byte(replica.Admin(t, "/status").Body), &report); err != nil {
				return err
			}
			for _, key := range report.Issuers[0].Keys {
				if want := disputed != nil && key.Kid == disputed.ID; key.Disputed != want || (key.SafeToSignFrom == "") != want {
					return fmt.Errorf("got %+v, want it disputed: %t", key, want)
				}
			}
			return nil
		})
	}
}

// rotate follows "A planned rotation" in docs/rotation.md, with gate as its step 3.
func (r *rotationRig) rotate(t *testing.T, gate func(next *harness.Key)) {
	t.Helper()
	stopTraffic := r.startTraffic(t)
	old := r.Key
	oldToken := relyingToken(t, r.apiservers[0])
	next := harness.ECKey(t)

	r.restart(t, 0, old, old, next)
	r.expect(t, next, old, next)
	r.restart(t, 1, old, old, next)
	r.expect(t, nil, old, next)

	r.mesh.pass(func() { gate(next) })

	r.restart(t, 0, next, old, next)
	canRemove := []string{
		"keys",
		"can-remove",
		"--key-file=" + harness.KeyFile(t, old),
		"--kubeconfig=" + r.kubeconfig,
		"--service-account=default/workload",
		"--for=1s",
	}
	expectPrinted(t, harness.Run(t, canRemove...), 1, "still signs")
	r.restart(t, 1, next, old, next)
	r.present(oldToken)
	if got := harness.Run(t, canRemove...); got.Code != 0 {
		t.Fatalf("keys can-remove: %+v", got)
	}

	r.restart(t, 0, next, next)
	r.expect(t, old, old, next)
	discoverWithGoOIDC(t, r.mesh.client, r.issuer).accepts(t, "while one apiserver lists it, the old key's token", oldToken)
	gone := []string{"keys", "wait", "--gone", "--issuer=" + r.issuer, "--kid=" + old.ID, "--certificate-authority=" + r.CA.File, "--for=1s"}
	expectPrinted(t, harness.Run(t, append(gone, "--timeout=2s")...), 1, "not gone")
	r.restart(t, 1, next, next)
	expectPrinted(t, harness.Run(t, gone...), 0, "^gone: "+old.ID)
	r.expect(t, nil, next)
	discoverWithGoOIDC(t, r.mesh.client, r.issuer).refuses(t, "the old key's token", oldToken)

	stopTraffic()
	t.Logf("of %d tokens, the mesh proxy refused %d and go-oidc %d", r.verified, len(r.meshFailures), len(r.goOIDCFailures))
	// A relying party that fetches again on an unknown key needs only the mirror, and no gate.
	if len(r.goOIDCFailures) > 0 {
		t.Errorf("go-oidc refused a token: %v", r.goOIDCFailures[0])
	}
}

func TestThePlannedRotationFailsNoToken(t *testing.T) {
	t.Parallel()
	r := newRotationRig(t)
	r.rotate(t, func(next *harness.Key) {
		result := harness.Run(t, "keys", "wait", "--issuer="+r.issuer, "--key-file="+harness.KeyFile(t, next), "--kubeconfig="+r.kubeconfig,
			"--certificate-authority="+r.CA.File, "--for="+meshCacheLifetime.String(), "--timeout=100s")
		if result.Code != 0 {
			t.Fatalf("keys wait: %+v", result)
		}
	})
	if len(r.meshFailures) > 0 {
		t.Errorf("the mesh proxy refused a token: %v", r.meshFailures[0])
	}
}

func TestWithoutTheWaitTheRotationFailsTokensAtAMeshProxy(t *testing.T) {
	t.Parallel()
	r := newRotationRig(t)
	r.rotate(t, func(*harness.Key) {})
	if len(r.meshFailures) == 0 || slices.ContainsFunc(r.meshFailures, func(err error) bool { return !errors.Is(err, errMeshUnknownKey) }) {
		t.Errorf("got the failures %v, want some, and all for the unknown key", r.meshFailures)
	}
}
