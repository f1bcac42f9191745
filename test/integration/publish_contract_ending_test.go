package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// These are the clauses of TestEveryStoreKeepsTheContract about copies that outlast their entries.

func (b backend) fleet(t *testing.T) *editedFleet {
	f := newEditedFleet(t)
	f.flags = append(f.flags, b.flags...)
	f.env = b.env
	return f
}

func (b backend) publishTo(prefix string) string { return fmt.Sprintf("publishTo: %q", b.root+prefix) }

// wantNoWrites checks nothing for a directory, whose writes aren't counted.
func (b backend) wantNoWrites(t *testing.T, during func()) {
	t.Helper()
	if b.front == nil {
		during()
		return
	}
	b.writes.Store(0)
	during()
	if writes := b.writes.Load(); writes != 0 {
		t.Errorf("%d writes were made without need", writes)
	}
}

func jwksBelow(prefix string) string { return publicIssuer + prefix + "/" + copiedJWKS }

func keepsARemovedCopyButForRevokedKeys(t *testing.T, b backend, website *http.Client) {
	const prefix = "/removed"
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	f := b.fleet(t)
	entry := publishEntry(prefix, harness.KeyFile(t, kept, leaked), b.publishTo(prefix))
	f.write(entry)
	publishRun(t, f.publish(), 0)

	f.write()
	b.wantNoWrites(t, func() {
		publishRun(t, f.publish("--check"), 1, publicIssuer+prefix+" is removed")
		publishRun(t, f.publish(), 0, publicIssuer+prefix+": the issuer is removed, and ends at")
		publishRun(t, f.publish("--check"), 1, publicIssuer+prefix+" is removed")
	})
	harness.WaitForKeys(t, website, jwksBelow(prefix), kept, leaked)

	publishRun(t, f.publish(publishRevokeFlag(t, leaked.ID)), 0, "removed key "+leaked.ID)
	harness.WaitForKeys(t, website, jwksBelow(prefix), kept)

	t.Log("the issuer returns, so it doesn't end, and the key stays revoked")
	f.write(entry)
	b.wantNoWrites(t, func() {
		publishRun(t, f.publish(endNow), 0)
		publishRun(t, f.publish("--check"), 0)
	})
	harness.WaitForKeys(t, website, jwksBelow(prefix), kept)
}

func emptiesAnEndedCopyOnce(t *testing.T, b backend, website *http.Client) {
	const prefix = "/ended"
	const delay = 2 * time.Second
	key := harness.ECKey(t)
	f := b.fleet(t)
	f.write(publishEntry(prefix, harness.KeyFile(t, key), b.publishTo(prefix)))
	watcher := f.watch("--removal-delay=" + delay.String())
	harness.WaitForKeys(t, website, jwksBelow(prefix), key)

	editedAt := time.Now()
	f.write()
	harness.WaitForKeys(t, website, jwksBelow(prefix))
	if passed := time.Since(editedAt); passed < delay {
		t.Errorf("the copy was emptied after %s, want %s at least", passed, delay)
	}
	expectParts(t, harness.Get(t, website, jwksBelow(prefix)).Body, `{"keys":[]}`)
	expectParts(t, harness.Get(t, website, publicIssuer+prefix+"/"+copiedConfiguration).Body, jwksBelow(prefix))

	b.wantNoWrites(t, func() {
		// The watcher goes on with other work meanwhile.
		other := harness.ECKey(t)
		f.write(publishEntry("/other", harness.KeyFile(t, other), "publishTo: other"))
		awaitCopy(t, watcher, f.path("other"), other)
		stopGracefully(t, watcher)
		publishRun(t, f.publish(endNow), 0)
		publishRun(t, f.publish("--check"), 0)
	})

	t.Log("another publisher gives the URL to a new cluster, which is none of this fleet's business")
	next := harness.ECKey(t)
	publishRun(t, b.publish(prefix, publishKeyFlag(t, next)), 0)
	publishRun(t, f.publish(endNow), 0)
	harness.WaitForKeys(t, website, jwksBelow(prefix), next)
}

func keepsAFormerDestinationCurrent(t *testing.T, b backend, website *http.Client) {
	const former, present = "/former", "/present"
	old := harness.ECKey(t)
	next := harness.RSAKey(t)
	keyFile := harness.KeyFile(t, old)
	f := b.fleet(t)
	f.write(publishEntry(former, keyFile, b.publishTo(former)))
	publishRun(t, f.publish(endNow), 0)
	f.write(publishEntry(former, keyFile, b.publishTo(present)))
	wantInBoth := func(keys ...*harness.Key) {
		t.Helper()
		harness.WaitForKeys(t, website, jwksBelow(former), keys...)
		harness.WaitForKeys(t, website, jwksBelow(present), keys...)
	}
	publishRun(t, f.publish(endNow), 0)
	wantInBoth(old)

	harness.ReplaceFile(t, keyFile, harness.PublicPEM(old, next))
	publishRun(t, f.publish(endNow), 0)
	wantInBoth(old, next)
	expectParts(t, harness.Get(t, website, publicIssuer+former+"/"+copiedConfiguration).Body, "RS256")
	publishRun(t, f.publish(endNow, publishRevokeFlag(t, old.ID)), 0)
	wantInBoth(next)
	b.wantNoWrites(t, func() { publishRun(t, f.publish(endNow), 0) })

	f.write()
	publishRun(t, f.publish(endNow), 0)
	wantInBoth()
}

func keepsTheJWKSThatItFinds(t *testing.T, b backend, website *http.Client) {
	const prefix = "/hand-made"
	const jwksURI = publicIssuer + prefix + "/keys.json"
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	// A run without a store leaves nothing behind but the files, as a person would.
	publishRun(t, b.publish(prefix, publishKeyFlag(t, old), "--service-account-jwks-uri="+jwksURI), 0)

	f := b.fleet(t)
	f.write(publishEntry(prefix, harness.KeyFile(t, old, next), b.publishTo(prefix)))
	publishRun(t, f.publish(), 0)
	harness.WaitForKeys(t, website, jwksURI, old, next)
	publishRun(t, f.publish(publishRevokeFlag(t, old.ID)), 0)
	harness.WaitForKeys(t, website, jwksURI, next)
	expectParts(t, harness.Get(t, website, publicIssuer+prefix+"/"+copiedConfiguration).Body, `"jwks_uri":"`+jwksURI+`"`)
	publishRun(t, f.publish("--check"), 0)

	f.write()
	publishRun(t, f.publish(endNow), 0)
	harness.WaitForKeys(t, website, jwksURI)
}

func refusesAnotherIssuersCopy(t *testing.T, b backend, website *http.Client) {
	const prefix = "/taken"
	blue := harness.ECKey(t)
	green := harness.ECKey(t)
	publishRun(t, b.publish(prefix, publishKeyFlag(t, blue)), 0)

	mistaken := b.publish(prefix, publishKeyFlag(t, green))
	mistaken.Args[2] = strings.Replace(mistaken.Args[2], prefix, "/green", 1)
	b.wantNoWrites(t, func() { publishRun(t, mistaken, 1, "publish --replace") })
	harness.WaitForKeys(t, website, jwksBelow(prefix), blue)

	mistaken.Args = append(mistaken.Args, "--replace")
	publishRun(t, mistaken, 0)
	harness.WaitForKeys(t, website, jwksBelow(prefix), green)
}
