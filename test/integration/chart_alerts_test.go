package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

type chartAlert struct {
	Alert, Expr string
	Annotations map[string]string
}

// chartAlerts returns every rule, and all of them as a Prometheus rule file.
func chartAlerts(t *testing.T) ([]chartAlert, []byte) {
	t.Helper()
	values := chartOpen + chartTemplate("Secret", "") +
		"metricsPerIssuer: false\nreviews: {enabled: true}\nalerts: {enabled: true}\n" +
		"serviceMonitor: {enabled: true}\nnetworkPolicy: {adminFrom: [{podSelector: {}}]}\npublisher: {enabled: true}"
	objects := chartRender(t, values)
	// The Prometheus Operator names a job after its Service.
	if objects["Service/-admin"] == "" || !strings.Contains(objects["PrometheusRule/"], `job="issuer-discovery-admin"`) {
		t.Fatal("the rules don't select the admin Service's job")
	}
	var object struct{ Spec json.RawMessage }
	rbacCheck(t, yaml.Unmarshal([]byte(objects["PrometheusRule/"]), &object))
	var spec struct {
		Groups []struct{ Rules []chartAlert }
	}
	rbacCheck(t, json.Unmarshal(object.Spec, &spec))
	return spec.Groups[0].Rules, object.Spec
}

// dashboardQueries returns each query of the dashboard, with its legend as an alert would have it.
func dashboardQueries(t *testing.T) (queries []chartAlert) {
	t.Helper()
	rendered := chartRender(t, "dashboard: {enabled: true}")
	file := chartDecode[corev1.ConfigMap](t, rendered, "ConfigMap/-dashboard").Data["issuer-discovery.json"]
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	rbacCheck(t, json.Unmarshal([]byte(file), &dashboard))
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			labelValues := regexp.MustCompile(`label_values\((.*), (\w+)\)`)
			queries = append(queries, chartAlert{Alert: variable.Name, Expr: labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")})
		}
	}
	intervals := strings.NewReplacer("$__rate_interval", "5m", "$__interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, chartAlert{
				Alert: panel.Title, Expr: intervals.Replace(target.Expr),
				Annotations: map[string]string{"legend": strings.ReplaceAll(target.LegendFormat, "{{", "{{$labels.")},
			})
		}
	}
	if len(queries) < 10 {
		t.Fatalf("the dashboard has only %v", queries)
	}
	return queries
}

func TestTheDashboardsQueriesAreValidPromQL(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for n, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", n, query.Expr)
	}
	check := []string{"check", "rules", harness.TempFile(t, "rules.yaml", []byte(rules))}
	if got := (harness.Command{Path: harness.Program(t, "promtool"), Args: check}).Run(t); got.Code != 0 {
		t.Error(got.Stdout, got.Stderr)
	}
}

func TestEveryAlertLinksToItsOwnSectionOfTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "alerts.md"))
	rbacCheck(t, err)
	alerts, _ := chartAlerts(t)
	for _, alert := range alerts {
		name := strings.TrimPrefix(alert.Alert, "IssuerDiscovery")
		link := alert.Annotations["runbook_url"]
		if !strings.HasSuffix(link, "/docs/alerts.md#"+strings.ToLower(name)) || !strings.Contains(string(page), "\n## "+name+"\n") {
			t.Errorf("%s links to %q, and needs the section %s in docs/alerts.md", alert.Alert, link, name)
		}
	}
	if sections := strings.Count(string(page), "\n## "); sections != len(alerts) {
		t.Errorf("docs/alerts.md has %d sections for %d alerts", sections, len(alerts))
	}
}

func TestAlertsFireWhenTheyShouldAndOnlyThen(t *testing.T) {
	t.Parallel()
	promtool := harness.Program(t, "promtool")
	alerts, rules := chartAlerts(t)
	cases, err := os.ReadFile(filepath.Join("testdata", "chart_alerts.yaml"))
	rbacCheck(t, err)
	for _, alert := range alerts {
		if !strings.Contains(string(cases), `alertname="`+alert.Alert+`"`) && !slices.Contains(changeAlerts, alert.Alert) {
			t.Errorf("no case makes %s fire", alert.Alert)
		}
	}
	dir := filepath.Dir(harness.TempFile(t, "rules.yaml", rules))
	harness.ReplaceFile(t, filepath.Join(dir, "cases.yaml"), cases)
	for _, args := range [][]string{{"check", "rules", "rules.yaml"}, {"test", "rules", "cases.yaml"}} {
		if got := (harness.Command{Path: promtool, Args: args, Dir: dir}).Run(t); got.Code != 0 {
			t.Error(got.Stdout, got.Stderr)
		}
	}
}

var (
	chartSelector = regexp.MustCompile(`((?:issuer_discovery|process)_\w+)(\{[^}]*\})?`)
	chartMatcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	chartLabelUse = regexp.MustCompile(`by \(([^)]*)\)|\$labels\.(\w+)`)
	// Prometheus adds these when it scrapes.
	chartTargetLabels = []string{"job", "namespace", "pod", "container"}
)

func TestAlertsAndTheDashboardUseOnlyMetricsAndLabelsThatAreExported(t *testing.T) {
	t.Parallel()
	alerts, _ := chartAlerts(t)

	// A guard whose cluster is down gives the 5xx that one rule looks for.
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	down := &harness.APIServer{Cluster: &harness.Cluster{CA: ca, Key: key}, Address: harness.FreeAddress(t)}
	server := rbacServe(t, down, "--kubeconfig="+down.Kubeconfig(t, "unused"))
	for _, path := range []string{discovery.ConfigurationPath, discovery.JWKSPath} {
		rbacCheck(t, harness.Expect(http.StatusServiceUnavailable, server.client(""), rbacURL+path))
	}
	publishArgs := []string{
		"publish", t.TempDir(), "--watch", "--service-account-issuer=" + rbacURL, "--service-account-key-file=" + harness.KeyFile(t, key),
	}
	publisher := harness.Command{Args: publishArgs}.Listen(t)
	publisher.WaitReady(t)
	// An issuer that has never had a key needs a series too, or nothing would say that it is down.
	policyFile := harness.TempFile(t, "policies.yaml", []byte(policiesHeader+policyForAll("all", "a", "")))
	unadopted := harness.Command{
		Args: []string{"serve", "--insecure-http", "--authorization-mode=AlwaysAllow", "--kubeconfig=" + down.Kubeconfig(t, "unused"),
			"--review-address=" + harness.FreeAddress(t), "--review-policy-file=" + policyFile},
	}.Listen(t)
	if keys := unadopted.Metric(t, `issuer_discovery_keys{issuer="",state="active"}`); keys != 0 {
		t.Errorf("an issuer whose cluster is down has %v keys", keys)
	}
	exported := server.Admin(t, "/metrics").Body + publisher.Admin(t, "/metrics").Body + unadopted.Admin(t, "/metrics").Body

	for _, alert := range append(alerts, dashboardQueries(t)...) {
		selectors := chartSelector.FindAllStringSubmatch(alert.Expr, -1)
		if len(selectors) == 0 && !strings.HasPrefix(alert.Expr, "absent(up{") {
			t.Errorf("%s uses none of our metrics: %s", alert.Alert, alert.Expr)
		}
		for n, selector := range selectors {
			// Each label that is grouped by or printed must be there, and each alternative must match a series.
			wanted := [][2]string{}
			// A query of several lines has a term on each, and groups each by labels of its own.
			var uses string
			for line := range strings.Lines(alert.Expr) {
				if strings.Contains(line, selector[0]) {
					uses += line
				}
			}
			// An alert has the labels of its first selector.
			if n == 0 {
				uses += fmt.Sprint(alert.Annotations)
			}
			for _, use := range chartLabelUse.FindAllStringSubmatch(uses, -1) {
				for label := range strings.SplitSeq(use[1]+use[2], ", ") {
					wanted = append(wanted, [2]string{label, `[^"]+`})
				}
			}
			for _, matcher := range chartMatcher.FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					// A dashboard's variable may have any value.
					if strings.HasPrefix(value, "$") {
						value = `[^"]+`
					}
					wanted = append(wanted, [2]string{matcher[1], value})
				}
			}
			for _, want := range wanted {
				series := `(?m)^` + selector[1] + `\{(.*,)?` + want[0] + `="` + want[1] + `"`
				if slices.Contains(chartTargetLabels, want[0]) {
					series = `(?m)^` + selector[1] + `[{ ]`
				}
				if !regexp.MustCompile(series).MatchString(exported) {
					t.Errorf("%s: nothing exported matches %s", alert.Alert, series)
				}
			}
		}
	}
}
