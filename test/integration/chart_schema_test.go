package integration

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// chartSchema is the part of a JSON Schema that says which fields there are.
type chartSchema struct {
	Ref                  string `json:"$ref"`
	Properties           map[string]*chartSchema
	AdditionalProperties json.RawMessage
	Required             []string
	Items                *chartSchema
	Definitions          map[string]*chartSchema
	Defs                 map[string]*chartSchema `json:"$defs"`
}

func chartReadSchema(t *testing.T, name string) *chartSchema {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(harness.Root(t), name))
	rbacCheck(t, err)
	var schema chartSchema
	rbacCheck(t, json.Unmarshal(content, &schema))
	return &schema
}

// fields returns a line for each field under part, and for each object there that takes no others.
func (s *chartSchema) fields(name string, part *chartSchema) (lines []string) {
	for _, definitions := range []map[string]*chartSchema{s.Definitions, s.Defs} {
		if defined, ok := definitions[path.Base(part.Ref)]; ok {
			return s.fields(name, defined)
		}
	}
	if part.Items != nil {
		return s.fields(name+"[]", part.Items)
	}
	if string(part.AdditionalProperties) == "false" {
		lines = append(lines, name+" is closed, and requires "+strings.Join(slices.Sorted(slices.Values(part.Required)), ", "))
	}
	for _, field := range slices.Sorted(maps.Keys(part.Properties)) {
		lines = append(append(lines, name+"."+field), s.fields(name+"."+field, part.Properties[field])...)
	}
	return lines
}

func TestChartSchemaHasTheFieldsOfTheConfigurationSchema(t *testing.T) {
	t.Parallel()
	values := chartReadSchema(t, "deploy/chart/values.schema.json")
	file := chartReadSchema(t, "docs/configuration.schema.json")
	for list, deepest := range map[string]string{"issuers": "[].sources[].jwks.url", "issuerTemplates": "[].objects.key"} {
		got := values.fields(list, values.Properties["config"].Properties[list])
		want := file.fields(list, file.Properties[list])
		if !slices.Equal(got, want) || !slices.Contains(got, list+deepest) {
			t.Errorf("values.schema.json has\n%s\n\nconfiguration.schema.json has\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestChartSchemaJudgesAnIssuerAsTheServerDoes(t *testing.T) {
	t.Parallel()
	const url, source = "url: https://a.example, ", "sources: [{file: {path: /a}}], "
	// Each entry maps to what the refusal must name, or to nothing if it is valid.
	for entry, fault := range map[string]string{
		url + source + "id: blue, additionalURLs: [https://b.example], jwksURI: 'https://c.example?k', hosts: ['d:443'], " +
			"keyRetention: 1h30m, revokedKeyIDs: [k], extraMetadata: {a: [b]}, publishTo: s3://b": "",
		url + "sources: [{apiserver: {kubeconfig: /k, context: c}}, {jwks: {url: https://b.example/k, certificateAuthority: /ca}}]": "",
		url + "sources: [{apiserver: null}], additionalURLs: null, jwksURI: null, hosts: null, keyRetention: null, revokedKeyIDs: null, " +
			"extraMetadata: null, publishTo: null": "",

		url + "sources: [{apiserver: {context: ''}}, {jwks: {url: https://b.example, certificateAuthority: ''}}], jwksURI: '', " +
			"keyRetention: '', publishTo: ''": "",
		url + "sources: [{file: {path: 1}}, {apiserver: {context: 2}}], id: 3, hosts: [4], keyRetention: 0, revokedKeyIDs: [5, true]": "",

		url + source + "keyRetention: +1.h.5μs":           "",
		url + source + "keyretention: 1h":                 "keyretention",
		url + source + "keyRetention: 7d":                 "/keyRetention",
		url + source + "keyRetention: -1h":                "/keyRetention",
		url + source + "keyRetention: 3600":               "/keyRetention",
		url + source + "id: ''":                           "/id",
		url + source + "id: null":                         "/id",
		url + source + "revokedKeyIDs: k":                 "/revokedKeyIDs",
		url + source + "revokedKeyIDs: ['k,l']":           "/revokedKeyIDs/0",
		url + source + "hosts: [https://b]":               "/hosts/0",
		url + source + "jwksURI: /keys":                   "/jwksURI",
		url + source + "additionalURLs: [b]":              "/additionalURLs/0",
		url + source + "extraMetadata: {issuer: b}":       "issuer",
		source + "url: 'https://a.example?b'":             "/url",
		url + "sources: []":                               "/sources",
		url + "sources: [{file: /a}]":                     "/sources/0/file",
		url + "sources: [{file: {paht: /a}}]":             "paht",
		url + "sources: [{apiServer: {}}]":                "apiServer",
		url + "sources: [{apiserver: {kubeconfig: ''}}]":  "/kubeconfig",
		url + "sources: [{jwks: {url: http://b}}]":        "/jwks/url",
		url + "sources: [{file: {path: a}, apiserver: }]": "/sources/0",
	} {
		values := chartOpen + "config: {issuers: [{" + entry + "}]}"
		if got := chartHelm(t, "identity", values); (got.Code == 0) != (fault == "") || !strings.Contains(got.Stderr, fault) {
			t.Errorf("%s\nhelm exits %d with %s\nwant the fault %q", entry, got.Code, got.Stderr, fault)
		}
		unchecked := chartHelm(t, "identity", values, "--skip-schema-validation")
		if unchecked.Code != 0 {
			t.Fatal(entry, unchecked.Stderr)
		}
		file := chartDecode[corev1.ConfigMap](t, chartSplit(t, unchecked.Stdout), "ConfigMap/").Data["config.yaml"]
		configFile := harness.TempFile(t, "config.yaml", []byte(file))
		if got := harness.Run(t, "validate", "--skip-files", "--config="+configFile); (got.Code == 0) != (fault == "") {
			t.Errorf("%s\nvalidate gives %+v\nwant the fault %q", entry, got, fault)
		}
	}
}

func TestChartJudgesAReviewPolicyAsTheServerDoes(t *testing.T) {
	t.Parallel()
	rule := func(issuer, prefix string) string {
		return "{issuer: https://" + issuer + ".example, namespace: shop, serviceAccount: '*', usernamePrefix: '" + prefix + "'},"
	}
	fleet := harness.TempFile(t, "fleet.yaml",
		[]byte("{apiVersion: issuer-discovery/v1, kind: Configuration, issuers: [{url: https://a.example, sources: [{file: {path: /a}}]}]}"))
	for rules, valid := range map[string]bool{
		rule("a", ""):                     true,
		rule("a", "") + rule("a", ""):     true,
		rule("a", "a:") + rule("b", "b:"): true,
		"":                                false,
		rule("a", "a,"):                   false,
		rule("a", "a:") + rule("a", "b:"): false,
		rule("a", "a:") + rule("b", "a:"): false,
		rule("a", "") + rule("b", "b:"):   false,
		"{namespace: a, serviceAccount: b, usernamePrefix: ''}":                  false,
		strings.Replace(rule("a", ""), "shop", "sh*", 1):                         false,
		strings.Replace(rule("a", ""), "'*'", "a..b", 1):                         false,
		rule("a", "") + "]}, {name: p, audiences: [a], allow: [" + rule("a", ""): false,
	} {
		policies := "[{name: p, audiences: [a], allow: [" + rules + "]}]"
		chart := chartHelm(t, "identity", chartOpen+chartFleet+"reviews: {enabled: true, policies: "+policies+"}")
		policyFile := harness.TempFile(t, "p.yaml", []byte(policiesHeader+"  "+policies))
		server := harness.Run(t, "validate", "--skip-files", "--config="+fleet, "--review-policy-file="+policyFile)
		if (chart.Code == 0) != valid || (server.Code == 0) != valid {
			t.Errorf("%s\nhelm says %s\nvalidate says %s", rules, chart.Stderr, server.Stderr)
		}
	}
}
