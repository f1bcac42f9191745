package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestTwoClustersWithTheStockIssuerAreToldApart(t *testing.T) {
	t.Parallel()
	f := startStockFleet(t)
	clusters := []*stockCluster{f.mirrored, f.edge}
	f.wantEachToBeItself()
	defer f.keepCalling()()

	for _, c := range clusters {
		f.rotate(c)
		f.wantEachToBeItself()
	}

	f.wantStaleAlert("")
	f.silenceEdge()
	f.wantStaleAlert(f.edge.url)
	f.wantEachToBeItself()
	f.publisher.Restart(t)
	f.awaitHealthy(2)
	f.wantStaleAlert("")

	// Both change their issuer, with no edit on the server.
	var stockTokens []string
	for _, c := range clusters {
		stockTokens = append(stockTokens, f.newValidToken(c))
		c.config.Issuers = []string{c.url, kubeadmIssuer}
		c.Start(t, c.config)
		f.newValidToken(c)
	}
	// The mirror and a new publisher both follow a cluster under its new name.
	f.publisher.Restart(t)
	for _, c := range clusters {
		f.addKey(c)
	}
	f.awaitHealthy(2)

	// The last step is for when the old tokens have expired.
	f.retire(func(token string) bool { return fakeissuer.ClaimsOf(t, token)["iss"] == kubeadmIssuer })
	harness.ReplaceFile(t, f.configurationFile, []byte(strings.ReplaceAll(f.configuration, "tokenIssuer: "+kubeadmIssuer, "")))
	for _, token := range stockTokens {
		f.awaitRefused(token)
	}
	for _, c := range clusters {
		f.newValidToken(c)
		document := harness.Get(t, f.ca.ClientFor(nil), c.url+route.ConfigurationPath).Body
		if !strings.Contains(document, `"issuer":"`+c.url+`"`) {
			t.Errorf("%s has the document %s", c.name, document)
		}
	}
}

func (f *stockFleet) wantEachToBeItself() {
	f.t.Helper()
	for c, other := range map[*stockCluster]*stockCluster{f.mirrored: f.edge, f.edge: f.mirrored} {
		f.newValidToken(c)
		c.vault.wantAccepted()
		refusal := other.vault.login(c.Token(f.t, harness.TokenRequest{Audiences: []string{"vault"}}))
		if !strings.Contains(refusal, "failed to verify id token signature") {
			f.t.Errorf("the mount of %s answers a token of %s with %q", other.name, c.name, refusal)
		}
	}
}

// addKey has a cluster list one more key, and waits until that is published.
func (f *stockFleet) addKey(c *stockCluster) *harness.Key {
	f.t.Helper()
	key := harness.ECKey(f.t)
	c.config.Keys = append(c.config.Keys, key)
	c.Start(f.t, c.config)
	harness.WaitForKeys(f.t, f.ca.ClientFor(nil), c.url+route.JWKSPath, c.config.Keys...)
	return key
}

func (f *stockFleet) rotate(c *stockCluster) {
	f.t.Helper()
	old := f.newValidToken(c)
	c.config.SigningKey = f.addKey(c)
	// With no pod to wait for, one restart can both switch the signer and remove the old key.
	f.retire(func(token string) bool { return f.valid[token] == c.prefix })
	c.config.Keys = []*harness.Key{c.config.SigningKey}
	c.Start(f.t, c.config)
	f.newValidToken(c)
	f.awaitRefused(old)
}

// silenceEdge kills the publisher, and then lets 11 minutes pass by moving its last heartbeat back.
func (f *stockFleet) silenceEdge() {
	t := f.t
	f.publisher.Kill()
	last, err := time.Parse(time.RFC3339, f.hub.get(t, "plant-7").Annotations[kube.ConfirmedAtAnnotation])
	rbacCheck(t, err)
	earlier := last.Add(-11 * time.Minute).Format(time.RFC3339)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, kube.ConfirmedAtAnnotation, earlier)
	_, err = f.hub.configMaps.Patch(t.Context(), "plant-7", types.MergePatchType, patch, metav1.PatchOptions{})
	rbacCheck(t, err)
	f.awaitHealthy(1)
}

// wantStaleAlert has promtool run the chart's rules on the server's metrics, as if each source stayed as old as it is now.
func (f *stockFleet) wantStaleAlert(issuer string) {
	t := f.t
	t.Helper()
	const timestamp = "issuer_discovery_source_last_success_timestamp_seconds"
	cases := "rule_files: [rules.yaml]\ntests:\n- interval: 1m\n  input_series:\n"
	for line := range strings.Lines(f.server.Admin(t, "/metrics").Body) {
		series, _, _ := strings.Cut(line, " ")
		name, labels, _ := strings.Cut(series, "{")
		var values string
		switch name {
		case timestamp:
			values = fmt.Sprintf("%d+60x10", int64(f.server.Metric(t, series))-time.Now().Unix())
		case "issuer_discovery_keys":
			values = fmt.Sprintf("%vx10", f.server.Metric(t, series))
		default:
			continue
		}
		scraped := name + `{job="issuer-discovery-admin",namespace="identity",pod="a",` + labels
		cases += fmt.Sprintf("  - {series: %q, values: %q}\n", scraped, values)
	}
	var samples string
	if issuer != "" {
		samples = fmt.Sprintf("{labels: '{issuer=%q}', value: 1}", issuer)
	}
	const firing = `count by (issuer) (ALERTS{alertname="IssuerDiscoverySourceStale",alertstate="firing"})`
	cases += fmt.Sprintf("  promql_expr_test:\n  - {expr: %q, eval_time: 6m, exp_samples: [%s]}\n", firing, samples)

	_, rules := chartAlerts(t)
	dir := filepath.Dir(harness.TempFile(t, "rules.yaml", rules))
	harness.ReplaceFile(t, filepath.Join(dir, "cases.yaml"), []byte(cases))
	promtool := harness.Command{Path: harness.Program(t, "promtool"), Args: []string{"test", "rules", "cases.yaml"}, Dir: dir}
	if got := promtool.Run(t); got.Code != 0 {
		t.Error(cases, got.Stdout, got.Stderr)
	}
}
