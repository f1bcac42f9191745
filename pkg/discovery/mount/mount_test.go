package mount_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	genericapiserver "k8s.io/apiserver/pkg/server"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery/mount"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

var documents = discovery.Config{Issuers: []string{"https://oidc.example.com"}}

func install(t *testing.T, config *genericapiserver.Config, documents discovery.Config) error {
	t.Helper()
	return mount.Install(config, keyring(t, newSource("only", newKey("first"))), documents)
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func TestTheHandlerAnswersAheadOfTheHostsOwnRoute(t *testing.T) {
	got := mountedHost(t, gatedConfig(t), nil).do(http.MethodGet, discovery.JWKSPath, "reader")
	if !strings.Contains(got.Body.String(), `"kid":"first"`) || got.Header().Get("ETag") == "" {
		t.Errorf("got %v %s, want our JWKS and an ETag", got.Header(), got.Body)
	}
}

// This is why the handler goes into the chain.
func TestTheHostsOwnRouteShadowsItsMux(t *testing.T) {
	h := newHost(t, gatedConfig(t))
	h.Handler.NonGoRestfulMux.Handle(discovery.JWKSPath, http.NotFoundHandler())
	h.expect(t, http.StatusOK, http.MethodGet, discovery.JWKSPath, "reader")
}

func TestWithTheGateOffRequestsFallThroughToTheHost(t *testing.T) {
	config, gate := hostConfig()
	must(t, mount.AddFeatureGate(gate))
	flags := pflag.NewFlagSet("host", pflag.ContinueOnError)
	gate.AddFlag(flags)
	must(t, flags.Parse([]string{"--feature-gates=ServiceAccountIssuerDiscovery=false"}))

	h := mountedHost(t, config, discovery.AllowAll)
	if got := h.do(http.MethodGet, discovery.JWKSPath, "reader").Body.String(); got != "the host's" {
		t.Errorf("got %s, want the host's answer", got)
	}
	h.expect(t, http.StatusUnauthorized, http.MethodGet, discovery.JWKSPath, "")
	h.expect(t, http.StatusNotFound, http.MethodGet, discovery.ConfigurationPath, "reader")
	// The gate is also the way out of a configuration that we refuse.
	must(t, mount.Install(config, nil, discovery.Config{Issuers: []string{"kubernetes/serviceaccount"}}))
}

func TestTheGateCannotBeAddedOnceFlagsAreBound(t *testing.T) {
	_, gate := hostConfig()
	gate.AddFlag(pflag.NewFlagSet("host", pflag.ContinueOnError))
	expectError(t, mount.AddFeatureGate(gate), "after adding it to the flag set")
}

func TestAnUnregisteredGateIsAnErrorNotAPanic(t *testing.T) {
	config, _ := hostConfig()
	expectError(t, install(t, config, documents), "call mount.AddFeatureGate")
	// Without a gate of its own, a server uses the process's.
	config.FeatureGate = nil
	expectError(t, install(t, config, documents), "call mount.AddFeatureGate")
}

func TestAHostWithoutFiltersIsRefusedUnlessOpenIsChosen(t *testing.T) {
	for name, disable := range map[string]func(*genericapiserver.Config){
		"authenticator": func(c *genericapiserver.Config) { c.Authentication.Authenticator = nil },
		"authorizer":    func(c *genericapiserver.Config) { c.Authorization.Authorizer = nil },
	} {
		t.Run(name, func(t *testing.T) {
			config := gatedConfig(t)
			disable(config)
			expectError(t, install(t, config, documents), "would be open")
			mountedHost(t, config, discovery.AllowAll).expect(t, http.StatusOK, http.MethodGet, discovery.JWKSPath, "")
		})
	}
}

func TestARouteThatWouldShadowTheHostsIsRefused(t *testing.T) {
	h := newHost(t, gatedConfig(t))
	h.PrepareRun()
	paths := append(h.ListedPaths(), "/", "", "/api", "/api/v1/secrets", "//api/v1/secrets", "/healthz/", "/debug/pprof", "/legacy/v1")
	for _, path := range paths {
		if path == discovery.JWKSPath {
			continue
		}
		config := gatedConfig(t)
		config.LegacyAPIGroupPrefixes.Insert("/legacy")
		err := install(t, config, discovery.Config{Issuers: documents.Issuers, JWKSURI: "https://oidc.example.com" + path})
		if err == nil || !strings.Contains(err.Error(), "would shadow") {
			t.Errorf("a JWKS at %q: got %v, want a refusal", path, err)
		}
	}
	expectError(t, install(t, gatedConfig(t), discovery.Config{Issuers: []string{"https://oidc.example.com/apis/apps"}}),
		`the route "/apis/apps/openid/v1/jwks" would shadow the server's /apis`)
}

func TestARouteThatOnlyResemblesTheHostsIsServed(t *testing.T) {
	config := gatedConfig(t)
	lookalike := discovery.Config{Issuers: []string{"https://oidc.example.com/apiary"}, JWKSURI: "https://oidc.example.com/keys/api"}
	must(t, install(t, config, lookalike))
	h := newHost(t, config)
	h.expect(t, http.StatusOK, http.MethodGet, "/apiary"+discovery.ConfigurationPath, "reader")
	h.expect(t, http.StatusOK, http.MethodGet, "/keys/api", "keys-only")
}

func TestABadConfigurationIsRefusedAndLeavesTheHostAlone(t *testing.T) {
	config := gatedConfig(t)
	expectError(t, install(t, config, discovery.Config{Issuers: []string{"http://oidc.example.com"}}), "not an https URL")
	expectError(t, mount.Install(config, nil, documents), "jwks.NewKeyring")
	h := newHost(t, config)
	got := h.do(http.MethodGet, discovery.JWKSPath, "reader").Body.String()
	if got != "the host's" || len(h.PostStartHooks()) != len(newHost(t, gatedConfig(t)).PostStartHooks()) {
		t.Errorf("got %s and the hooks %v, want the host as it was", got, h.PostStartHooks())
	}
}

func TestTheHostDoesNotStartWithSomeOfItsKeys(t *testing.T) {
	good := newSource("good", newKey("first"))
	expectError(t, mount.Install(gatedConfig(t), keyring(t, newSource("bad")), documents), "bad is down")
	expectError(t, mount.Install(gatedConfig(t), keyring(t, good, newSource("bad")), documents), "bad is down")
	expectError(t, mount.Install(gatedConfig(t), keyring(t, good, newSource("clash", newKey("first"))), documents), `"first"`)
}

func TestRememberedKeysStandInForASourceThatIsDown(t *testing.T) {
	before := keyring(t, newSource("flaky", newKey("first")))
	must(t, before.Refresh(t.Context()))
	record, err := before.Sync(nil)
	must(t, err)
	keys := keyring(t, newSource("flaky"))
	_, err = keys.Sync(record)
	must(t, err)

	config := gatedConfig(t)
	must(t, mount.Install(config, keys, documents))
	if got := newHost(t, config).do(http.MethodGet, discovery.JWKSPath, "reader").Body.String(); !strings.Contains(got, `"kid":"first"`) {
		t.Errorf("got %s, want the remembered key", got)
	}
}

func TestTheKeyringRunsForAsLongAsTheHost(t *testing.T) {
	source := newSource("only", newKey("first"))
	keys := keyring(t, source)
	config := gatedConfig(t)
	must(t, mount.Install(config, keys, documents))
	// Subscribers are called in order, so the handler has the key by the time this one does.
	published := make(chan struct{})
	keys.Subscribe(func(set jwks.Set) {
		if _, ok := set.Lookup("second"); ok {
			close(published)
		}
	})
	h := newHost(t, config)
	running, stop := context.WithCancel(t.Context())
	h.RunPostStartHooks(running)

	changed := <-source.watchers
	source.set(newKey("second"))
	changed()
	<-published
	got := h.do(http.MethodGet, discovery.JWKSPath, "reader").Body.String()
	if !strings.Contains(got, "second") || strings.Contains(got, "first") {
		t.Errorf("got %s, want only the second key", got)
	}
	stop()
	<-source.stopped
}
