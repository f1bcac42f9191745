package integration

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestEachListenerServesOnlyItsOwnPaths(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	server := tlsServe(t, ca.Issue(t, tlsHost).Flags()...)
	for path, want := range map[string]struct{ documents, admin int }{
		route.ConfigurationPath: {200, 404}, route.JWKSPath: {200, 404},
		"/livez": {404, 200}, "/readyz": {404, 200}, "/metrics": {404, 200}, "/status": {404, 200},
		"/": {404, 404}, "/debug/pprof/": {404, 404}, "/debug/vars": {404, 404},
	} {
		documents := harness.Get(t, ca.Client(server.Address), "https://"+tlsHost+path)
		admin := server.Admin(t, path)
		if documents.Code != want.documents || admin.Code != want.admin || admin.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s: got %d and %+v, want %+v", path, documents.Code, admin, want)
		}
	}
}

func TestWithNoKeysTheServerIsAliveAndSaysWhyItIsNotReady(t *testing.T) {
	t.Parallel()
	source := harness.FreeAddress(t)
	server := harness.Command{Args: []string{"serve", "--insecure-http", "--authorization-mode=AlwaysAllow",
		"--service-account-issuer=https://" + tlsHost, "--from-jwks-url=https://" + source + "/keys"}}.Listen(t)
	awaitAdminText(t, server, "/readyz", http.StatusServiceUnavailable, source+": connect: connection refused")
	if live := server.Admin(t, "/livez"); live.Code != http.StatusOK {
		t.Errorf("/livez says %+v", live)
	}
}

func TestTheShutdownDelayKeepsServingUntilASecondSignal(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	server := tlsServe(t, append(ca.Issue(t, tlsHost).Flags(), "--shutdown-delay=1h")...)
	server.Signal(t, syscall.SIGTERM)
	awaitAdminText(t, server, "/readyz", http.StatusServiceUnavailable, "shutting down")
	awaitAdminText(t, server, "/livez", http.StatusOK, "ok")
	tlsCheck(t, harness.Expect(http.StatusOK, ca.Client(server.Address), tlsKeysURL))
	server.Signal(t, syscall.SIGTERM)
	server.Wait(t)
}

const notFoundRequests = `issuer_discovery_requests_total{code="404",document="other"}`

func TestALoadBalancersHealthCheckFollowsReadinessAndHidesNoDocument(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	flags := append(publicFlags(t, ca, publishKeyFlag(t, key)), "--health-check-path=/", "--shutdown-delay=1m")
	server := harness.Serve(t, flags...)
	rbacCheck(t, harness.Expect(http.StatusOK, ca.Client(server.Address), publicIssuer+"/"))
	rbacCheck(t, harness.Expect(http.StatusNotFound, ca.Client(server.Address), publicIssuer+"/other"))
	if counted := server.Metric(t, notFoundRequests); counted != 1 {
		t.Errorf("%v requests are counted as 404", counted)
	}
	server.Signal(t, syscall.SIGTERM)
	server.Await(t, "the check to fail", func() error {
		return harness.Expect(http.StatusServiceUnavailable, ca.Client(server.Address), publicIssuer+"/")
	})

	server.Restart(t, append(flags, "--service-account-jwks-uri="+publicIssuer+"/")...)
	harness.WaitForKeys(t, ca.Client(server.Address), publicIssuer+"/", key)
}

func TestInAFleetTheHealthCheckYieldsOnlyToADocumentOfThatHost(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	file := harness.TempFile(t, "fleet.yaml", publishConfiguration(
		"url: 'https://blue.example', jwksURI: 'https://blue.example/', sources: [{file: {path: '"+harness.KeyFile(t, key)+"'}}]",
	))
	server := harness.Serve(t, append(openServeFlags(t, ca, "blue.example", "balancer.example"), "--config="+file, "--health-check-path=/")...)
	client := ca.Client(server.Address)
	harness.WaitForKeys(t, client, "https://blue.example/", key)
	if got := harness.Get(t, client, "https://balancer.example/"); got.Body != "ok\n" {
		t.Errorf("the check answers %+v", got)
	}
	rbacCheck(t, harness.Expect(http.StatusNotFound, client, "https://balancer.example/other"))
	if counted := server.Metric(t, notFoundRequests); counted != 1 {
		t.Errorf("%v requests are counted as 404", counted)
	}
}
