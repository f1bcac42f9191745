package integration

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// rbacURL has a path, which the stock role knows nothing of.
const rbacURL = "https://oidc.example.com/clusters/blue"

type rbacServer struct {
	*harness.Server
	ca *harness.CA
}

// rbacServe serves the cluster's key from a file, so that only the guard needs the cluster.
func rbacServe(t *testing.T, api *harness.APIServer, flags ...string) rbacServer {
	t.Helper()
	flags = append(flags, "--service-account-issuer="+rbacURL, "--service-account-key-file="+harness.KeyFile(t, api.Key))
	return rbacServer{harness.Serve(t, append(flags, api.CA.Issue(t, "oidc.example.com").Flags()...)...), api.CA}
}

func (s rbacServer) client(token string) *http.Client {
	if token == "" {
		return s.ca.Client(s.Address)
	}
	return harness.WithToken(s.ca.Client(s.Address), token)
}

// rbacExpect asks for both documents with both methods.
func rbacExpect(t *testing.T, code int, client *http.Client) {
	t.Helper()
	for _, path := range []string{discovery.ConfigurationPath, discovery.JWKSPath} {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			got, err := harness.Fetch(client, method, rbacURL+path)
			rbacCheck(t, err)
			challenged := strings.HasPrefix(got.Header.Get("WWW-Authenticate"), "Bearer")
			refused := code == http.StatusUnauthorized || code == http.StatusForbidden
			if got.Code != code || challenged != (refused) || strings.Contains(got.Header.Get("Cache-Control"), "public") {
				t.Errorf("%s %s: got %+v, want %d", method, path, got, code)
			}
		}
	}
}

func rbacDelegate(t *testing.T, api *harness.APIServer) string {
	t.Helper()
	return "--kubeconfig=" + api.Kubeconfig(t, api.Delegate(t))
}

// awaitCluster waits out the moment that a new binding takes to have effect.
func (s rbacServer) awaitCluster(t *testing.T) {
	t.Helper()
	s.Await(t, "the cluster to answer the guard", func() error {
		return harness.Expect(http.StatusUnauthorized, s.client(""), rbacURL+discovery.JWKSPath)
	})
}

func TestGuardAnswersAsTheClusterDecides(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	delegate := rbacDelegate(t, api)
	stock := rbacServe(t, api, delegate, "-v=9")
	narrowed := rbacServe(t, api, delegate, "--api-audiences=discovery,other")
	stock.awaitCluster(t)
	workload := api.Token(t, harness.TokenRequest{})

	for name, c := range map[string]struct {
		token           string
		stock, narrowed int
	}{
		"service account":  {workload, http.StatusOK, http.StatusUnauthorized},
		"named audience":   {api.Token(t, harness.TokenRequest{Audiences: []string{"other"}}), http.StatusUnauthorized, http.StatusOK},
		"another audience": {api.Token(t, harness.TokenRequest{Audiences: []string{"vault"}}), http.StatusUnauthorized, http.StatusUnauthorized},
		"no role":          {api.StrangerToken, http.StatusForbidden, http.StatusUnauthorized},
		"no token":         {"", http.StatusUnauthorized, http.StatusUnauthorized},
		"cut short":        {workload[:len(workload)-4], http.StatusUnauthorized, http.StatusUnauthorized},
		"not UTF-8":        {"\xff\"\\", http.StatusUnauthorized, http.StatusUnauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			rbacExpect(t, c.stock, stock.client(c.token))
			rbacExpect(t, c.narrowed, narrowed.client(c.token))
		})
	}
	if log := stock.Log(); strings.Contains(log, api.StrangerToken) || strings.Contains(log, workload[len(workload)-40:]) {
		t.Errorf("a token is in the log:\n%s", log)
	}
}

func TestGuardThatMayNotReviewRefusesAndSaysWhy(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	workload := api.Token(t, harness.TokenRequest{})
	server := rbacServe(t, api, "--kubeconfig="+api.Kubeconfig(t, workload))
	rbacExpect(t, http.StatusServiceUnavailable, server.client(workload))
	server.WaitForLog(t, "system:auth-delegator")
}

func TestGuardSparesTheAPIServerAFloodOfBadTokens(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	server := rbacServe(t, api, rbacDelegate(t, api))
	server.awaitCluster(t)
	known := server.client(api.Token(t, harness.TokenRequest{}))
	rbacExpect(t, http.StatusOK, known)

	transport := server.client("").Transport.(*http.Transport)
	transport.DisableKeepAlives = false
	transport.MaxIdleConnsPerHost = 64
	defer transport.CloseIdleConnections()
	// Each caller goes on until one has been turned away unasked, which is 503.
	var callers sync.WaitGroup
	var once sync.Once
	shed := make(chan struct{})
	for range 64 {
		callers.Go(func() {
			for range 20 {
				stranger := harness.WithToken(&http.Client{Transport: transport}, rand.Text())
				got, err := harness.Fetch(stranger, http.MethodGet, rbacURL+discovery.JWKSPath)
				if err != nil || got.Code != http.StatusUnauthorized && got.Code != http.StatusServiceUnavailable {
					t.Errorf("a bad token got %+v, %v", got, err)
				}
				if got.Code == http.StatusServiceUnavailable {
					once.Do(func() { close(shed) })
				}
				select {
				case <-shed:
					return
				default:
				}
			}
		})
	}
	callers.Wait()
	rbacExpect(t, http.StatusOK, known)
	server.WaitForLog(t, "refused without asking the cluster")
}
