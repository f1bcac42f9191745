package review

import (
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const templateURL = "https://a.example/{namespace}/{name}"

// withTemplate has the objects prod/blue, prod/green, dev/blue and test/blue, and two entries at URLs that the template could give.
func withTemplate(t *testing.T) *world {
	w := newWorld(t)
	template := &config.Issuer{URLs: []issuerurl.Address{templateURL}, Objects: &config.Objects{Namespaces: []string{"dev", "prod", "test"}}}
	w.templates = []*config.Issuer{template}
	w.signers = []fleet.Signer{
		{URLs: []issuerurl.Address{"https://a.example/prod/entry"}, Keys: setOf(w.blueKey), Ready: true},
		{URLs: []issuerurl.Address{"https://a.example/prod/{name}"}, Keys: setOf(w.blueKey), Ready: true},
		{URLs: []issuerurl.Address{"https://a.example/prod/unlisted"}, Unlisted: true},
	}
	for _, path := range []string{"prod/blue", "prod/green", "dev/blue", "test/blue"} {
		namespace, name, _ := strings.Cut(path, "/")
		issuer := testkeys.Must(template.Expand("uid", record.Object{Namespace: namespace, Name: name}))
		w.signers = append(w.signers, fleet.Signer{URLs: issuer.URLs, Origin: issuer.Origin, Keys: setOf(w.blueKey), Ready: true})
	}
	w.policies[0].Allow = []config.PolicyRule{
		{Issuer: templateURL, Namespace: config.Any, ServiceAccount: "monitor", UsernamePrefix: "{namespace}:{name}:"},
		{Issuer: "https://a.example/prod/{name}", Namespace: "shop", ServiceAccount: config.Any, UsernamePrefix: "{name}:"},
		{Issuer: "https://a.example/prod/green", Namespace: "admin", ServiceAccount: "root", UsernamePrefix: "green:"},
	}
	w.Apply(w.policies[:1], nil)
	return w
}

func TestARuleForATemplateCoversOnlyTheIssuersThatItMakes(t *testing.T) {
	w := withTemplate(t)
	for _, c := range []struct {
		path, namespace, name string
		code                  int
		prefix                string
	}{
		{"prod/blue", "shop", "checkout", 200, "blue:"},
		{"prod/green", "shop", "checkout", 200, "green:"},
		{"prod/green", "admin", "root", 200, "green:"},
		{"prod/blue", "admin", "root", 403, ""},
		{"dev/blue", "shop", "checkout", 403, ""},
		{"dev/blue", "shop", "monitor", 200, "dev:blue:"},
		{"prod/blue", "shop", "monitor", 200, "blue:"},
		{"prod/entry", "shop", "checkout", 403, ""},
		{"prod/{name}", "shop", "checkout", 403, ""},
		{"prod/unlisted", "shop", "checkout", 503, ""},
	} {
		url := "https://a.example/" + c.path
		got := w.send(http.MethodGet, auth, "", "Authorization", "Bearer "+fakeissuer.Token(t, w.blueKey, url, account(c.namespace, c.name)))
		prefix, _, _ := strings.Cut(got.Header().Get("X-Auth-Request-User"), "system:")
		if got.Code != c.code || prefix != c.prefix || c.code == 200 && got.Header().Get("X-Auth-Request-Issuer") != url {
			t.Errorf("%+v gives %d, %v", c, got.Code, got.Header())
		}
	}
}

func TestARuleForNoTemplateIsAWarning(t *testing.T) {
	w := withTemplate(t)
	w.policies[0].Allow = append(w.policies[0].Allow, config.PolicyRule{Issuer: "https://a.example/staging/{name}", Place: "p.yaml:9"})
	w.Apply(w.policies[:1], nil)
	var report status.Report
	w.Describe(&report)
	if len(report.Warnings) != 1 || !strings.HasPrefix(report.Warnings[0], "p.yaml:9: allows nobody, because no template") {
		t.Errorf("%q", report.Warnings)
	}
}

func TestARuleWithoutAnIssuerCoversOnlyTheIssuerOfFlags(t *testing.T) {
	for sole, want := range map[bool]int{true: http.StatusOK, false: http.StatusForbidden} {
		w := newWorld(t)
		w.signers = []fleet.Signer{{URLs: []issuerurl.Address{blue}, Keys: setOf(w.blueKey), Ready: true, Sole: sole}}
		w.policies[0].Allow = []config.PolicyRule{{Namespace: config.Any, ServiceAccount: config.Any}}
		w.Apply(w.policies[:1], nil)
		if got := w.send(http.MethodGet, auth, "", "Authorization", "Bearer "+w.token(nil)); got.Code != want {
			t.Errorf("with Sole %t the answer is %d, want %d", sole, got.Code, want)
		}
	}
}
