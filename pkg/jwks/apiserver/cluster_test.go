package apiserver_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const issuer = "https://issuer.example"

var oldKey, newKey = testkeys.Named("old", 1), testkeys.Named("new", 2)

// cluster is replicas behind a balancer that gives each connection to one of them.
type cluster struct {
	*httptest.Server
	connections, requests atomic.Int64

	mu       sync.Mutex
	replicas []http.HandlerFunc
	// balance picks the replica for the nth connection. Without it they take turns.
	balance func(n int) int
}

type replicaOfConnection struct{}

func newCluster(t *testing.T, replicas ...http.HandlerFunc) *cluster {
	c := &cluster{replicas: replicas}
	c.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.requests.Add(1)
		if r.URL.Path != route.JWKSPath && r.URL.Path != route.ConfigurationPath {
			t.Errorf("got a request for %s", r.URL)
		}
		r.Context().Value(replicaOfConnection{}).(http.HandlerFunc)(w, r)
	}))
	c.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		c.mu.Lock()
		defer c.mu.Unlock()
		n := int(c.connections.Add(1) - 1)
		if c.balance != nil {
			n = c.balance(n)
		}
		return context.WithValue(ctx, replicaOfConnection{}, c.replicas[n%len(c.replicas)])
	}
	c.Config.ErrorLog = log.New(io.Discard, "", 0)
	c.EnableHTTP2 = true
	c.TLS = quickTLS()
	c.StartTLS()
	t.Cleanup(c.Close)
	return c
}

// quickTLS spares the tests' thousands of handshakes the cost of httptest's RSA key.
func quickTLS() *tls.Config {
	key := testkeys.EC(0)
	template := &x509.Certificate{
		DNSNames:    []string{"cluster.test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotAfter:    time.Now().Add(time.Hour),
	}
	der := testkeys.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &tls.Config{
		Certificates:     []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		CurvePreferences: []tls.CurveID{tls.X25519},
	}
}

func (c *cluster) become(replicas ...http.HandlerFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas = replicas
}

func (c *cluster) config() *rest.Config {
	return &rest.Config{Host: c.URL, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(testkeys.Block("CERTIFICATE", c.Certificate().Raw))}}
}

func listing(keys ...jwks.Key) http.HandlerFunc { return replica(issuer, keys...) }

// replica advertises a jwks_uri on its own host, where the cluster fails the test if it is fetched.
func replica(issuer string, keys ...jwks.Key) http.HandlerFunc {
	document := testkeys.JWKS(keys...)
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == route.JWKSPath {
			_, _ = io.WriteString(w, document)
		} else {
			_, _ = fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, issuer, "https://"+r.Host+"/advertised")
		}
	}
}

func failing(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// mirror reads a source as a keyring does.
type mirror struct {
	t      *testing.T
	source jwks.Source
	last   jwks.Reading
}

func newMirror(t *testing.T, cluster *rest.Config, config apiserver.Config) *mirror {
	return &mirror{t: t, source: apiserver.Patient(testkeys.Must(apiserver.NewSource(cluster, config)))}
}

func (m *mirror) read() jwks.Reading {
	m.t.Helper()
	reading, err := m.source.Read(m.t.Context(), m.last.Keys)
	if err != nil {
		m.t.Fatal(err)
	}
	m.last = reading
	return reading
}

func (m *mirror) wantKeys(want ...jwks.Key) {
	m.t.Helper()
	if got := m.read().Keys; !got.Equal(testkeys.Set(want...)) {
		m.t.Fatalf("read %v, want %v", testkeys.IDs(got), testkeys.IDs(testkeys.Set(want...)))
	}
}

func (m *mirror) wantFailure(part string) {
	m.t.Helper()
	reading, err := m.source.Read(m.t.Context(), m.last.Keys)
	if err == nil || !strings.Contains(err.Error(), part) || reading.Keys.Len() > 0 {
		m.t.Fatalf("read %v, %v; want an error with %q", testkeys.IDs(reading.Keys), err, part)
	}
}

func (m *mirror) wantWarning(part string) {
	m.t.Helper()
	if got := m.last.Warnings; len(got) != 1 || !strings.Contains(got[0], part) {
		m.t.Fatalf("the warnings are %q, want one with %q", got, part)
	}
}
