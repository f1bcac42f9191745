package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// startWithDelay starts the process that ends a fleet's issuers, with a --removal-delay.
type startWithDelay func(delayFlag string) *harness.Server

// issuerHosts are the ways to have a fleet's documents at an address. A web server has the directory copies.
var issuerHosts = map[string]func(f *editedFleet, ca *harness.CA, address string) startWithDelay{
	"from serve": func(f *editedFleet, ca *harness.CA, address string) startWithDelay {
		return func(delayFlag string) *harness.Server {
			return f.serve(append(openServeFlags(f.t, ca), "--listen-address="+address, delayFlag)...)
		}
	},
	"from a copy": func(f *editedFleet, ca *harness.CA, address string) startWithDelay {
		listener, err := net.Listen("tcp", address)
		publishMust(f.t, err)
		website := &httptest.Server{
			Listener: listener,
			Config:   &http.Server{Handler: http.FileServer(http.Dir(f.path("copies")))},
			TLS:      &tls.Config{Certificates: []tls.Certificate{ca.Issue(f.t).TLS}},
		}
		website.StartTLS()
		f.t.Cleanup(website.Close)
		return func(delayFlag string) *harness.Server { return f.watch(delayFlag) }
	},
}

// vaultMount is a JWT auth method of Vault's that trusts one cluster.
type vaultMount struct {
	t        *testing.T
	cluster  *harness.APIServer
	issuer   string
	loginURL string
}

// trustInVault follows the recipe in the docs.
func trustInVault(t *testing.T, vault *harness.Vault, cluster *harness.APIServer, issuer string) vaultMount {
	t.Helper()
	const discover = "oidc_discovery_url="
	recipe := harness.Recipe(t, "docs/recipes.md", "Vault", "sh", discover, "oidc_discovery_ca_pem=@"+cluster.CA.File+" "+discover)
	// Disabling the mount drops the keys that an earlier test has left there.
	got := vault.Shell(t, "vault auth disable blue\nISSUER="+issuer+" SUBJECT="+relyingSubject+"\n"+recipe)
	if got.Code != 0 {
		t.Fatalf("%+v", got)
	}
	return vaultMount{t: t, cluster: cluster, issuer: issuer, loginURL: vault.URL + "/v1/auth/blue/login"}
}

// login returns Vault's reason if it refuses the token.
func (v vaultMount) login(token string) (refusal string) {
	v.t.Helper()
	body := strings.NewReader(`{"role": "app", "jwt": "` + token + `"}`)
	response, err := v.cluster.CA.ClientFor(nil).Post(v.loginURL, "application/json", body)
	publishMust(v.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	publishMust(v.t, err)
	if response.StatusCode == http.StatusOK {
		return ""
	}
	return response.Status + ": " + string(answer)
}

func (v vaultMount) loginWithANewToken() (refusal string) {
	v.t.Helper()
	return v.login(v.cluster.Token(v.t, harness.TokenRequest{Audiences: []string{"vault"}}))
}

// fetchAgain presents a token of an unknown key, which is what makes Vault fetch the JWKS.
func (v vaultMount) fetchAgain() (refusal string) {
	v.t.Helper()
	return v.login(fakeissuer.Token(v.t, harness.ECKey(v.t), v.issuer, fakeissuer.Object{"aud": "vault", "sub": relyingSubject}))
}

func (v vaultMount) wantAccepted() {
	v.t.Helper()
	if refusal := v.loginWithANewToken(); refusal != "" {
		v.t.Fatalf("Vault refuses the cluster's token: %s", refusal)
	}
}

// awaitRefused wants a refusal for the signature, not for a failure to fetch.
func (v vaultMount) awaitRefused() {
	v.t.Helper()
	harness.Eventually(v.t, "Vault to refuse the cluster's token", func() error {
		v.fetchAgain()
		refusal := v.loginWithANewToken()
		if refusal == "" {
			return errors.New("it is accepted")
		}
		if !strings.Contains(refusal, "failed to verify id token signature") {
			return fmt.Errorf("it is refused for another reason: %s", refusal)
		}
		return nil
	})
}

// The subtests take turns at the address that the cluster has in its tokens.
func TestVaultRefusesAClustersTokensOnceItsIssuerHasEnded(t *testing.T) {
	t.Parallel()
	vault := harness.StartVault(t)
	address := harness.FreeAddress(t)
	issuer := "https://" + address + "/blue"
	cluster := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{issuer}})
	awaitKeys := func(t *testing.T, keys ...*harness.Key) {
		t.Helper()
		harness.WaitForKeys(t, cluster.CA.ClientFor(nil), issuer+"/"+copiedJWKS, keys...)
	}

	for name, host := range issuerHosts {
		t.Run("a removed entry, "+name, func(t *testing.T) {
			f := newEditedFleet(t)
			f.write(entryAt(issuer, cluster.KeyFile))
			start := host(f, cluster.CA, address)
			process := start(endLater)
			mount := trustInVault(t, vault, cluster, issuer)
			mount.wantAccepted()

			t.Log("until the end Vault keeps the key, even when its fetch gets a 404")
			f.write()
			awaitRemoved(t, process, issuer)
			refusal := mount.fetchAgain()
			if name == "from serve" {
				expectParts(t, refusal, "404")
			}
			mount.wantAccepted()

			stopGracefully(t, process)
			start(endNow)
			awaitKeys(t)
			mount.awaitRefused()
		})

		t.Run("a deleted object, "+name, func(t *testing.T) {
			m := newSecrets(t, cluster)
			m.put("blue", cluster.Key.PublicPEM, nil, "")
			f := newEditedFleet(t)
			f.writeWithTemplates(secretTemplate(m.tenants, clusterLabel, "https://"+address))
			f.flags = append(f.flags, "--kubeconfig="+cluster.Kubeconfig(t, cluster.AdminToken))
			host(f, cluster.CA, address)(endLater)
			awaitKeys(t, cluster.Key)
			mount := trustInVault(t, vault, cluster, issuer)
			mount.wantAccepted()

			m.delete("blue")
			awaitKeys(t)
			mount.awaitRefused()
		})
	}
}
