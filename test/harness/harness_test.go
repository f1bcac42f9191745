package harness_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestTheBalancerTakesTurnsAndPassesOverADeadBackend(t *testing.T) {
	var backends []*httptest.Server
	for _, name := range []string{"a", "b"} {
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		t.Cleanup(backend.Close)
		backends = append(backends, backend)
	}
	a := backends[0].Listener.Addr().String()
	b := backends[1].Listener.Addr().String()
	balancer := harness.NewBalancer(t, a, b)
	client := harness.NewCA(t).Client(balancer.Address)
	expect := func(want string) {
		t.Helper()
		var got string
		for range want {
			got += harness.Get(t, client, "http://balanced.example.com").Body
		}
		if got != want {
			t.Errorf("the answers came from %q, want %q", got, want)
		}
	}
	expect("abab")
	balancer.SetBackends(harness.FreeAddress(t), b)
	expect("bbbb")
}

func TestAClientVerifiesTheNameThatItWasGiven(t *testing.T) {
	ca := harness.NewCA(t)
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "right.example.com").TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	client := ca.Client(server.Listener.Addr().String())

	if err := harness.Expect(http.StatusNotFound, client, "https://right.example.com"); err != nil {
		t.Error(err)
	}
	_, err := harness.Fetch(client, http.MethodGet, "https://wrong.example.com")
	if err == nil || !strings.Contains(err.Error(), "not wrong.example.com") {
		t.Errorf("got the error %v, want one for the certificate's name", err)
	}
}

func TestACommandGetsNoneOfTheCallersSettings(t *testing.T) {
	env, err := exec.LookPath("env")
	if err != nil {
		t.Skip(err)
	}
	t.Setenv("KUBECONFIG", "ambient")
	t.Setenv("HOME", "ambient")
	result := harness.Command{Path: env, Env: []string{"GIVEN=yes"}}.Run(t)
	if strings.Contains(result.Stdout, "=ambient") || !strings.Contains(result.Stdout, "GIVEN=yes") {
		t.Errorf("got %+v, want only the variable that was given", result)
	}
}
