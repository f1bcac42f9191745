package released

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// The tests in this file observe what the second release added, and the first would refuse.

// withBoth has entries with an id, and templates.
func withBoth() deployment {
	d := withIDs
	d.file += templates
	d.tenants = slices.Concat(withIDs.tenants, byTemplates.tenants)
	return d
}

func TestAddedRoutesAnswerAsTheyDid(t *testing.T) {
	t.Parallel()
	honour(t, v020, "routes-added.txt", func(t *testing.T, b build) facts {
		s := newSite(t, harness.SharedAPIServer(t))
		r := s.serveReviews(t, b, withBoth(), "--health-check-path=/healthz")
		observed := facts{}
		for _, request := range []string{
			"GET https://oidc.example.com/healthz",
			"GET https://other.example.com/healthz",
			"GET " + amber + discovery.ConfigurationPath,
			"GET " + amber + discovery.JWKSPath,
			"GET " + violet + discovery.JWKSPath,
			"GET " + amber + "-other" + discovery.JWKSPath,
		} {
			observed.add(request, observeResponse(t, r.client, request)...)
		}
		r.awaitReads(t)
		for _, path := range []string{"/status?unhealthy=true", "/status?issuer=" + amber, "/status?issuer=" + blue} {
			observed.add("GET "+path, shape(r.Admin(t, path).Body)...)
		}
		return observed
	})
}

func TestAddedMetricsKeepTheirTypesAndLabels(t *testing.T) {
	t.Parallel()
	honour(t, v020, "metrics-added.txt", func(t *testing.T, b build) facts {
		s := newSite(t, harness.SharedAPIServer(t))
		r := s.serveReviews(t, b, withBoth())
		r.awaitReads(t)
		harness.Get(t, s.ca.Client(r.ReviewAddress), "https://reviews.identity.svc/policies/orders/auth")
		publisher := s.command(b, slices.Concat([]string{"publish", "--watch", "--state-dir=state"}, byFile.flags)...).Listen(t)
		publisher.WaitReady(t)
		publisher.Await(t, "every copy's series", func() error {
			const series = `publish_last_success_timestamp_seconds{issuer="`
			return lacking(publisher.Admin(t, "/metrics").Body, series+blue, series+amber, series+violet)
		})
		summary := s.serve(t, b, byFile, "--metrics-per-issuer=false")

		observed := facts{}
		observeMetrics(observed, "serve ", r.Admin(t, "/metrics").Body)
		observeMetrics(observed, "publish ", publisher.Admin(t, "/metrics").Body)
		labels := strings.Count(summary.Admin(t, "/metrics").Body, `issuer="`)
		observed.add("--metrics-per-issuer=false", fmt.Sprint("issuer labels: ", labels))
		return observed
	})
}

func lacking(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("there is no %s", part)
		}
	}
	return nil
}

func TestAddedConfigurationFieldsMeanWhatTheyDid(t *testing.T) {
	t.Parallel()
	const everyField = `issuerTemplates:
- objects: {kind: Secret, namespaces: [clusters], labelSelector: "cluster in (amber)", nameSuffix: -sa, key: tls.crt}
  url: https://{name}.example.com/{namespace}/{uid}
  jwksURI: https://keys.example.com/{namespace}/{name}
  hosts: ["{name}.identity.svc"]
  keyRetention: 24h
  extraMetadata: {cluster: "{name}", uid: "{uid}"}
`
	files := map[string]string{
		"ids and templates":         withBoth().file,
		"every field of a template": strings.TrimSuffix(header, "issuers:\n") + everyField,
		"an unquoted id":            header + "- {id: 007, url: '" + red + "', sources: [{file: {path: red.pub}}]}\n",
	}
	honour(t, v020, "configurations-added.txt", func(t *testing.T, b build) facts {
		s := newSite(t, harness.SharedAPIServer(t))
		s.configure(t, byTemplates)
		return observeConfigurations(t, s, b, files)
	})
}

func TestAddedCommandsKeepTheirExitCodesAndJSON(t *testing.T) {
	t.Parallel()
	signing := harness.ECKey(t)
	api := harness.StartAPIServer(t, harness.APIServerConfig{SigningKey: signing, Keys: []*harness.Key{signing, blueFile.key(0)}})
	api.ServiceAccount(t, "default", "default")
	honour(t, v020, "commands-added.txt", func(t *testing.T, b build) facts {
		c := commands{t, newSite(t, api), b, facts{}}
		c.site.configure(t, withBoth())
		c.validate()
		c.canRemove(api, signing)
		c.relyingParty()
		c.publish()
		c.keysCheck()
		return c.observed
	})
}

// commands collects the outcomes of one build's commands.
type commands struct {
	t        *testing.T
	site     *site
	build    build
	observed facts
}

func (c commands) run(subject, line string, more ...string) {
	c.t.Helper()
	c.observed.add(subject, outcome(c.site.command(c.build, append(strings.Fields(line), more...)...).Run(c.t))...)
}

func (c commands) validate() {
	c.site.write(c.t, "policies.yaml", policies)
	c.site.write(c.t, "no-files.yaml", header+"- {url: '"+red+"', sources: [{file: {path: missing.pub}}]}\n")
	c.site.write(c.t, "invalid.yaml", header+"- {url: '"+red+"', source: []}\n")
	for _, line := range []string{
		"validate --config=fleet.yaml",
		"validate --config=fleet.yaml --review-policy-file=policies.yaml",
		"validate --config=fleet.yaml --review-policy-file=invalid.yaml",
		"validate --config=invalid.yaml",
		"validate --config=no-files.yaml",
		"validate --config=no-files.yaml --skip-files",
		"validate --service-account-issuer=" + blue + " --service-account-key-file=blue.pub",
		"validate --service-account-issuer=http://oidc.example.com --service-account-key-file=blue.pub",
	} {
		c.run(line, line)
	}
}

// canRemove needs a cluster that lists the key of blue.pub beside the one that it signs with.
func (c commands) canRemove(api *harness.APIServer, signing *harness.Key) {
	const line = "keys can-remove --for=0s --output=json"
	admin := "--kubeconfig=" + api.Kubeconfig(c.t, api.AdminToken)
	c.run("keys can-remove, no key", line, admin)
	c.run("keys can-remove, an unused key", line, admin, "--key-file=blue.pub")
	c.run("keys can-remove, the signing key", line, admin, "--kid="+signing.ID)
	c.run("keys can-remove, no permission", line, "--kubeconfig="+api.Kubeconfig(c.t, api.StrangerToken), "--key-file=blue.pub")
}

func (c commands) relyingParty() {
	const issuer = "https://" + signerHost
	gone := "keys wait --gone --issuer=" + issuer + " --certificate-authority=ca.crt --for=1ms --output=json"
	c.run("keys wait --gone, a key that has gone", gone, "--kid="+leaked().ID)
	c.run("keys wait --gone, a published key", gone, "--kid="+signer.key(0).ID, "--timeout=1s")

	c.site.write(c.t, "token", fakeissuer.Token(c.t, signer.key(0), issuer, nil))
	c.site.write(c.t, "signer.pub", signer.pem(0))
	verify := "verify token --issuer=" + issuer + " --audience=" + fakeissuer.Audience + " --output=json"
	c.run("verify --jwks-file, the token's key", verify, "--jwks-file=signer.pub")
	c.run("verify --jwks-file, another key", verify, "--jwks-file=blue.pub")
	c.run("verify --jwks-url", verify, "--jwks-url="+issuer+"/jwks", "--certificate-authority=ca.crt")
	doctor := "doctor --token-file=token --certificate-authority=ca.crt --output=json"
	c.run("doctor --audience, the token's", doctor, "--audience="+fakeissuer.Audience)
	c.run("doctor --audience, another", doctor, "--audience=other")
}

func (c commands) publish() {
	const single = "publish single --state-dir=single-state --output=json"
	const fleet = "publish --config=fleet.yaml --state-dir=fleet-state --output=json"
	c.run("publish --check, no copy yet", single+" --check", byFlags.flags...)
	c.run("publish, no copy yet", single, byFlags.flags...)
	c.run("publish --check, a current copy", single+" --check", byFlags.flags...)
	c.run("publish --config, no copies yet", fleet)
	c.run("publish --config --check, current copies", fleet+" --check")
	c.site.list(c.t, 1)
	c.run("publish --check, after a rotation", single+" --check", byFlags.flags...)
	c.run("publish, after a rotation", single, byFlags.flags...)
	c.site.down.Store(true)
	c.run("publish, a source that is down", single, byFlags.flags...)
	c.site.list(c.t, 0)
}

func (c commands) keysCheck() {
	d := withBoth()
	r := c.site.serve(c.t, c.build, d)
	r.awaitKeys(c.t, d, 0)
	r.awaitReads(c.t)
	line := "keys --check --admin-address=" + r.AdminAddress
	c.run("keys --check, a sound fleet", line, asJSON)
	c.run("keys --check, an unknown issuer", line, "--issuer=https://other.example.com")

	c.site.write(c.t, "fleet.yaml", "issuers: [")
	r.Await(c.t, "the edit to be refused", func() error { return lacking(r.Admin(c.t, "/status").Body, `"problems"`) })
	c.run("keys --check, a refused edit", line)

	c.site.configure(c.t, wholeFleet().edited("blue.pub", "missing.pub"))
	r = c.site.serve(c.t, c.build, byFile)
	r.awaitReads(c.t)
	c.run("keys --check, an issuer that is down", "keys --check --admin-address="+r.AdminAddress, asJSON)
}
