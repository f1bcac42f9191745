package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// It follows "A compromised key" in docs/rotation.md, with retention and state on, since either could
// keep the key alive.
func TestTheCompromisedKeyRunbookWithdrawsTheKeyForGood(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t, harness.APIServerConfig{})
	stolen := api.Key
	next := harness.ECKey(t)
	revoked := harness.TempFile(t, "revoked", nil)
	flags := append(openServeFlags(t, api.CA, "kubernetes.default.svc"),
		"--revoked-keys-file="+revoked, "--key-retention=24h", "--state-dir="+t.TempDir(), "--refresh-interval=250ms")
	asANewPod := func() []string {
		return append(slices.Clone(flags), "--kubeconfig="+api.Kubeconfig(t, api.Token(t, harness.TokenRequest{ServiceAccount: "mirror"})))
	}
	server := harness.Serve(t, asANewPod()...)
	client := api.CA.Client(server.Address)
	stolenToken := relyingToken(t, api)
	stolenAPIToken := api.Token(t, harness.TokenRequest{})
	longRunning := discoverWithGoOIDC(t, client, harness.Issuer)
	longRunning.accepts(t, "at first, the stolen key's token", stolenToken)
	expectFromCluster := func(code int) {
		t.Helper()
		if err := harness.Expect(code, api.HTTPClient(stolenAPIToken), api.URL+"/api"); err != nil {
			t.Errorf("with the stolen key's token: %v", err)
		}
	}

	t.Log("step 1: revoke the key")
	harness.ReplaceFile(t, revoked, []byte("# leaked\n"+stolen.ID+"\n"))
	harness.WaitForKeys(t, client, defaultIssuerJWKS)
	discoverWithGoOIDC(t, client, harness.Issuer).refuses(t, "once revoked, the stolen key's token", stolenToken)
	expectFromCluster(http.StatusOK)

	t.Log("step 2: replace it in the control plane")
	api.Start(t, harness.APIServerConfig{SigningKey: next})
	expectFromCluster(http.StatusUnauthorized)
	// Our own token was signed with the stolen key too.
	awaitAdminText(t, server, "/status", http.StatusOK, "check the credentials")
	harness.WaitForKeys(t, client, defaultIssuerJWKS)

	t.Log("step 3: restart issuer-discovery")
	server.Restart(t, asANewPod()...)
	harness.WaitForKeys(t, client, defaultIssuerJWKS, next)

	t.Log("step 4: restart the relying parties that hold the key")
	longRunning.accepts(t, "until its restart, the stolen key's token", stolenToken)
	restarted := discoverWithGoOIDC(t, client, harness.Issuer)
	restarted.refuses(t, "the stolen key's token", stolenToken)
	restarted.accepts(t, "the new key's token", relyingToken(t, api))
}

// It follows "A change of issuer" in docs/rotation.md.
func TestThroughAChangeOfIssuerTokensOfBothVerifyByDiscovery(t *testing.T) {
	t.Parallel()
	const old, next = "https://old.example.com", "https://new.example.com/clusters/blue"
	api := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{old}})
	flags := append(openServeFlags(t, api.CA, "old.example.com", "new.example.com"),
		"--kubeconfig="+api.Kubeconfig(t, api.AdminToken), "--refresh-interval=250ms", "--state-dir="+t.TempDir())
	serving := func(issuers ...string) []string {
		args := slices.Clone(flags)
		for _, issuer := range issuers {
			args = append(args, "--service-account-issuer="+issuer)
		}
		return args
	}
	server := harness.Serve(t, serving(old)...)
	client := api.CA.Client(server.Address)
	oldToken := relyingToken(t, api)
	oldAPIToken := api.Token(t, harness.TokenRequest{})
	verifies := func(issuer, token string) {
		t.Helper()
		discoverWithGoOIDC(t, client, issuer).accepts(t, "a token of "+issuer, token)
	}
	clusterAnswers := func(code int, token string) {
		t.Helper()
		if err := harness.Expect(code, api.HTTPClient(token), api.URL+"/api"); err != nil {
			t.Error(err)
		}
	}
	verifies(old, oldToken)

	t.Log("steps 1 and 2: serve both issuers, so that relying parties can add the new one")
	server.Restart(t, serving(old, next)...)
	server.WaitReady(t)
	verifies(old, oldToken)
	discoverWithGoOIDC(t, client, next)

	t.Log("step 3: the cluster accepts both")
	api.Start(t, harness.APIServerConfig{Issuers: []string{old, next}})
	verifies(old, relyingToken(t, api))

	t.Log("step 4: the cluster issues as the new one")
	// A key that is new with this start shows that the mirror still follows the cluster.
	keys := []*harness.Key{api.Key, harness.ECKey(t)}
	api.Start(t, harness.APIServerConfig{Issuers: []string{next, old}, Keys: keys})
	harness.WaitForKeys(t, client, old+"/openid/v1/jwks", keys...)
	newToken := relyingToken(t, api)
	newAPIToken := api.Token(t, harness.TokenRequest{})
	verifies(old, oldToken)
	verifies(next, newToken)
	clusterAnswers(http.StatusOK, oldAPIToken)

	t.Log("step 6: drop the old issuer")
	api.Start(t, harness.APIServerConfig{Issuers: []string{next}})
	server.Restart(t, serving(next)...)
	server.WaitReady(t)
	verifies(next, newToken)
	clusterAnswers(http.StatusOK, newAPIToken)
	clusterAnswers(http.StatusUnauthorized, oldAPIToken)
	if _, err := oidc.NewProvider(oidc.ClientContext(t.Context(), client), old); err == nil {
		t.Errorf("%s can still be discovered", old)
	}
}
