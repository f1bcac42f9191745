package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const clustersPage = "docs/clusters.md"

// hostedRecipe is a manager's Secret, as its source makes it, and what the page says about it.
type hostedRecipe struct {
	secret              metav1.ObjectMeta
	public, private     string
	issuer, path        string
	readsTheOtherSecret bool
}

func TestTheRecipesForAddingClusters(t *testing.T) {
	t.Parallel()
	// The recipes have fixed namespaces, and the last one restarts the apiserver.
	api := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{kubeadmIssuer}})
	api.ServiceAccount(t, "team-b", "default")
	for heading, recipe := range map[string]hostedRecipe{
		"Kamaji": {
			secret: metav1.ObjectMeta{
				Namespace: "tenants", Name: "blue-sa-certificate",
				Labels: map[string]string{"kamaji.clastix.io/name": "blue", "kamaji.clastix.io/component": "sa-certificate"},
			},
			public: "sa.pub", private: "sa.key", issuer: kubeadmIssuer, path: "/tenants/blue", readsTheOtherSecret: true,
		},
		"vcluster": {
			secret: metav1.ObjectMeta{
				Namespace: "team-a", Name: "blue-certs",
				Labels: map[string]string{"app": "vcluster", "vcluster-name": "blue"},
			},
			public: "sa.pub", private: "sa.key", issuer: kubeadmIssuer, path: "/team-a/blue", readsTheOtherSecret: true,
		},
		"HyperShift": {
			secret: metav1.ObjectMeta{Namespace: "clusters-blue", Name: "sa-signing-key"},
			public: "service-account.pub", private: "service-account.key", issuer: harness.Issuer, path: "/hosted/clusters-blue",
		},
	} {
		t.Run(heading, func(t *testing.T) { recipe.follow(t, api, heading) })
	}
	t.Run("a mirror's kubeconfig", func(t *testing.T) { followTheMirrorRecipe(t, api) })
}

func (r hostedRecipe) follow(t *testing.T, api *harness.APIServer, heading string) {
	key := harness.ECKey(t)
	api.ServiceAccount(t, r.secret.Namespace, "default")
	secret := &corev1.Secret{ObjectMeta: r.secret, Data: map[string][]byte{r.public: key.PublicPEM, r.private: key.PrivatePEM}}
	_, err := api.Client.CoreV1().Secrets(r.secret.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	rbacCheck(t, err)

	release := newChartRelease(t, api)
	release.upgrade(t, harness.Recipe(t, clustersPage, heading, "yaml"))
	account := api.Token(t, harness.TokenRequest{Namespace: release.namespace, ServiceAccount: "issuer-discovery"})
	server := harness.Serve(t, append(openServeFlags(t, api.CA, "oidc.example.com"),
		"--config="+harness.TempFile(t, "config.yaml", []byte(release.configMap(t, "issuer-discovery")["config.yaml"])),
		"--kubeconfig="+api.Kubeconfig(t, account))...)
	client := api.CA.Client(server.Address)
	url := "https://oidc.example.com" + r.path
	harness.WaitForKeys(t, client, url+"/openid/v1/jwks", key)
	verifier, err := verify.New(verify.Config{
		Issuers:   []verify.Issuer{{URL: r.issuer, DiscoveryURL: url + "/.well-known/openid-configuration", Transport: client.Transport}},
		Audiences: []string{fakeissuer.Audience},
	})
	rbacCheck(t, err)
	_, err = verifier.Verify(t.Context(), fakeissuer.Token(t, key, r.issuer, nil))
	rbacCheck(t, err)

	want := http.StatusForbidden
	if r.readsTheOtherSecret {
		want = http.StatusOK
	}
	rbacCheck(t, harness.Expect(want, api.HTTPClient(account), api.URL+"/api/v1/namespaces/"+r.secret.Namespace+"/secrets"))
	rbacCheck(t, harness.Expect(http.StatusForbidden, api.HTTPClient(account), api.URL+"/api/v1/namespaces/kube-system/secrets"))
}

// followTheMirrorRecipe goes on to a rotation that skips the renewal, and to its cure.
func followTheMirrorRecipe(t *testing.T, api *harness.APIServer) {
	dir := t.TempDir()
	rbacCheck(t, os.Rename(api.Kubeconfig(t, api.AdminToken), filepath.Join(dir, "admin.conf")))
	follow := func(heading string) {
		t.Helper()
		got := harness.Command{
			Path: "sh",
			Args: []string{"-ec", `cd "$0"; ` + harness.Recipe(t, clustersPage, heading, "sh"), dir},
			Env:  []string{"PATH=" + filepath.Dir(harness.Program(t, "kubectl")) + string(os.PathListSeparator) + os.Getenv("PATH")},
		}.Run(t)
		expectPrinted(t, got, 0)
	}
	follow("Make a mirror's kubeconfig")
	follow("Write or renew the file")
	written, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "blue.kubeconfig"))
	rbacCheck(t, err)
	rbacCheck(t, harness.Expect(http.StatusForbidden, api.HTTPClient(written.BearerToken), api.URL+"/api/v1/namespaces/issuer-mirror/pods"))

	const url = "https://oidc.example.com/blue"
	fleet := filepath.Join(dir, "fleet.yaml")
	harness.ReplaceFile(t, fleet, []byte(`
apiVersion: issuer-discovery/v1
kind: Configuration
issuers:
- url: `+url+`
  tokenIssuer: `+kubeadmIssuer+`
  sources: [{apiserver: {kubeconfig: blue.kubeconfig}}]
`))
	server := harness.Serve(t, append(openServeFlags(t, api.CA, "oidc.example.com"), "--config="+fleet, "--refresh-interval=250ms")...)
	client := api.CA.Client(server.Address)
	old := api.Key
	next := harness.ECKey(t)
	harness.WaitForKeys(t, client, url+"/openid/v1/jwks", old)

	api.Start(t, harness.APIServerConfig{Issuers: []string{kubeadmIssuer}, SigningKey: next})
	awaitAdminText(t, server, "/status", http.StatusOK, "put a new token in the kubeconfig")
	harness.WaitForKeys(t, client, url+"/openid/v1/jwks", old)

	follow("Write or renew the file")
	harness.WaitForKeys(t, client, url+"/openid/v1/jwks", next)
}

func TestTheVaultRecipeForATokenIssuerAdmitsOnlyItsCluster(t *testing.T) {
	t.Parallel()
	vault := harness.StartVault(t)
	ca := harness.NewCA(t)
	key := harness.ECKey(t)
	address := harness.FreeAddress(t)
	url := "https://" + address + "/plant-7"
	fleet := fmt.Appendf(nil, `{apiVersion: issuer-discovery/v1, kind: Configuration,
issuers: [{url: %q, tokenIssuer: %q, sources: [{file: {path: %q}}]}]}`, url, kubeadmIssuer, harness.KeyFile(t, key))
	harness.Serve(t, append(openServeFlags(t, ca), "--listen-address="+address, "--config="+harness.TempFile(t, "fleet.yaml", fleet))...)
	script := harness.Recipe(t, "docs/recipes.md", "A cluster with a `tokenIssuer`", "sh", "https://oidc.example.com/plant-7", url) +
		"SUBJECT=system:serviceaccount:shop:checkout\n" +
		harness.Recipe(t, "docs/recipes.md", "Vault with a `tokenIssuer`", "sh", "jwks_url=", "jwks_ca_pem=@"+ca.File+" jwks_url=")
	expectPrinted(t, vault.Shell(t, script), 0)
	login := func(key *harness.Key, issuer string) harness.Result {
		token := fakeissuer.Token(t, key, issuer, fakeissuer.Object{"aud": []string{"vault"}})
		file := harness.TempFile(t, "token", []byte(token))
		return vault.Shell(t, "vault write -field=token_policies auth/plant-7/login role=app jwt=@"+file)
	}
	expectPrinted(t, login(key, kubeadmIssuer), 0, "app")
	expectPrinted(t, login(harness.ECKey(t), kubeadmIssuer), 2, "signature")
	expectPrinted(t, login(key, url), 2, "invalid issuer")

	// As the runbook for a change of issuer has it.
	unbind := strings.NewReplacer(`bound_issuer="$TOKEN_ISSUER"`, `bound_issuer=""`, "vault auth enable", "#")
	expectPrinted(t, vault.Shell(t, unbind.Replace(script)), 0)
	expectPrinted(t, login(key, url), 0, "app")
	expectPrinted(t, login(key, kubeadmIssuer), 0, "app")
}
