package integration

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const mountedPathIssuer = harness.Issuer + "/clusters/blue"

var mountedURLs = []string{
	defaultIssuerConfiguration, defaultIssuerJWKS,
	mountedPathIssuer + "/.well-known/openid-configuration", mountedPathIssuer + "/openid/v1/jwks",
}

func expectMountedCode(t *testing.T, code int, who string, client *http.Client, method, url string) harness.Response {
	t.Helper()
	response, err := harness.Fetch(client, method, url)
	if err != nil || response.Code != code {
		t.Errorf("%s %s as %s: got %d (%v), want %d: %s", method, url, who, response.Code, err, code, response.Body)
	}
	return response
}

func TestMountedInKubeAPIServer(t *testing.T) {
	t.Parallel()
	api := harness.NewCluster(t).NewAPIServer(t)
	config := harness.APIServerConfig{
		SigningKey: harness.RSAKey(t),
		Issuers:    []string{harness.Issuer, mountedPathIssuer, api.URL},
		Audit:      true,
	}
	api.Start(t, config)
	account := api.HTTPClient(api.Token(t, harness.TokenRequest{}))
	stranger := api.HTTPClient(api.StrangerToken)
	nobody := api.HTTPClient("")
	stock := map[string]string{}
	for _, url := range []string{defaultIssuerConfiguration, defaultIssuerJWKS} {
		stock[url] = expectMountedCode(t, http.StatusOK, "a service account", account, http.MethodGet, url).Body
	}
	expectStockBodies := func(t *testing.T, client *http.Client) {
		for url, want := range stock {
			if got := harness.Get(t, client, url).Body; got != want {
				t.Errorf("%s is\n%s\nbut kube-apiserver's is\n%s", url, got, want)
			}
		}
	}

	// The kubeconfig's address is a later issuer's host.
	mirrorsTheFirstIssuer := func(t *testing.T) {
		source, err := apiserver.NewSource(api.Config(api.AdminToken), apiserver.Config{})
		if err != nil {
			t.Fatal(err)
		}
		if reading, err := source.Read(t.Context(), jwks.Set{}); err != nil || reading.Issuer != harness.Issuer {
			t.Errorf("got the issuer %q, %v", reading.Issuer, err)
		}
	}

	t.Run("a mirror of the stock server adopts the first issuer", mirrorsTheFirstIssuer)
	t.Run("with the gate off the stock handler answers", func(t *testing.T) {
		for url := range stock {
			if header := harness.Get(t, account, url).Header; header.Get("ETag") != "" || header.Get("Cache-Control") != "public, max-age=3600" {
				t.Errorf("%s has the headers %v, which are not the stock server's", url, header)
			}
		}
		expectMountedCode(t, http.StatusForbidden, "a service account", account, http.MethodHead, defaultIssuerJWKS)
		expectMountedCode(t, http.StatusForbidden, "a service account", account, http.MethodGet, mountedPathIssuer+"/openid/v1/jwks")
	})
	t.Run("the standalone server's bodies equal the stock server's", func(t *testing.T) {
		server := harness.Serve(t, append(openServeFlags(t, api.CA, "kubernetes.default.svc"),
			"--service-account-issuer="+harness.Issuer, "--service-account-key-file="+api.KeyFile, "--external-address="+api.Address)...)
		expectStockBodies(t, api.CA.Client(server.Address))
	})

	config.Mounted = true
	api.Start(t, config)
	t.Run("a mirror of the mounted handler adopts the first issuer", mirrorsTheFirstIssuer)
	t.Run("Host still picks a later issuer", func(t *testing.T) {
		expectParts(t, harness.Get(t, account, api.URL+"/.well-known/openid-configuration").Body, `"issuer":"`+api.URL+`"`)
	})
	t.Run("the mounted handler's bodies equal the stock server's", func(t *testing.T) {
		expectStockBodies(t, account)
	})
	t.Run("a service account reads our documents and a stranger doesn't", func(t *testing.T) {
		for _, url := range mountedURLs {
			for _, method := range []string{http.MethodGet, http.MethodHead} {
				header := expectMountedCode(t, http.StatusOK, "a service account", account, method, url).Header
				if header.Get("ETag") == "" || header.Get("Cache-Control") != "private, max-age=300" {
					t.Errorf("%s has the headers %v, which are not ours", url, header)
				}
				expectMountedCode(t, http.StatusForbidden, "a stranger", stranger, method, url)
				expectMountedCode(t, http.StatusUnauthorized, "nobody", nobody, method, url)
			}
		}
	})

	const jwksURI = "https://keys.example.com/blue.json"
	config.Flags = []string{"--service-account-issuer-discovery-public", "--service-account-jwks-uri=" + jwksURI}
	api.Start(t, config)
	t.Run("opened to everyone, the documents are served and the API stays closed", func(t *testing.T) {
		for _, url := range mountedURLs {
			expectMountedCode(t, http.StatusOK, "nobody", nobody, http.MethodGet, url)
			expectMountedCode(t, http.StatusOK, "a stranger", stranger, http.MethodGet, url)
		}
		for _, path := range []string{"/api", "/api/v1/secrets", "/version", "/healthz", "/", "/api/v1/nodes/a/proxy/openid/v1/jwks"} {
			expectMountedCode(t, http.StatusUnauthorized, "nobody", nobody, http.MethodGet, api.URL+path)
		}
		expectMountedCode(t, http.StatusForbidden, "a stranger", stranger, http.MethodGet, api.URL+"/api/v1/secrets")
	})
	t.Run("an open request is audited, and passes priority and fairness", func(t *testing.T) {
		header := harness.Get(t, nobody, defaultIssuerJWKS).Header
		if header.Get("X-Kubernetes-Pf-Prioritylevel-Uid") == "" {
			t.Errorf("the headers %v name no priority level", header)
		}
		harness.Eventually(t, "the audit event", func() error {
			if !slices.ContainsFunc(api.AuditEvents(t), func(event auditv1.Event) bool {
				return string(event.AuditID) == header.Get("Audit-Id") && event.User.Username == "system:anonymous" &&
					event.ResponseStatus.Code == http.StatusOK
			}) {
				return errors.New("it isn't in the log")
			}
			return nil
		})
	})
	t.Run("the server's JWKS URI is advertised and served", func(t *testing.T) {
		if got := harness.Get(t, nobody, defaultIssuerConfiguration).Body; !strings.Contains(got, `"jwks_uri":"`+jwksURI+`"`) {
			t.Errorf("got %s, want the jwks_uri %s", got, jwksURI)
		}
		harness.WaitForKeys(t, nobody, api.URL+"/blue.json", config.SigningKey)
	})
}

func TestAnECKeysBodiesEqualTheStockServers(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	server := harness.Serve(t, append(openServeFlags(t, api.CA, "kubernetes.default.svc"),
		"--service-account-issuer="+harness.Issuer, "--service-account-key-file="+api.KeyFile, "--external-address="+api.Address)...)
	for _, url := range []string{defaultIssuerConfiguration, defaultIssuerJWKS} {
		got := harness.Get(t, api.CA.Client(server.Address), url)
		want := harness.Get(t, api.HTTPClient(api.AdminToken), url)
		if got.Code != http.StatusOK || got.Body != want.Body || got.Header.Get("Content-Type") != want.Header.Get("Content-Type") {
			t.Errorf("%s is\n%v\nbut kube-apiserver's is\n%v", url, got, want)
		}
	}
}

func TestKubeAPIServerRefusesAMountThatCannotWork(t *testing.T) {
	t.Parallel()
	running := harness.SharedAPIServer(t)
	var index struct{ Paths []string }
	if err := json.Unmarshal([]byte(harness.Get(t, running.HTTPClient(running.AdminToken), running.URL+"/").Body), &index); err != nil {
		t.Fatal(err)
	}
	// An issuer under each of the top-level routes that the real server has.
	issuers := []string{harness.Issuer}
	want := []string{"would shadow the server's /api;"}
	for _, path := range index.Paths {
		if top := strings.Split(path, "/")[1]; top != ".well-known" && top != "openid" {
			issuers = append(issuers, harness.Issuer+"/"+top)
			want = append(want, "would shadow the server's /"+top+";")
		}
	}
	for name, test := range map[string]struct{ issuers, want []string }{
		"an http issuer": {
			[]string{"http://kubernetes.default.svc"}, []string{"start it with https://", "ServiceAccountIssuerDiscovery=false"},
		},
		"shadowing routes": {slices.Compact(issuers), slices.Compact(want)},
	} {
		t.Run(name, func(t *testing.T) {
			result := running.NewAPIServer(t).Command(t, harness.APIServerConfig{Mounted: true, Issuers: test.issuers}).Run(t)
			if result.Code != 2 {
				t.Errorf("got exit %d, want 2", result.Code)
			}
			for _, want := range test.want {
				if !strings.Contains(result.Stderr, want) {
					t.Errorf("the error doesn't say %q", want)
				}
			}
		})
	}
}
