// Package serving loads the built binary's listeners from outside. It knows nothing of how the server is written, and
// needs no control plane.
package serving

import (
	"bufio"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

const (
	host       = "oidc.example.com"
	issuer     = "https://" + host
	jwksPath   = "/openid/v1/jwks"
	reviewPath = "/policies/all/apis/authentication.k8s.io/v1/tokenreviews"
	policies   = `{apiVersion: issuer-discovery/v1, kind: ReviewPolicies,
policies: [{name: all, audiences: [` + fakeissuer.Audience + `], allow: [{namespace: "*", serviceAccount: "*", usernamePrefix: ""}]}]}`
)

var otherBinary = flag.String("binary", "", "the absolute path of another build of issuer-discovery, to test in place of this tree's")

func TestMain(m *testing.M) { harness.Main(m) }

// Otherwise a run with the next release of Go could pass on a server that was built with this one.
func TestTheServerIsBuiltWithTheGoOfTheTests(t *testing.T) {
	t.Parallel()
	if metrics := serve(t, nil).Admin(t, "/metrics").Body; !strings.Contains(metrics, `go_version="`+runtime.Version()+`"`) {
		t.Errorf("the metrics don't name %s:\n%s", runtime.Version(), metrics)
	}
}

// target is a running server: issuer-discovery, or bare net/http, which gives one answer to every request.
type target struct {
	*harness.Server
	ca *harness.CA
	// tokenReview is a request's body.
	tokenReview string
}

// starter starts a kind of server.
type starter func(t testing.TB, shutdownDelay time.Duration) target

// servers has bare net/http as the control: a load that it fails too says nothing about issuer-discovery.
var servers = []struct {
	name  string
	start starter
}{
	{"issuer-discovery", func(t testing.TB, shutdownDelay time.Duration) target {
		return serve(t, nil, "--shutdown-delay="+shutdownDelay.String())
	}},
	{"bare", serveBare},
}

func onEachServer(t *testing.T, test func(*testing.T, starter)) {
	for _, server := range servers {
		t.Run(server.name, func(t *testing.T) { test(t, server.start) })
	}
}

// serve starts issuer-discovery with both listeners.
func serve(t testing.TB, env []string, flags ...string) target {
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	args := append([]string{
		"serve", "--authorization-mode=AlwaysAllow",
		"--service-account-issuer=" + issuer, "--service-account-key-file=" + harness.KeyFile(t, key),
		"--review-address=" + harness.FreeAddress(t), "--review-policy-file=" + harness.TempFile(t, "policies.yaml", []byte(policies)),
	}, ca.Issue(t, host).Flags()...)
	server := harness.Command{Path: *otherBinary, Env: env, Args: append(args, flags...)}.Listen(t)
	server.WaitReady(t)
	return target{Server: server, ca: ca, tokenReview: tokenReview(t, key)}
}

func serveBare(t testing.TB, shutdownDelay time.Duration) target {
	ca := harness.NewCA(t)
	address := harness.FreeAddress(t)
	certificate := ca.Issue(t, host)
	file := harness.TempFile(t, "answer", []byte("{}"))
	process := harness.Command{Path: harness.Floor(t), Args: []string{
		"-shutdown-delay=" + shutdownDelay.String(), address, certificate.CertFile, certificate.KeyFile, file,
	}}.Start(t)
	process.Await(t, "an answer", func() error { return harness.Expect(http.StatusOK, ca.Client(address), issuer) })
	server := &harness.Server{Process: process, Address: address, ReviewAddress: address}
	return target{Server: server, ca: ca, tokenReview: tokenReview(t, harness.ECKey(t))}
}

func tokenReview(t testing.TB, key *harness.Key) string {
	const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":%q}}`
	return fmt.Sprintf(review, fakeissuer.Token(t, key, issuer, nil))
}

// relyingParties has a herd fetch the JWKS.
func (s target) relyingParties(h herd.Herd) herd.Herd {
	h.CA = s.ca
	h.Address = s.Address
	h.URL = issuer + jwksPath
	return h
}

// proxies has a herd post TokenReviews.
func (s target) proxies(h herd.Herd) herd.Herd {
	h.CA = s.ca
	h.Address = s.ReviewAddress
	h.URL = issuer + reviewPath
	h.Body = s.tokenReview
	return h
}

func (s target) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{RootCAs: s.ca.Pool(), ServerName: host, NextProtos: protocols}
}

// dial connects to the documents.
func (s target) dial(t testing.TB, protocol string) *tls.Conn {
	t.Helper()
	conn, err := tls.Dial("tcp", s.Address, s.tlsConfig(protocol))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// answer is the head of an HTTP/1.1 response.
type answer struct {
	StatusCode int
	Close      bool
}

// finish sends the rest of a request, and reads all of its answer.
func finish(t testing.TB, conn net.Conn, rest string) answer {
	t.Helper()
	_, err := io.WriteString(conn, rest)
	check(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	check(t, err)
	return answer{StatusCode: response.StatusCode, Close: response.Close}
}

func expectServed(t testing.TB, h herd.Herd) herd.Result {
	t.Helper()
	result := h.Run()
	if result.Failed > 0 {
		t.Errorf("%d requests failed, the first with: %v", result.Failed, result.Err)
	}
	return result
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
