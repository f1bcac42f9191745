package config

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const everyTemplateField = `apiVersion: issuer-discovery/v1
kind: Configuration
issuerTemplates:
- objects:
    kind: Secret
    namespaces: [clusters, more]
    labelSelector: cluster.x-k8s.io/cluster-name
    nameSuffix: -sa
    key: tls.crt
  url: https://{name}.oidc.example.com/{namespace}
  jwksURI: https://cdn.example.com/{uid}/keys.json
  hosts: ["{name}.internal.example"]
  keyRetention: 24h
  extraMetadata: {claims_supported: ["{namespace}.{name}"]}
  publishTo: s3://oidc/{namespace}/{name}
`

// templates takes the inside of each one's objects, then a semicolon and its other fields.
func templates(all ...string) string {
	content := header + "issuerTemplates:\n"
	for _, template := range all {
		objects, rest, _ := strings.Cut(template, ";")
		if !strings.Contains(objects, "kind") {
			objects = "kind: Secret, " + objects
		}
		content += "- {objects: {key: k, " + objects + "}, " + rest + "}\n"
	}
	return content
}

func TestATemplateMakesAnIssuerOfAnObject(t *testing.T) {
	t.Parallel()
	template := mustParse(t, everyTemplateField)[0]
	issuer, err := template.Expand("1234", record.Object{Kind: Secret, Namespace: "clusters", Name: "blue-sa"})
	got := fmt.Sprintf("%s %s %s %s %s %s %s %s %v",
		issuer.ID, issuer.URLs, issuer.JWKSURI, issuer.Hosts, issuer.KeyRetention,
		issuer.ExtraMetadata, issuer.PublishTo, issuer.Sources[0].InlineName, err)
	const want = `1234 [https://blue.oidc.example.com/clusters] https://cdn.example.com/1234/keys.json [blue.internal.example] 24h0m0s ` +
		`map[claims_supported:["clusters.blue"]] s3://oidc/clusters/blue secret:clusters/blue-sa#tls.crt <nil>`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for name, cause := range map[string]string{
		"a.b-sa":                        "not one host label",
		strings.Repeat("a", 64) + "-sa": "not one host label",
		"a--sa":                         "not one plain",
		"-sa":                           "not one plain",
	} {
		if _, err := template.Expand("1234", record.Object{Namespace: "clusters", Name: name}); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnInvalidTemplateIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	const both = ";url: 'https://h/{namespace}/{name}'"
	for cause, all := range map[string][]string{
		"": {
			both,
			"labelSelector: other" + both,
			"namespaces: [a]; url: 'https://a/{name}'",
			"namespaces: [b]; url: 'https://b/{name}'",
			";url: 'https://{uid}.c'",
		},
		"issuerTemplates[0] (https://h/{name}): url: two objects could both get the route h/{name}/.well": {";url: 'https://h/{name}'"},
		"url: two objects":       {"namespaces: [a, b]; url: 'https://h/{name}'"},
		"hosts: two objects":     {";url: 'https://{name}.h/{namespace}', hosts: [svc]"},
		"jwksURI: two objects":   {both + ", jwksURI: 'https://cdn/keys.json'"},
		"publishTo: two objects": {both + ", publishTo: 's3://b/{name}'"},
		"two objects":            {both + ", jwksURI: 'https://h/{name}/{namespace}/openid/v1/jwks'"},
		"issuerTemplates[1] (https://h/prod/{name}): url: could give one object": {both, "namespaces: [a]; url: 'https://h/prod/{name}'"},
		"and issuerTemplates[0]":          {both, "kind: ConfigMap" + both},
		"could give one object the route": {both, "nameSuffix: -sa" + both},
		"could give one object the destination": {
			both + ", publishTo: '/a/{namespace}/{name}'",
			";url: 'https://i/{uid}', publishTo: '/a/{uid}'",
		},
		"each as a whole path segment":         {";url: 'https://h/{namespace}-{name}'"},
		"may have only the placeholders":       {";url: 'https://h/${NAME}'"},
		`"http://h/{uid}" is not an https URL`: {";url: 'http://h/{uid}'"},
		"choose the bucket":                    {both + ", publishTo: 's3://{uid}'"},
		"objects.namespaces: is empty":         {"namespaces: []" + both},
		"objects.labelSelector: is required":   {"labelSelector: ''" + both},
		"is not a label selector":              {"labelSelector: 'a: b'" + both},
		"write Secret or ConfigMap":            {"kind: secret" + both},
		"nameSuffix can't go with it":          {"name: blue-sa, nameSuffix: -sa" + both},
		`"kube-root-ca.crt" is never selected`: {"name: kube-root-ca.crt" + both},
		`-state-a" is never selected`:          {"name: issuer-discovery-state-a" + both},
		"with no wildcard":                     {"nameSuffix: '*-sa'" + both},
		`unknown field "sources"`:              {both + ", sources: []"},
	} {
		if _, err := load("fleet.yaml", templates(all...)); (err == nil) != (cause == "") || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q gives %v, want %q", all, err, cause)
		}
	}
}

func TestOfTwoTemplatesThatOverlapTheRunningOneStays(t *testing.T) {
	t.Parallel()
	const running, added = ";url: 'https://h/{namespace}/{name}'", "kind: ConfigMap; url: 'https://h/a/{uid}'"
	entries, _ := Parse("fleet.yaml", []byte(templates(added, running)))
	list := Admit(entries, mustParse(t, templates(running)), nil)
	if len(list.Issuers) != 1 || list.Issuers[0].Objects.Kind != Secret || len(list.Invalid) != 1 {
		t.Errorf("%+v", list)
	}
}

// It tries every object from a few names, among them all the words in the templates.
func TestTemplatesAreValidExactlyIfNoTwoObjectsCanShareARoute(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	address := func() string {
		part := func() string { return pick("a", "b", "{name}", "{name}", "{namespace}", "{namespace}") }
		return "'https://" + pick("h", "h", part()+".h") + "/" + part() + pick("", "/"+part(), "/"+part())
	}
	var valid int
	for range 400 {
		var all []string
		for range 1 + random.IntN(2) {
			namespaces := pick("", "namespaces: [a]", "namespaces: [b]", "namespaces: [a, c]")
			url := ";url: " + address() + "'"
			more := pick("", "", ", hosts: [h]", ", jwksURI: "+address()+"/openid/v1/jwks'")
			all = append(all, namespaces+url+more)
		}
		entries, _ := Parse("fleet.yaml", []byte(templates(all...)))
		owners := map[Route]record.Object{}
		shared := false
		for _, e := range entries {
			for n := range 16 {
				object := record.Object{Kind: Secret, Namespace: "abcd"[n/4:][:1], Name: "abcd"[n%4:][:1]}
				issuer, _ := e.Expand("uid", object)
				named, _ := issuer.Routes()
				if len(e.Objects.Namespaces) > 0 && !slices.Contains(e.Objects.Namespaces, object.Namespace) {
					continue
				}
				for _, r := range named {
					owner, taken := owners[r]
					owners[r] = object
					shared = shared || taken && owner != object
					if !e.Matcher(e.Objects.Namespaces)(r) {
						t.Fatalf("%q doesn't match its route %s", all, r)
					}
				}
			}
		}
		if err := Admit(entries, nil, nil).Errors(); (err != nil) != shared {
			t.Fatalf("%q: shared is %t, and the error %v", all, shared, err)
		} else if err == nil {
			valid++
		}
	}
	if valid < 40 {
		t.Errorf("only %d were valid", valid)
	}
}

func TestAnObjectChoosesNeitherAHostToOrderForNorAContainer(t *testing.T) {
	template := &Issuer{
		URLs:    []issuerurl.Address{"https://{name}.{namespace}.example.com"},
		JWKSURI: "https://Keys.example.com:8443/{uid}",
		Objects: &Objects{Kind: Secret},
	}
	issuer, err := template.Expand("uid", record.Object{Namespace: "team", Name: "blue"})
	if err != nil || !slices.Equal(issuer.Hostnames(), []string{"keys.example.com"}) {
		t.Errorf("got %q, %v", issuer.Hostnames(), err)
	}
	template.JWKSURI = "https://{uid}.example.com?x=1"
	issuer, _ = template.Expand("uid", record.Object{Namespace: "team", Name: "blue"})
	if len(issuer.Hostnames()) > 0 {
		t.Errorf("with a query it has %q", issuer.Hostnames())
	}
	for destination, valid := range map[string]bool{
		"azblob://account/{name}/a":   false,
		"gs://{name}/a":               false,
		"azblob://account/$web/{uid}": true,
		"gs://a/{uid}":                true,
	} {
		if err := new(Issuer).checkDestination(destination); (err == nil) != valid {
			t.Errorf("%s gives %v", destination, err)
		}
	}
}
