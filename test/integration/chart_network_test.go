package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const fromMonitoring = "[{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]"

// admitted says which of three namespaces reach a TCP port of a Deployment's pods, by the rules of NetworkPolicy.
func admitted(t *testing.T, objects chartObjects, deployment string, port int32, hasRanges bool) string {
	t.Helper()
	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		rbacCheck(t, err)
		return parsed.Matches(set)
	}
	pod := chartDecode[appsv1.Deployment](t, objects, deployment).Spec.Template
	var rules []networkingv1.NetworkPolicyIngressRule
	for key := range objects {
		if strings.HasPrefix(key, "NetworkPolicy/") {
			if policy := chartDecode[networkingv1.NetworkPolicy](t, objects, key).Spec; selects(&policy.PodSelector, pod.Labels) {
				rules = append(rules, policy.Ingress...)
			}
		}
	}
	hasPort := func(p networkingv1.NetworkPolicyPort) bool {
		if *p.Protocol != corev1.ProtocolTCP {
			return false
		}
		return p.Port == nil || p.Port.IntVal == port || hasRanges && p.EndPort != nil && p.Port.IntVal < port && port <= *p.EndPort
	}
	var namespaces []string
	for _, namespace := range []string{"identity", "monitoring", "other"} {
		isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
			if peer.NamespaceSelector == nil {
				return namespace == "identity" && selects(peer.PodSelector, nil)
			}
			return selects(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: namespace})
		}
		admits := func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return slices.ContainsFunc(rule.Ports, hasPort) && (rule.From == nil || slices.ContainsFunc(rule.From, isPeer))
		}
		if rules == nil || slices.ContainsFunc(rules, admits) {
			namespaces = append(namespaces, namespace)
		}
	}
	return strings.Join(namespaces, " ")
}

func TestAFleetsAdminPortAndNoOtherIsClosedToOtherNamespaces(t *testing.T) {
	t.Parallel()
	const all = "identity monitoring other"
	const sidecar = "extraContainers: [{name: a, image: a, ports: [{containerPort: 9000}]}]\n"
	const fleet = chartOpen + chartFleet + sidecar + "publisher: {enabled: true}\n"
	const reviews = "reviews: {enabled: true, networkPolicy: {enabled: true, from: " + fromMonitoring + "}}\n"
	const single = "publisher: {enabled: true, destination: s3://b}\n"
	const monitored = fleet + "serviceMonitor: {enabled: true}\n"
	for values, want := range map[string]struct{ admin, documents, reviews, sidecar string }{
		single:           {all, all, all, all},
		single + reviews: {all, all, "monitoring", ""},
		fleet:            {"identity", all, all, all},
		fleet + reviews:  {"identity", all, "monitoring", ""},
		monitored + "networkPolicy: {adminFrom: " + fromMonitoring + "}": {"identity monitoring", all, all, all},
		monitored + "networkPolicy: {closeAdminPort: false}":             {all, all, all, all},
		fleet + "networkPolicy: {enabled: true}":                         {"", all, "", ""},
	} {
		objects := chartRender(t, values)
		for port, want := range map[int32]string{8081: want.admin, 8443: want.documents, 8444: want.reviews, 9000: want.sidecar} {
			for _, hasRanges := range []bool{true, false} {
				if got := admitted(t, objects, "Deployment/", port, hasRanges); got != want {
					t.Errorf("%s\nport %d admits %q, want %q (ranges: %t)", values, port, got, want, hasRanges)
				}
			}
		}
		if got := admitted(t, objects, "Deployment/", 15020, true); got != want.sidecar {
			t.Errorf("%s\nan injected sidecar's port admits %q, want %q", values, got, want.sidecar)
		}
		if got := admitted(t, objects, "Deployment/-publisher", 8081, true); got != want.admin {
			t.Errorf("%s\nthe publisher admits %q, want %q", values, got, want.admin)
		}
	}
	for _, scraped := range []string{"serviceMonitor: {enabled: true}", "podAnnotations: {prometheus.io/scrape: 'true'}"} {
		expectParts(t, chartHelm(t, "identity", fleet+scraped).Stderr, "needs networkPolicy.adminFrom", fromMonitoring)
	}
}

func TestHelmAsksBeforeItsPolicyOpensWhatAnotherHasClosed(t *testing.T) {
	t.Parallel()
	const fleet = chartOpen + chartFleet + "tls: {enabled: false}\n"
	const denyAll = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny-all}, spec: {podSelector: {}}}"
	release := newChartRelease(t, harness.SharedAPIServer(t))
	release.upgrade(t, fleet)
	// The chart's own policy is no reason to ask.
	release.upgrade(t, fleet)
	release.tool(t, "kubectl", "---\n"+denyAll, "create", "--filename=-")
	expectParts(t, release.tryUpgrade(t, fleet).Stderr, "needs networkPolicy.closeAdminPort", "(deny-all)")
	release.upgrade(t, fleet+"networkPolicy: {closeAdminPort: false}")
	release.upgrade(t, fleet+"networkPolicy: {closeAdminPort: true}")
	expectParts(t, chartHelm(t, "identity", fleet+"extraObjects: ["+denyAll+"]").Stderr, "(one in extraObjects)")
}

func TestCopyStaleAllowsForAQuietBucket(t *testing.T) {
	t.Parallel()
	objects := chartRender(t, `
serviceMonitor: {enabled: true}
publisher: {enabled: true, destination: s3://b}
alerts: {enabled: true, staleAfterSeconds: 60}
`)
	expectParts(t, objects["PrometheusRule/"], `container="publisher"`,
		`publish_last_success_timestamp_seconds{job="issuer-discovery-admin",namespace="identity"} > 300`)
}

func TestChartRefusesRevocationsUnderExtraMetadata(t *testing.T) {
	t.Parallel()
	expectParts(t, chartHelm(t, "identity", "extraMetadata:\n  claims_supported: [sub]\n  revokedKeyIDs: [leaked]").Stderr, "revokedKeyIDs")
}

func TestChartSpellsOutTheDefaultsOfCustomResources(t *testing.T) {
	t.Parallel()
	objects := chartRender(t, chartPublic+`
httpRoute: {enabled: true, parentRefs: [{name: edge}, {group: "", kind: Service, name: mesh}]}
serviceMonitor: {enabled: true, relabelings: [{targetLabel: a}], metricRelabelings: [{regex: b, action: drop}, {targetLabel: c}]}
`)
	expectParts(t, objects["HTTPRoute/-oidc.example.com"],
		"- group: gateway.networking.k8s.io\n    kind: Gateway\n    name: edge", "- group: \"\"\n    kind: Service\n    name: mesh",
		`{group: "", kind: Service, name: issuer-discovery, port: 443, weight: 1}`)
	expectParts(t, objects["ServiceMonitor/"],
		"action: replace\n      targetLabel: a", "action: drop\n      regex: b", "action: replace\n      targetLabel: c")
	expectParts(t, objects["Service/"], "name: https, appProtocol: HTTPS,")
}

// test/e2e has the real Traefik use it.
func TestChartAddsAServersTransportOnlyWhereItCanWork(t *testing.T) {
	t.Parallel()
	const ingress = "ingress: {enabled: true}\n"
	const annotation = "traefik.ingress.kubernetes.io/service.serverstransport"
	for values, want := range map[string]bool{
		ingress: true,
		ingress + "tls: {certManager: {createCA: true}}":            true,
		ingress + "tls: {secretName: mine}":                         false,
		ingress + "tls: {enabled: false}":                           false,
		ingress + "service: {annotations: {" + annotation + ": a}}": false,
		"": false,
	} {
		got := chartHelm(t, "a--b", chartPublic+values, "--api-versions=traefik.io/v1alpha1/ServersTransport")
		objects := chartSplit(t, got.Stdout)
		isNamed := strings.Contains(objects["Service/"], annotation+": a-b-issuer-discovery@kubernetescrd")
		if got.Code != 0 || (objects["ServersTransport/"] != "") != want || isNamed != want {
			t.Errorf("%s\nwant a transport: %t\n%s%s%s", values, want, objects["ServersTransport/"], objects["Service/"], got.Stderr)
		}
	}
	if strings.Contains(fmt.Sprint(chartRender(t, chartPublic+ingress)), "traefik") {
		t.Error("a cluster without Traefik gets its objects")
	}
}

func TestTheDocsCommandValidatesAValuesFile(t *testing.T) {
	t.Parallel()
	const policy = "reviews: {enabled: true, policies: [{name: p, audiences: [a], allow: [" +
		"{issuer: https://oidc.example.com/blue, namespace: a, serviceAccount: b, usernamePrefix: ''}]}]}\n"
	twice := strings.Replace(chartFleet, "[{url", "[{url: https://oidc.example.com/blue/, sources: [{apiserver: {}}]}, {url", 1)
	script := harness.Recipe(t, "docs/in-cluster.md", "Check your values", "sh",
		"helm template", harness.Tool(t, "helm")+" template --kubeconfig="+harness.TempFile(t, "kubeconfig", nil),
		"deploy/chart", harness.Root(t)+"/deploy/chart", "issuer-discovery validate", harness.Binary(t)+" validate")
	for values, want := range map[string]string{
		chartOpen + chartFleet + policy: "valid; issuers: 1, policies: 1, warnings: 0",
		chartOpen + twice + policy:      "rendered-config.yaml:",
		chartFleet + policy:             "config needs authorizationMode=AlwaysAllow",
	} {
		page := newPageReader(t)
		page.save("values.yaml", values)
		got := harness.Command{Path: "/bin/sh", Args: []string{"-c", script}, Dir: page.dir}.Run(t)
		if !strings.Contains(got.Stdout+got.Stderr, want) || (got.Code == 0) != strings.HasPrefix(want, "valid") {
			t.Errorf("%s\ngives %+v, want %q", values, got, want)
		}
	}
}
