package integration

import (
	"net/http"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// One kube-apiserver goes from RSA to RSA to EC. The mounted handler and a standalone server on the
// same key file, which is never restarted, each have a relying party.
func TestTokensVerifyThroughWholeKeyRotations(t *testing.T) {
	t.Parallel()
	api := harness.NewCluster(t).NewAPIServer(t)
	restart := func(signer *harness.Key, keys ...*harness.Key) {
		api.Start(t, harness.APIServerConfig{SigningKey: signer, Keys: keys, Mounted: true})
	}
	current := harness.RSAKey(t)
	restart(current, current)
	server := harness.Serve(t, append(openServeFlags(t, api.CA, "kubernetes.default.svc"),
		"--service-account-issuer="+harness.Issuer, "--service-account-key-file="+api.KeyFile)...)

	// check runs once both list exactly the keys.
	check := func(keys []*harness.Key, check func(where string, client *http.Client)) {
		t.Helper()
		for where, client := range map[string]*http.Client{
			"standalone": api.CA.Client(server.Address),
			"mounted":    api.HTTPClient(api.AdminToken),
		} {
			harness.WaitForKeys(t, client, defaultIssuerJWKS, keys...)
			check(where, client)
		}
	}

	for _, rotation := range []struct {
		name          string
		next          *harness.Key
		sameAlgorithm bool
	}{
		{"RSA to RSA", harness.RSAKey(t), true},
		{"RSA to EC", harness.ECKey(t), false},
	} {
		t.Log(rotation.name)
		old := current
		next := rotation.next
		both := []*harness.Key{old, next}

		oldToken := relyingToken(t, api)
		longRunning := map[string]goOIDC{}
		check([]*harness.Key{old}, func(where string, client *http.Client) {
			longRunning[where] = discoverWithGoOIDC(t, client, harness.Issuer)
			longRunning[where].accepts(t, where+": the old key's token", oldToken)
		})

		restart(old, both...)
		check(both, func(where string, client *http.Client) {
			discoverWithGoOIDC(t, client, harness.Issuer).accepts(t, where+", new key added: a new token", relyingToken(t, api))
		})

		restart(next, both...)
		newToken := relyingToken(t, api)
		check(both, func(where string, client *http.Client) {
			fresh := discoverWithGoOIDC(t, client, harness.Issuer)
			fresh.accepts(t, where+", signer switched: the old key's token", oldToken)
			fresh.accepts(t, where+", signer switched: the new key's token", newToken)
			// go-oidc fetches keys again when it meets a new one, but reads the algorithms only once.
			if rotation.sameAlgorithm {
				longRunning[where].accepts(t, where+", with no restart: the new key's token", newToken)
			} else {
				longRunning[where].refuses(t, where+", with no restart: the new algorithm's token", newToken)
			}
		})

		restart(next, next)
		check([]*harness.Key{next}, func(where string, client *http.Client) {
			fresh := discoverWithGoOIDC(t, client, harness.Issuer)
			fresh.accepts(t, where+", old key removed: the new key's token", newToken)
			fresh.refuses(t, where+", old key removed: the old key's token", oldToken)
		})
		current = next
	}
}
