package parties

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/lestrrat-go/httprc/v3"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jwt"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const page, pageIssuer = "docs/recipes.md", "https://oidc.example.com/blue"

func startGoOIDC(t *testing.T, i *issuer) func(string) error {
	provider, err := oidc.NewProvider(oidc.ClientContext(t.Context(), i.ca.ClientFor(nil)), i.url)
	check(t, err)
	verifier := provider.Verifier(&oidc.Config{ClientID: audience})
	return func(token string) error {
		_, err := verifier.Verify(t.Context(), token)
		return err
	}
}

func startJWX(t *testing.T, i *issuer) func(string) error {
	cache, err := jwk.NewCache(t.Context(), httprc.NewClient())
	check(t, err)
	t.Cleanup(func() { check(t, cache.Shutdown(context.Background())) })
	check(t, cache.Register(t.Context(), i.jwksURL, jwk.WithHTTPClient(i.ca.ClientFor(nil))))
	keys, err := cache.CachedSet(i.jwksURL)
	check(t, err)
	return func(token string) error {
		_, err := jwt.ParseString(token, jwt.WithKeySet(keys), jwt.WithIssuer(i.url), jwt.WithAudience(audience))
		return err
	}
}

func startVault(t *testing.T, i *issuer) party {
	vault := harness.StartVault(t)
	recipe := harness.Recipe(t, page, "Vault", "sh", "oidc_discovery_url=", "oidc_discovery_ca_pem=@"+i.ca.File+" oidc_discovery_url=")
	if got := vault.Shell(t, "ISSUER="+i.url+" SUBJECT="+subject+"\n"+recipe); got.Code != 0 {
		t.Fatalf("%+v", got)
	}
	return party{verify: func(token string) error {
		login := strings.NewReader(`{"role": "app", "jwt": "` + token + `"}`)
		response, err := i.ca.ClientFor(nil).Post(vault.URL+"/v1/auth/blue/login", "application/json", login)
		if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return err
	}}
}

func TestVaultTakesANewAlgorithmWithoutARestart(t *testing.T) {
	t.Parallel()
	i := startIssuer(t)
	next := harness.ECKey(t)
	vault := startVault(t, i)
	check(t, vault.verify(i.token(t, i.old)))
	i.publish(t, i.old, next)
	check(t, vault.verify(i.token(t, next)))
}

func startAPIServer(t *testing.T, i *issuer) party {
	trusted := fmt.Sprintf("url: %s\n    certificateAuthority: %q", i.url, i.ca.PEM)
	config := harness.Recipe(t, page, "Another cluster's kube-apiserver", "yaml", "url: "+pageIssuer, trusted, "[green]", "["+audience+"]")
	configFile := harness.TempFile(t, "authentication.yaml", []byte(config))
	api := harness.StartAPIServer(t, harness.APIServerConfig{Flags: []string{"--authentication-config=" + configFile}})
	return party{verify: func(token string) error { return harness.Expect(http.StatusOK, api.HTTPClient(token), api.URL+"/api") }}
}

// fetched returns the one path under bin/ that a pattern matches.
func fetched(t *testing.T, pattern string) string {
	paths, _ := filepath.Glob(filepath.Join(harness.BinDir(t), pattern))
	if len(paths) == 0 {
		harness.Unavailable(t, pattern+" is missing; `make programs` fetches it on Debian")
	}
	return paths[0]
}

// fakeClock returns the environment that gives one process a clock of its own, and what moves that on.
func fakeClock(t *testing.T) (env []string, advance func(time.Duration)) {
	file := harness.TempFile(t, "offset", []byte("+0"))
	offset := time.Duration(0)
	library := fetched(t, "_debian/usr/lib/*/faketime/libfaketimeMT.so.1")
	return []string{"LD_PRELOAD=" + library, "FAKETIME_TIMESTAMP_FILE=" + file, "FAKETIME_NO_CACHE=1"},
		func(step time.Duration) {
			offset += step
			harness.ReplaceFile(t, file, fmt.Appendf(nil, "+%d", offset/time.Second))
		}
}

func startApache(t *testing.T, i *issuer) party {
	address := harness.FreeAddress(t)
	root := filepath.Dir(harness.TempFile(t, "index", nil))
	config := "ServerName localhost\nListen " + address + "\nPidFile pid\nErrorLog log\nDocumentRoot " + root + "\nOIDCCABundlePath " +
		i.ca.File + "\n"
	for _, module := range []string{"mpm_prefork", "authn_core", "authz_core", "auth_openidc"} {
		config = fmt.Sprintf("LoadModule %s_module %s\n", module, fetched(t, "_debian/usr/lib/apache2/modules/mod_"+module+".so")) + config
	}
	config += harness.Recipe(t, page, "Apache", "apache", pageIssuer+"/openid/v1/jwks", i.jwksURL,
		pageIssuer, i.url, "aud:orders", "aud:"+audience)
	env, advance := fakeClock(t)
	configFile := harness.TempFile(t, "httpd.conf", []byte(config))
	harness.Command{Path: harness.Program(t, "apache2"), Args: []string{"-X", "-d", root, "-f", configFile}, Env: env}.Start(t)
	return party{func(token string) error {
		return harness.Expect(http.StatusOK, harness.WithToken(i.ca.ClientFor(nil), token), "http://"+address+"/index")
	}, advance}
}

func startPyJWT(t *testing.T, i *issuer) party {
	return converse(t, i, exec.CommandContext(t.Context(), fetched(t, "python"), "testdata/party.py"))
}

func startNode(library string) func(*testing.T, *issuer) party {
	return func(t *testing.T, i *issuer) party {
		// Node looks for packages beside the script.
		content, err := os.ReadFile("testdata/party.mjs")
		check(t, err)
		script := harness.TempFile(t, "party.mjs", content)
		check(t, os.Symlink(fetched(t, "_npm/node_modules"), filepath.Join(filepath.Dir(script), "node_modules")))
		return converse(t, i, exec.CommandContext(t.Context(), harness.Program(t, "node"), script, library))
	}
}

// converse starts a script that answers each token with a line.
func converse(t *testing.T, i *issuer, script *exec.Cmd) party {
	env, advance := fakeClock(t)
	env = append(env, "SSL_CERT_FILE="+i.ca.File, "NODE_EXTRA_CA_CERTS="+i.ca.File)
	script.Args = append(script.Args, i.url, audience)
	script.Env = env
	script.Stderr = os.Stderr
	input, inputErr := script.StdinPipe()
	output, outputErr := script.StdoutPipe()
	check(t, errors.Join(inputErr, outputErr, script.Start()))
	t.Cleanup(func() { _ = script.Wait() }) // The test's context kills it.
	answers := bufio.NewScanner(output)
	return party{func(token string) error {
		if _, err := fmt.Fprintln(input, token); err != nil || !answers.Scan() {
			t.Fatal("the script has ended")
		}
		if answers.Text() != "yes" {
			return errors.New(answers.Text())
		}
		return nil
	}, advance}
}
