package issuerurl

import (
	"fmt"
	"strings"
	"testing"
)

func TestInvalidIssuerIsQuotedWithItsFault(t *testing.T) {
	for want, issuers := range map[string][]string{
		"is empty": {""},
		"contains whitespace": {
			" https://a.example",
			"https://a.example\n",
			"https://a.example/\u200b",
			"https://a.example/\u00a0",
			"https://a.example/\xff",
		},
		"is not an https URL": {"http://a.example", "a.example", "kubernetes/serviceaccount"},
		"has a fragment":      {"https://a.example#"},
		"has a query":         {"https://a.example?", "https://a.example/?a=b"},
		"is a list":           {"https://a.example/a,https://b.example"},
		"is not a valid URL":  {"https://a.example:port", "https://a.example/%zz"},
		"has no valid host": {
			"https://",
			"https:///a",
			"https://:443",
			"https://a.example:",
			"https://a.example:0",
			"https://a.example:65536",
			"https://*.example",
		},
		"has a . or ..": {"https://a.example/./a", "https://a.example/a/%2e%2e"},
	} {
		for _, issuer := range issuers {
			if _, err := Parse(issuer); !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("%q %s", issuer, want)) {
				t.Errorf("%q gave %v, want %q", issuer, err, want)
			}
		}
	}
	if _, err := ParseDocument("https://a.example/keys?a=b"); err != nil {
		t.Errorf("a document's address may have a query: %v", err)
	}
}

func TestCheckHost(t *testing.T) {
	for host, valid := range map[string]bool{
		"a.example": true, "a.example:443": true, "[::1]:443": true, "10.0.0.1": true,
		"": false, "::1": false, "https://a.example": false, "a.example/": false, "a.example?": false, "user@a.example": false, ":443": false,
	} {
		if err := CheckHost(host); (err == nil) != valid {
			t.Errorf("%q gave %v", host, err)
		}
	}
}

func TestAnIssuerThatCannotWorkIsWarnedOfOrRefused(t *testing.T) {
	for issuer, want := range map[string]string{
		"https://a.example/${CLUSTER}":                       "not expanded",
		"https://a.example/$(CLUSTER)":                       "not expanded",
		"https://${BUCKET}.example":                          "not expanded",
		"https://.s3.amazonaws.com":                          "empty label",
		"https://oidc..example.com":                          "empty label",
		`"https://a.example"`:                                "quotes",
		"https://oidc.example.com.s3.amazonaws.com":          "bucket with a dot",
		"https://a.b.s3-eu-west-1.amazonaws.com":             "bucket with a dot",
		"https://a.b.s3.dualstack.eu-west-1.amazonaws.com":   "bucket with a dot",
		"https://a.example/.well-known/openid-configuration": "address of a document",
		"https://oidc.s3.eu-west-1.amazonaws.com":            "",
		"https://s3.eu-west-1.amazonaws.com/a.b":             "",
		"https://a.blob.core.windows.net/$web":               "",
		"https://a.example./":                                "",
	} {
		if got := fmt.Sprint(Warnings(issuer), Check(issuer)); !strings.Contains(got, want) || (got == "[] <nil>") != (want == "") {
			t.Errorf("%s gives %s, want %q", issuer, got, want)
		}
	}
}

func TestAStockIssuerGoesByItsHost(t *testing.T) {
	for issuer, want := range map[string]bool{
		"https://kubernetes.default.svc":                    true,
		"https://Kubernetes.default.svc.cluster.local:443/": true,
		"https://kubernetes.default.svcs.example":           false,
		"https://oidc.example.com/kubernetes.default.svc":   false,
		"kubernetes/serviceaccount":                         false,
	} {
		if IsStock(issuer) != want {
			t.Errorf("%s: got %t", issuer, !want)
		}
	}
}
