package integration

import (
	"net/http"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// These are the clauses of TestEveryStoreKeepsTheContract about clusters that share an issuer name.

const sharedNameField = "tokenIssuer: " + kubeadmIssuer

func followsATokenIssuer(t *testing.T, b backend, website *http.Client) {
	const prefix = "/shared"
	const jwksURI = publicIssuer + prefix + "/keys.json"
	first := harness.ECKey(t)
	second := harness.ECKey(t)
	leaked := harness.ECKey(t)
	f := b.fleet(t)
	publishAs := func(issuer string, key *harness.Key, fields ...string) {
		t.Helper()
		f.write(publishEntry(prefix, harness.KeyFile(t, key, leaked), append(fields, b.publishTo(prefix), "jwksURI: "+jwksURI)...))
		publishRun(t, f.publish(), 0)
		publishRun(t, f.publish("--check"), 0)
		harness.WaitForKeys(t, website, jwksURI, key, leaked)
		document := harness.Get(t, website, publicIssuer+prefix+"/"+copiedConfiguration).Body
		expectParts(t, document, `"issuer":"`+issuer+`"`, `"jwks_uri":"`+jwksURI+`"`)
	}
	publishAs(kubeadmIssuer, first, sharedNameField)
	publishAs(publicIssuer+prefix, second)
	publishAs(kubeadmIssuer, first, sharedNameField)

	f.write()
	publishRun(t, f.publish(publishRevokeFlag(t, leaked.ID)), 0, "removed key "+leaked.ID)
	harness.WaitForKeys(t, website, jwksURI, first)
	publishRun(t, f.publish(endNow), 0)
	harness.WaitForKeys(t, website, jwksURI)
}

func sparesAnotherClusterWithTheTokenIssuer(t *testing.T, b backend, website *http.Client) {
	const prefix = "/contested"
	blue := harness.ECKey(t)
	green := harness.ECKey(t)
	blues := b.fleet(t)
	greens := b.fleet(t)
	blues.write(publishEntry(prefix, harness.KeyFile(t, blue), sharedNameField, b.publishTo(prefix)))
	greens.write(publishEntry("/green", harness.KeyFile(t, green), sharedNameField, b.publishTo(prefix)))
	publishRun(t, blues.publish(), 0)
	b.wantNoWrites(t, func() { publishRun(t, greens.publish(), 1, "holds the documents of", "publish --replace") })

	t.Log("green is given the destination, and then blue ends")
	replace := b.publish(prefix, publishKeyFlag(t, green), "--replace")
	replace.Args[2] = "--service-account-issuer=" + kubeadmIssuer
	publishRun(t, replace, 0)
	publishRun(t, greens.publish(), 0)
	publishRun(t, blues.publish(), 1, "publish --replace")
	blues.write()
	b.wantNoWrites(t, func() { publishRun(t, blues.publish(endNow), 0, "left alone from now on") })
	harness.WaitForKeys(t, website, jwksBelow(prefix), green)
}
