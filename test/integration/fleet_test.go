package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestTwoClustersBehindOneServerStayApart(t *testing.T) {
	t.Parallel()
	const header = "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n"
	issuers := [2]string{publicIssuer + "/clusters/blue", publicIssuer + "/clusters/green"}
	var apis [2]*harness.APIServer
	var entries, tokens [2]string
	for i, issuer := range issuers {
		// With keys of one type, a refusal can only be for the signature.
		apis[i] = harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{issuer}, SigningKey: harness.ECKey(t)})
		kubeconfig := apis[i].Kubeconfig(t, apis[i].Token(t, harness.TokenRequest{}))
		entries[i] = fmt.Sprintf("- url: %s\n  sources: [{apiserver: {kubeconfig: %q}}]\n", issuer, kubeconfig)
		tokens[i] = relyingToken(t, apis[i])
	}
	ca := harness.NewCA(t)
	file := harness.TempFile(t, "fleet.yaml", []byte(header+entries[0]+entries[1]))
	server := harness.Serve(t, append(openServeFlags(t, ca, "oidc.example.com"), "--config="+file, "--refresh-interval=500ms")...)
	client := ca.Client(server.Address)
	summary := func() string { return harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout }
	awaitText(t, "2 issuers: 0 down, 0 degraded, 0 with warnings, 2 ok", summary)

	for i, issuer := range issuers {
		own := tokens[i]
		foreign := tokens[1-i]
		discoverWithGoOIDC(t, client, issuer).accepts(t, "the cluster's own token", own)

		anyIssuer := &oidc.Config{ClientID: relyingAudience, SkipIssuerCheck: true, SupportedSigningAlgs: []string{oidc.ES256}}
		remote := oidc.NewRemoteKeySet(oidc.ClientContext(t.Context(), client), issuer+"/openid/v1/jwks")
		goOIDC{oidc.NewVerifier(issuer, remote, anyIssuer)}.refuses(t, "the other cluster's token, whatever its iss", foreign)

		// A static key set tries each key, whatever the token's kid.
		var published struct{ Keys []jose.JSONWebKey }
		if err := json.Unmarshal([]byte(harness.Get(t, client, issuer+"/openid/v1/jwks").Body), &published); err != nil {
			t.Fatal(err)
		}
		everyKey := &oidc.StaticKeySet{}
		for _, key := range published.Keys {
			everyKey.PublicKeys = append(everyKey.PublicKeys, key.Key)
		}
		_, ownErr := oidc.NewVerifier(issuer, everyKey, anyIssuer).Verify(t.Context(), own)
		_, foreignErr := oidc.NewVerifier(issuer, everyKey, anyIssuer).Verify(t.Context(), foreign)
		if ownErr != nil || foreignErr == nil {
			t.Errorf("against every key of %s, its own token gives %v and the other's %v", issuer, ownErr, foreignErr)
		}
	}

	apis[1].Stop()
	awaitText(t, "1 degraded", summary)
	if rows := strings.Split(summary(), "\n"); !strings.HasPrefix(rows[3], issuers[1]) {
		t.Errorf("the unhealthy issuer isn't first: %q", rows)
	}
	shown := harness.Run(t, "keys", "--admin-address="+server.AdminAddress, "--issuer="+issuers[1]).Stdout
	expectParts(t, shown, "Issuer: "+issuers[1], "stale source")
	discoverWithGoOIDC(t, client, issuers[1]).accepts(t, "a token of the cluster that is down", tokens[1])

	harness.ReplaceFile(t, file, []byte(header+entries[0]))
	harness.Eventually(t, "the removed issuer is gone", func() error {
		return harness.Expect(http.StatusNotFound, client, issuers[1]+"/openid/v1/jwks")
	})
	discoverWithGoOIDC(t, client, issuers[0]).accepts(t, "the remaining cluster's token", tokens[0])
	if result := harness.Run(t, "keys", "--admin-address="+server.AdminAddress, "--issuer="+issuers[1]); result.Code != 1 {
		t.Errorf("keys for the removed issuer: %+v", result)
	}
}
