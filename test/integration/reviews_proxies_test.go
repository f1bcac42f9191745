package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const proxiesPage = "docs/proxies.md"

// proxies start a proxy at an address, from its recipe with the replacements.
var proxies = map[string]func(t *testing.T, address string, local []string) harness.Command{
	"nginx": func(t *testing.T, address string, local []string) harness.Command {
		file := harness.TempFile(t, "nginx.conf", []byte("daemon off; master_process off; pid nginx.pid; events {}\nhttp { access_log off;\n"+
			"client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;\n"+
			harness.Recipe(t, proxiesPage, "nginx", "nginx", append(local, "listen 8000", "listen "+address)...)+"}"))
		return harness.Command{Path: harness.Program(t, "nginx"), Args: []string{"-e", "stderr", "-p", filepath.Dir(file), "-c", file}}
	},
	"Traefik": func(t *testing.T, address string, local []string) harness.Command {
		return harness.Command{Path: harness.Program(t, "traefik"), Args: []string{
			"--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--entryPoints.web.address=" + address,
			"--providers.file.filename=" + harness.TempFile(t, "routes.yaml", []byte(harness.Recipe(t, proxiesPage, "Traefik", "yaml", local...))),
		}}
	},
	"Caddy": func(t *testing.T, address string, local []string) harness.Command {
		version := harness.Command{Path: harness.Program(t, "caddy"), Args: []string{"version"}}.Run(t).Stdout
		if regexp.MustCompile(`^v?2\.[0-7]\.`).MatchString(version) {
			harness.Unavailable(t, "the recipe needs Caddy 2.8, which `make programs` fetches, and this is "+version)
		}
		replacements := slices.Concat(local, []string{":8000 {", "http://" + address + " {\nbind 127.0.0.1"})
		file := "{\nadmin off\nauto_https off\n}\n" + harness.Recipe(t, proxiesPage, "Caddy", "caddyfile", replacements...)
		caddyfile := harness.TempFile(t, "Caddyfile", []byte(file))
		return harness.Command{Path: harness.Program(t, "caddy"), Args: []string{"run", "--config", caddyfile}}
	},
	"HAProxy": func(t *testing.T, address string, local []string) harness.Command {
		inner := []string{"127.0.0.1:8001", harness.FreeAddress(t)}
		script := harness.TempFile(t, "review.lua", []byte(harness.Recipe(t, proxiesPage, "HAProxy", "lua", inner...)))
		replacements := slices.Concat(local, inner, []string{"bind :8000", "bind " + address, "/etc/haproxy/review.lua", script})
		file := harness.Recipe(t, proxiesPage, "HAProxy", "haproxy", replacements...)
		configFile := harness.TempFile(t, "haproxy.cfg", []byte(file))
		return harness.Command{Path: harness.Program(t, "haproxy"), Args: []string{"-db", "-n", "100", "-f", configFile}}
	},
}

// identityEcho answers with the body's length, and every header that a backend could take for an identity header.
func identityEcho(w http.ResponseWriter, r *http.Request) {
	length, _ := io.Copy(io.Discard, r.Body)
	seen := http.Header{"Length": {fmt.Sprint(length)}}
	for name, values := range r.Header {
		if regexp.MustCompile(`(?i)^x.auth.request`).MatchString(name) {
			seen[name] = values
		}
	}
	_ = json.NewEncoder(w).Encode(seen)
}

func TestTheProxyRecipesAdmitOnlyAllowedCallers(t *testing.T) {
	t.Parallel()
	const issuer = publicIssuer + "/blue"
	identity := http.Header{
		"X-Auth-Request-User":   {"blue:system:serviceaccount:shop:checkout"},
		"X-Auth-Request-Groups": {"blue:system:serviceaccounts,blue:system:serviceaccounts:shop,blue:system:authenticated"},
		"X-Auth-Request-Issuer": {issuer}, "X-Auth-Request-Namespace": {"shop"}, "X-Auth-Request-Service-Account": {"checkout"},
		"Length": {"4"},
	}
	for name, proxy := range proxies {
		t.Run(name, func(t *testing.T) {
			ca := harness.NewCA(t)
			key := harness.ECKey(t)
			revoked := harness.TempFile(t, "revoked", nil)
			server := serveReviews(t, ca, harness.Recipe(t, reviewsPage, "Write a policy", "yaml")+policyForAll("open", "orders", ""),
				"--service-account-issuer="+issuer, publishKeyFlag(t, key), "--revoked-keys-file="+revoked)
			backend := httptest.NewServer(http.HandlerFunc(identityEcho))
			address := harness.FreeAddress(t)
			defer backend.Close()
			local := func(ca *harness.CA) []string {
				return []string{reviewsHost + ":443", server.ReviewAddress, reviewsCA, ca.File, "127.0.0.1:8080", backend.Listener.Addr().String()}
			}
			process := proxy(t, address, local(ca)).Start(t)

			bearer := func(key *harness.Key, namespace string) string {
				return "Bearer " + fakeissuer.Token(t, key, issuer, fakeissuer.Object{"aud": "orders", "kubernetes.io": fakeissuer.Object{
					"namespace": namespace, "serviceaccount": fakeissuer.Object{"name": "checkout", "uid": "u"},
				}})
			}
			good := bearer(key, "shop")
			stranger := bearer(key, "other")
			// expect returns an error unless the answer has one of the codes, and the backend saw the true identity or nothing.
			expect := func(path string, headers http.Header, codes ...int) error {
				request, err := http.NewRequest(http.MethodPost, "http://"+address, strings.NewReader("body"))
				rbacCheck(t, err)
				request.URL.Opaque = path
				request.Header = headers
				response, err := ca.ClientFor(nil).Do(request)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				var seen http.Header
				reached := json.NewDecoder(response.Body).Decode(&seen) == nil
				if !slices.Contains(codes, response.StatusCode) || reached != (response.StatusCode == http.StatusOK) ||
					reached && !reflect.DeepEqual(seen, identity) {
					return fmt.Errorf("%s with %.40q gives %d, and the backend saw %v; want %d", path, headers, response.StatusCode, seen, codes)
				}
				return nil
			}
			withGood := http.Header{"Authorization": {good}}
			process.Await(t, "a good token to pass", func() error { return expect("/orders?id=7", withGood, 200) })

			forged := withGood.Clone()
			for header := range identity {
				forged[header] = []string{"forged", "again"}
			}
			for _, err := range []error{
				expect("/", http.Header{}, 401),
				expect("/", http.Header{"X-Auth-Request-User": {"forged"}}, 401),
				expect("/", http.Header{"Authorization": {bearer(fakeissuer.Renamed(harness.ECKey(t), key.ID), "shop")}}, 401),
				expect("/", http.Header{"Authorization": {stranger}}, 403),
				expect("/a/b/../../policies/open/auth", http.Header{"Authorization": {stranger}}, 403),
				expect("/", http.Header{"Authorization": {good, stranger}}, 400, 401),
				expect("/", forged, 200),
				expect("/", http.Header{"Authorization": {good}, "Connection": {"X-Auth-Request-User, X-Auth-Request-Issuer"}}, 200),
				// A proxy either drops such a header, or shows it to the review.
				expect("/", http.Header{"Authorization": {good}, "X_Auth_Request_User": {"forged"}}, 200, 403),
				expect("/", http.Header{"Authorization": {good}, "X.Auth.Request.Groups": {"forged"}}, 200, 403),
				expect("/", http.Header{"Authorization": {good}, "X_Auth_Request_User": {"forged"}, "Connection": {"X_Auth_Request_User"}}, 200, 403),
			} {
				if err != nil {
					t.Error(err)
				}
			}

			// Once the key has left the JWKS, the very next request is refused. BenchmarkReviews times the whole way.
			harness.ReplaceFile(t, revoked, []byte(key.ID+"\n"))
			harness.WaitForKeys(t, ca.Client(server.Address), "https://"+reviewsHost+"/blue/openid/v1/jwks")
			rbacCheck(t, expect("/", withGood, 401))

			process.Kill()
			if log := process.Stdout() + process.Log(); strings.Contains(strings.ToLower(log), "deprecat") {
				t.Errorf("the recipe uses something deprecated:\n%s", log)
			}
			proxy(t, address, local(harness.NewCA(t))).Start(t).Await(t, "a server of another CA to be distrusted", func() error {
				return expect("/", withGood, 500, 502, 503)
			})
		})
	}
}

func TestTheRecipesThatAreNotRunParseAndTellAnOutageFromARefusal(t *testing.T) {
	for _, block := range harness.Blocks(t, proxiesPage) {
		if block.Language != "yaml" {
			continue
		}
		for document := range strings.SplitSeq(block.Text, "---\n") {
			if _, err := yaml.YAMLToJSONStrict([]byte(document)); err != nil {
				t.Errorf("%s: %v", block.Heading, err)
			}
		}
	}
	expectParts(t, harness.Recipe(t, proxiesPage, "Envoy", "yaml"), "status_on_error: {code: ServiceUnavailable}")
	expectParts(t, harness.Recipe(t, proxiesPage, "Istio", "yaml"), `statusOnError: "503"`)
}
