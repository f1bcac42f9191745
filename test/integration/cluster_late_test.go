package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestClusterThatStartsLateAndStopsEarly(t *testing.T) {
	t.Parallel()
	api := harness.NewCluster(t).NewAPIServer(t)
	server := rbacServer{ca: api.CA, Server: harness.Command{
		Args: append([]string{"serve", "--refresh-interval=1s", "--service-account-issuer=" + rbacURL},
			api.CA.Issue(t, "oidc.example.com").Flags()...),
		Env: []string{"KUBECONFIG=missing" + string(os.PathListSeparator) + api.Kubeconfig(t, api.AdminToken)},
	}.Listen(t)}

	server.WaitForLog(t, "refused")
	if got := server.Admin(t, "/readyz"); got.Code == http.StatusOK || !strings.Contains(got.Body, api.Address) {
		t.Errorf("/readyz should fail and name the apiserver: %+v", got)
	}
	if got := server.Admin(t, "/livez"); got.Code != http.StatusOK {
		t.Errorf("/livez: %+v", got)
	}
	rbacExpect(t, http.StatusServiceUnavailable, server.client(api.StrangerToken))

	api.Start(t, harness.APIServerConfig{Issuers: []string{rbacURL}})
	server.WaitReady(t)
	known := server.client(api.Token(t, harness.TokenRequest{}))
	unseen := server.client(api.Token(t, harness.TokenRequest{}))
	harness.WaitForKeys(t, known, rbacURL+discovery.JWKSPath, api.Key)

	api.Stop()
	rbacExpect(t, http.StatusOK, known)
	rbacExpect(t, http.StatusServiceUnavailable, unseen)
	rbacExpect(t, http.StatusServiceUnavailable, server.client(""))
}

func TestNoClusterIsExit2WithEachPlaceTried(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/var/run/secrets/kubernetes.io/serviceaccount/token"); err == nil {
		t.Skip("this runs in a pod, whose cluster would be found")
	}
	for _, args := range [][]string{{"serve", "--insecure-http"}, {"rbac", "--apply"}} {
		got := harness.Run(t, args...)
		for _, place := range []string{"--kubeconfig: not given", "KUBECONFIG: not set", "the pod's service account", "~/.kube/config"} {
			if got.Code != 2 || !strings.Contains(got.Stderr, place) {
				t.Errorf("%s: got %+v, want exit 2 and %q", args[0], got, place)
			}
		}
	}
}
