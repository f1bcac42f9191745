package integration

import (
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAKeyThatIsServedWithItsPrivateHalfLeavesTheServerAndTheCopy(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	leaked := harness.ECKey(t)
	sound := harness.ECKey(t)
	upstream := fakeissuer.Start(t, ca.Issue(t).TLS, leaked, sound)
	follow := []string{"--from-jwks-url=" + upstream.URL + "/openid/v1/jwks", "--jwks-certificate-authority=" + ca.File}
	server := harness.Serve(t, append(append(openServeFlags(t, ca, "oidc.example.com"), follow...),
		"--service-account-issuer=https://oidc.example.com", "--key-retention=24h", "--refresh-interval=50ms")...)
	client := ca.Client(server.Address)
	harness.WaitForKeys(t, client, "https://oidc.example.com/openid/v1/jwks", leaked, sound)
	dir := t.TempDir()
	publishRun(t, publishTo(dir, follow...), 0)
	wantCopy(t, dir, leaked, sound)

	upstream.Change(func(state *fakeissuer.State) { state.Keys[0] = fakeissuer.JWK(t, leaked.ID, leaked.Signer) })
	harness.WaitForKeys(t, client, "https://oidc.example.com/openid/v1/jwks", sound)
	checked := harness.Run(t, "keys", "--check", "--admin-address="+server.AdminAddress)
	expectPrinted(t, checked, 1, "serves the private half of the key "+leaked.ID)

	// While a source is silent, a copy keeps the keys that may be that source's. This one isn't among them.
	publishRun(t, publishTo(dir, append(follow, "--from-jwks-url=https://"+harness.FreeAddress(t))...), 1)
	wantCopy(t, dir, sound)
}
