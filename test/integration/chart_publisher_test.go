package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestChartGivesAnEdgeNothingOfAServer(t *testing.T) {
	t.Parallel()
	values := harness.Recipe(t, "docs/edge.md", "Install the edge's side", "yaml")
	want := []string{"ConfigMap/", "Deployment/-publisher", "Role/-state", "RoleBinding/-state", "ServiceAccount/-publisher"}
	for _, more := range []string{"", "tls: {enabled: false}", "tls: {certManager: {createCA: true}}"} {
		objects := chartRender(t, values+more)
		subjects := chartDecode[rbacv1.RoleBinding](t, objects, "RoleBinding/-state").Subjects
		if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, want) || len(subjects) != 1 {
			t.Errorf("with %q there are %q, and the state is for %v", more, got, subjects)
		}
	}
	if server := chartRender(t, strings.Replace(values, "replicas: 0", "", 1))["Deployment/"]; strings.Contains(server, "destination") {
		t.Errorf("the server has the hub's credential:\n%s", server)
	}
	bucket := chartHelm(t, "identity", strings.Replace(values, "configmap://", "s3://", 1))
	expectParts(t, bucket.Stderr, "needs publisher.enabled, and a configmap://")
}

func TestChartLetsThePublisherWriteOnlyItsOwnConfigMaps(t *testing.T) {
	t.Parallel()
	const publisher = "replicas: 0\npublisher: {enabled: true}\n"
	template := func(fields, destination string) string {
		return strings.Replace(chartTemplate("Secret", fields), "url:", "publishTo: 'configmap://"+destination+"', url:", 1)
	}
	const entries = "config: {issuers: [{url: https://a.example, sources: [{apiserver: {}}], publishTo: configmap://ns/a}, " +
		"{url: https://b.example, sources: [{apiserver: {}}], publishTo: configmap://ns/b}, " +
		"{url: https://c.example, sources: [{apiserver: {}}]}]}"
	// Each role is shown as its namespace, and the names that it may update.
	for values, want := range map[string]string{
		"publisher: {enabled: true, destination: configmap://ns/a}":                                           "ns[a]",
		"publisher: {enabled: true, destination: configmap://ns/a, extraArgs: [--destination-kubeconfig=/k]}": "",
		chartOpen + entries: "",
		publisher + entries: "ns[a b]",
		publisher + template("namespaces: [a, b]", "{namespace}/{name}"): "a[]b[]",
		publisher + template("name: keys", "{namespace}/{name}"):         "[keys]",
		publisher + template("", "ns/{uid}"):                             "ns[]",
	} {
		rendered := chartHelm(t, "identity", values)
		var got string
		for document := range strings.SplitSeq(rendered.Stdout, "\n---\n") {
			var role rbacv1.Role
			rbacCheck(t, yaml.Unmarshal([]byte(document), &role))
			if strings.HasSuffix(role.Name, ":copies") && len(role.Rules) > 0 {
				got += role.Namespace + fmt.Sprint(role.Rules[0].ResourceNames)
			}
		}
		if got != want || rendered.Code != 0 {
			t.Errorf("%s\ngrants %q, want %q. %s", values, got, want, rendered.Stderr)
		}
	}
}

func TestChartPassesOnWhatClustersWithOneIssuerNameNeed(t *testing.T) {
	t.Parallel()
	const stock = "https://kubernetes.default.svc.cluster.local"
	files := chartDecode[corev1.ConfigMap](t, chartRender(t, chartOpen+`
config:
  issuers: [{url: https://oidc.example.com/a, tokenIssuer: `+stock+`, sources: [{apiserver: {}}]}]
  issuerTemplates:
  - {objects: {kind: ConfigMap, name: keys, key: jwks}, url: "https://oidc.example.com/b/{namespace}", tokenIssuer: `+stock+`}
  - {objects: {kind: Secret, key: jwks}, url: "https://oidc.example.com/c/{namespace}/{name}"}
reviews:
  enabled: true
  policies:
  - name: one
    audiences: [a]
    allow: [{issuer: "https://oidc.example.com/b/{namespace}", namespace: a, serviceAccount: b, usernamePrefix: "{namespace}:"}]
  - name: two
    audiences: [a]
    allow:
    - {issuer: "https://oidc.example.com/c/prod/{name}", namespace: a, serviceAccount: b, usernamePrefix: "prod:{name}:"}
    - {issuer: "https://oidc.example.com/c/test/{name}", namespace: a, serviceAccount: b, usernamePrefix: "test:{name}:"}
`), "ConfigMap/").Data
	expectParts(t, files["config.yaml"], "name: keys", "tokenIssuer: "+stock)
	expectParts(t, files["policies.yaml"], "issuer: https://oidc.example.com/c/prod/{name}", "'prod:{name}:'")
	got := harness.Run(t, "validate", "--skip-files",
		"--config="+harness.TempFile(t, "config.yaml", []byte(files["config.yaml"])),
		"--review-policy-file="+harness.TempFile(t, "policies.yaml", []byte(files["policies.yaml"])))
	if got.Code != 0 {
		t.Errorf("%+v", got)
	}
}
