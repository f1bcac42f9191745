package integration

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

func TestWithFewOpenFilesAHerdIsServedAndTheLogSaysWhatToRaise(t *testing.T) {
	t.Parallel()
	shell, err := exec.LookPath("sh")
	if err != nil {
		harness.Unavailable(t, "there is no sh to lower the limit with")
	}
	ca := harness.NewCA(t)
	server := harness.Command{Path: shell, Args: append([]string{"-c", `ulimit -n 64 && exec "$0" "$@"`, harness.Binary(t), "serve"},
		publicFlags(t, ca, publishKeyFlag(t, harness.ECKey(t)))...)}.Listen(t)
	if got := (herd.Herd{CA: ca, Address: server.Address, URL: publicJWKS, Clients: 200}).Run(); got.Failed > 0 {
		t.Errorf("%+v", got)
	}
	expectParts(t, server.Log(), "ulimit -n", `"connections":32`, `"neededOpenFiles":3072`)
}

// It isn't parallel, because a token's turn has to come within 10 s.
func TestAHerdOfNewTokensIsServedBesideAFloodOfForgedOnes(t *testing.T) {
	const clients = 300
	api := harness.SharedAPIServer(t)
	server := rbacServe(t, api, rbacDelegate(t, api))
	server.awaitCluster(t)
	tokens := herd.Tokens(t, api, clients)
	h := herd.Herd{CA: api.CA, Address: server.Address, URL: rbacURL + discovery.JWKSPath, Clients: clients, Tokens: tokens}
	defer h.Flood(t, api)()
	server.WaitForLog(t, "refused without asking the cluster")
	if got := h.Run(); got.Failed > 0 {
		t.Errorf("%+v", got)
	}
}

func TestAFleetsStatusAndMetricsCanBeKeptSmall(t *testing.T) {
	t.Parallel()
	keyFile := harness.KeyFile(t, harness.ECKey(t))
	file := harness.TempFile(t, "fleet.yaml", publishConfiguration(
		publishEntry("/healthy", keyFile, "publishTo: out"), publishEntry("/down", "missing"),
		"url: 'https://degraded.example', sources: [{file: {path: missing}}, {file: {path: '"+harness.KeyFile(t, harness.ECKey(t))+"'}}]",
	))
	for _, command := range [][]string{
		{"serve", "--insecure-http", "--authorization-mode=AlwaysAllow"},
		{"publish", "--watch", publishStoreFlag(t)},
	} {
		server := harness.Command{Args: append(command, "--config="+file, "--metrics-per-issuer=false")}.Listen(t)
		server.WaitReady(t)
		metrics := server.Admin(t, "/metrics").Body
		expectParts(t, metrics, `issuers{state="healthy"} 1`, `issuers{state="degraded"} 1`, `issuers{state="down"} 1`)
		if strings.Contains(metrics, `issuer="`) {
			t.Errorf("%s has series with an issuer:\n%s", command[0], metrics)
		}
		var report status.Report
		rbacCheck(t, json.Unmarshal([]byte(server.Admin(t, "/status?unhealthy=true").Body), &report))
		if len(report.Issuers) != 2 || report.Issuers[0].State() != status.Down || report.Issuers[1].URL != "https://degraded.example" {
			t.Errorf("%s lists %+v", command[0], report.Issuers)
		}
		if got := server.Admin(t, "/status?unhealthy=maybe"); got.Code != http.StatusBadRequest {
			t.Errorf("%+v", got)
		}
	}
}
