package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAFormerCopyStaysCurrentAfterARevocationByARunThatCannotStart(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	next := harness.ECKey(t)
	keyFile := harness.KeyFile(t, leaked, kept)
	for _, destination := range []string{"former", "present"} {
		f.write(publishEntry("/blue", keyFile, "publishTo: "+destination))
		publishRun(t, f.publish(), 0)
	}
	entry := publishEntry("/blue", keyFile, "publishTo: present")
	f.write(entry, publishEntry("/green", keyFile, "typo: 1"))
	publishRun(t, f.publish(publishRevokeFlag(t, leaked.ID)), 2)
	wantCopy(t, f.path("former"), kept)

	f.write(entry)
	harness.ReplaceFile(t, keyFile, harness.PublicPEM(leaked, next))
	publishRun(t, f.publish(), 0)
	wantCopy(t, f.path("former"), next)
}

func TestAnEndedCopyLeavesTheFileThatALivingIssuerHasInIt(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	key := harness.ECKey(t)
	keyFile := harness.KeyFile(t, key)
	f.write(publishEntry("/blue", keyFile, "publishTo: pub/blue"))
	publishRun(t, f.publish(), 0)
	f.write(publishEntry("", keyFile, "publishTo: pub", fmt.Sprintf("jwksURI: %q", publishedIssuer+"/"+copiedJWKS)))
	publishRun(t, f.publish(), 0)
	publishRun(t, f.publish(endNow), 0, "has ended")
	wantCopy(t, f.path("pub/blue"), key)
}

func TestACopyThatIsMissingForOneRunStillEnds(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	f.write(publishEntry("/blue", harness.KeyFile(t, harness.ECKey(t)), "publishTo: blue"))
	publishRun(t, f.publish(), 0)
	f.write()
	publishMust(t, os.Rename(f.path("blue"), f.path("unmounted")))
	publishRun(t, f.publish(endNow), 0, "has no documents")
	publishMust(t, os.Rename(f.path("unmounted"), f.path("blue")))
	publishRun(t, f.publish(), 0)
	wantCopy(t, f.path("blue"))
}

func TestACopyThatWaitsForItsNextIssuerLosesThePresentOnesRevokedKeys(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	leaked := harness.ECKey(t)
	kept := harness.ECKey(t)
	keyFile := harness.KeyFile(t, leaked, kept)
	f.write(publishEntry("/blue", keyFile, "publishTo: first"))
	publishRun(t, f.publish(), 0)
	f.write(
		publishEntry("/blue", keyFile, "publishTo: second", fmt.Sprintf("revokedKeyIDs: [%q]", leaked.ID)),
		publishEntry("/green", "missing.pub", "publishTo: first"),
	)
	publishRun(t, f.publish(), 1, "only once every source has answered")
	wantCopy(t, f.path("first"), kept)
}

func TestACopyGetsNoKeysOfAnIssuerThatOnlyAnswersAtItsAddress(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	f.write(publishEntry("/blue", harness.KeyFile(t, harness.ECKey(t)), "publishTo: blue"))
	publishRun(t, f.publish(), 0)
	const other = "url: https://other.example/blue, hosts: [%s], publishTo: other, sources: [{file: {path: %q}}]"
	f.write(fmt.Sprintf(other, publishedHost, harness.KeyFile(t, harness.ECKey(t))))
	publishRun(t, f.publish(endNow), 0)
	wantCopy(t, f.path("blue"))
}

func TestKeysForgetGivesUpOneFormerDestination(t *testing.T) {
	t.Parallel()
	f := newEditedFleet(t)
	keyFile := harness.KeyFile(t, harness.ECKey(t))
	for _, destination := range []string{"former", "present"} {
		f.write(publishEntry("/blue", keyFile, "publishTo: "+destination))
		publishRun(t, f.publish(), 0)
	}
	publishMust(t, os.RemoveAll(f.path("former")))
	publishMust(t, os.WriteFile(f.path("former"), nil, 0o600))
	publishRun(t, f.publish(), 1, "keys forget --destination")

	forget := harness.Command{Args: append([]string{"keys", "forget", "--destination=" + f.path("former")}, f.flags...)}
	publishRun(t, forget, 0, "deleted: ")
	publishRun(t, forget, 1, "nothing is stored")
	publishRun(t, f.publish(), 0)
}

func TestARunAgainstAnotherClusterEndsNoObjectAtOnce(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	secrets := newSecrets(t, api)
	f := newEditedFleet(t)
	f.writeWithTemplates(secretTemplate(secrets.tenants, clusterLabel, templateHost+secrets.tenants))
	key := secrets.create("blue")
	rightCluster := "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)
	publishRun(t, f.publish(rightCluster), 0)

	// At another address, it is as good as a cluster that lacks the Secret.
	secrets.delete("blue")
	otherAddress := harness.NewBalancer(t, api.Address).Address
	publishRun(t, f.publish("--kubeconfig="+api.KubeconfigFor(t, otherAddress, api.AdminToken)), 0, "is removed")
	wantCopy(t, f.path("copies/blue"), key)
	publishRun(t, f.publish(rightCluster), 0, "has ended")
	wantCopy(t, f.path("copies/blue"))
}
