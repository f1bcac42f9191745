package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const greenIssuer = publicIssuer + "/green"

func TestPublishRefusesGreensFlagsWithBluesDestinationUntilToldToReplace(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"no store", "a shared store", "a shared store and one path for the key file"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			blue := harness.ECKey(t)
			green := harness.ECKey(t)
			var store []string
			if way != "no store" {
				store = []string{publishStoreFlag(t)}
			}
			keyFile := harness.KeyFile(t, blue)
			publishRun(t, publishTo(dir, append(store, "--service-account-key-file="+keyFile)...), 0)
			document := publishRead(t, dir, copiedConfiguration)

			if way == "a shared store and one path for the key file" {
				harness.ReplaceFile(t, keyFile, green.PublicPEM)
			} else {
				keyFile = harness.KeyFile(t, green)
			}
			asGreen := func(flags ...string) harness.Command {
				args := []string{"publish", dir, "--service-account-issuer=" + greenIssuer, "--service-account-key-file=" + keyFile}
				return harness.Command{Args: slices.Concat(args, store, flags)}
			}
			// A refused run must store nothing that lets the next one through.
			for range 2 {
				publishRun(t, asGreen(), 1, publishedIssuer, greenIssuer, "publish --replace")
			}
			publishRun(t, asGreen("--check"), 1)
			watcher := asGreen("--watch").Listen(t)
			watcher.WaitForLog(t, "publish --replace")
			stopGracefully(t, watcher)
			wantCopy(t, dir, blue)
			if got := publishRead(t, dir, copiedConfiguration); got != document {
				t.Errorf("blue's discovery document became %s", got)
			}

			publishRun(t, asGreen("--replace"), 0)
			wantCopy(t, dir, green)
			publishRun(t, asGreen(), 0, ": current\n")
			publishRun(t, publishTo(dir, append(store, publishKeyFlag(t, blue))...), 1, "publish --replace")
			wantCopy(t, dir, green)
		})
	}
}

func TestPublishRefusesTheCopyOfAnotherFleetThatSharesItsStore(t *testing.T) {
	t.Parallel()
	blue := harness.ECKey(t)
	green := harness.ECKey(t)
	blues := newEditedFleet(t)
	blues.write(publishEntry("/blue", harness.KeyFile(t, blue), "publishTo: blue"))
	publishRun(t, blues.publish(endNow), 0)

	greens := newEditedFleet(t)
	greens.flags = blues.flags
	greens.lasting = publishEntry("/other", harness.KeyFile(t, harness.ECKey(t)), "publishTo: other")
	greens.write(publishEntry("/green", harness.KeyFile(t, green), fmt.Sprintf("publishTo: %q", blues.path("blue"))))
	for range 2 {
		publishRun(t, greens.publish(endNow), 1, "publish --replace")
	}
	t.Log("taking the mistaken entry out ends nothing of the other fleet's")
	greens.write()
	publishRun(t, greens.publish(endNow), 0)
	wantCopy(t, blues.path("blue"), blue)
	publishRun(t, blues.publish("--check"), 0)
}

func TestPublishTellsClustersWithTheStockIssuerApart(t *testing.T) {
	t.Parallel()
	stock := []string{"https://kubernetes.default.svc.cluster.local"}
	blueKey := harness.ECKey(t)
	greenKey := harness.ECKey(t)
	cluster := harness.NewCluster(t)
	blue := cluster.StartAPIServer(t, harness.APIServerConfig{Issuers: stock, SigningKey: blueKey})
	green := cluster.StartAPIServer(t, harness.APIServerConfig{Issuers: stock, SigningKey: greenKey})
	// As after kubectl config use-context, the flags are the same for both clusters.
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	from := func(api *harness.APIServer, dir string, flags ...string) harness.Command {
		harness.ReplaceFile(t, kubeconfig, []byte(publishRead(t, api.Kubeconfig(t, api.AdminToken), "")))
		return harness.Command{Args: append([]string{"publish", dir, "--from-apiserver", "--kubeconfig=" + kubeconfig}, flags...)}
	}
	bluesCopy := func(t *testing.T, flags ...string) string {
		dir := t.TempDir()
		publishRun(t, from(blue, dir, flags...), 0)
		return dir
	}

	for name, store := range map[string][]string{"without a store": nil, "with a store": {publishStoreFlag(t)}} {
		t.Run("the wrong context is refused "+name, func(t *testing.T) {
			dir := bluesCopy(t, store...)
			for range 2 {
				publishRun(t, from(green, dir, store...), 1, "check the kubeconfig's context", "publish --replace")
				wantCopy(t, dir, blueKey)
			}
			publishRun(t, from(green, dir, append(store, "--replace")...), 0)
			wantCopy(t, dir, greenKey)
		})
	}
	t.Run("a copy that shares a key is accepted", func(t *testing.T) {
		dir := bluesCopy(t)
		publishWrite(t, dir, copiedJWKS, publishJWKS(t, blueKey, greenKey))
		publishRun(t, from(green, dir), 0)
		wantCopy(t, dir, greenKey)
	})
	t.Run("a copy with only revoked keys is accepted", func(t *testing.T) {
		dir := bluesCopy(t)
		publishRun(t, from(green, dir, publishRevokeFlag(t, blueKey.ID)), 0)
		wantCopy(t, dir, greenKey)
	})
	t.Run("a whole new key is accepted from the source that the state or the process knows", func(t *testing.T) {
		store := publishStoreFlag(t)
		remembered := bluesCopy(t, store)
		unknown := bluesCopy(t)
		watched := t.TempDir()
		watcher := from(blue, watched, "--watch", publishQuickly).Listen(t)
		awaitCopy(t, watcher, watched, blueKey)

		next := harness.ECKey(t)
		blue.Start(t, harness.APIServerConfig{Issuers: stock, SigningKey: next})
		awaitCopy(t, watcher, watched, next)
		publishRun(t, from(blue, remembered, store), 0)
		wantCopy(t, remembered, next)
		publishRun(t, from(blue, unknown), 1, "publish --replace")
		wantCopy(t, unknown, blueKey)
	})
}

func TestPublishWithAFileAndNoStoreIsExitTwoAndOnlyRemovesRevokedKeys(t *testing.T) {
	t.Parallel()
	const fix = "add --state-dir or --state-namespace"
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	added := harness.ECKey(t)
	f := newEditedFleet(t)
	f.flags = nil
	f.write(publishEntry("/blue", harness.KeyFile(t, kept, leaked, added), "publishTo: blue"))
	publishRun(t, f.publish(), 2, fix)
	wantCopiedFiles(t, f.dir, "fleet.yaml")

	for _, mode := range [][]string{nil, {"--watch", "--admin-address=" + harness.FreeAddress(t)}} {
		publishRun(t, publishTo(f.path("blue"), publishKeyFlag(t, kept, leaked)), 0)
		publishRun(t, f.publish(append(mode, publishRevokeFlag(t, leaked.ID))...), 2, fix)
		wantCopy(t, f.path("blue"), kept)
	}
	publishRun(t, f.publish("--check"), 1, "missing key "+added.ID)
}

// writeByHand makes a copy in the form that guides to IAM roles for service accounts describe.
func writeByHand(t *testing.T, dir, jwksName string, keys ...*harness.Key) {
	t.Helper()
	publishWrite(t, dir, jwksName, publishJWKS(t, keys...))
	publishWrite(t, dir, copiedConfiguration, fmt.Appendf(nil, `{
  "issuer": %q,
  "jwks_uri": %q,
  "authorization_endpoint": "urn:kubernetes:programmatic_authorization",
  "response_types_supported": ["id_token"],
  "subject_types_supported": ["public"],
  "id_token_signing_alg_values_supported": ["ES256"]
}`, publishedIssuer, publishedIssuer+"/"+jwksName))
}

func TestPublishKeepsAHandMadeJWKSURIFromRunToRunWithoutAStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	writeByHand(t, dir, "keys.json", old)
	publishRun(t, publishTo(dir, publishKeyFlag(t, old, next)), 0)
	publishMust(t, copyLists(dir, "keys.json", old, next))
	publishRun(t, publishTo(dir, publishKeyFlag(t, old, next), publishRevokeFlag(t, old.ID)), 0)
	publishMust(t, copyLists(dir, "keys.json", next))
	wantCopiedFiles(t, dir, copiedConfiguration, "keys.json")
}

func TestPublishRepairsALaterChangeOfTheJWKSURI(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	planted := harness.ECKey(t)
	for _, first := range []string{"keys.json", copiedJWKS} {
		advertised := `"jwks_uri":"` + publishedIssuer + "/" + first + `"`
		t.Run(first+", by the state", func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			flags := []string{publishKeyFlag(t, key), publishStoreFlag(t)}
			writeByHand(t, dir, first, key)
			publishRun(t, publishTo(dir, flags...), 0)

			writeByHand(t, dir, "planted.json", planted)
			publishRun(t, publishTo(dir, append(flags, "--check")...), 1, "drifted")
			publishRun(t, publishTo(dir, flags...), 1, "foreign key "+planted.ID)
			expectParts(t, publishRead(t, dir, copiedConfiguration), advertised)
			publishMust(t, copyLists(dir, first, key))
		})
		t.Run(first+", by a watcher without a store", func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			writeByHand(t, dir, first, key)
			publishTo(dir, publishKeyFlag(t, key), "--watch", publishQuickly).Listen(t).WaitReady(t)

			writeByHand(t, dir, "planted.json", planted)
			awaitText(t, advertised, func() string { return publishRead(t, dir, copiedConfiguration) })
			publishMust(t, copyLists(dir, first, key))
		})
	}
}

func TestPublishLeavesAloneAFormerFileThatSomeoneElseHasRewrittenUntilTheirKeyIsRevoked(t *testing.T) {
	t.Parallel()
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	theirs := harness.ECKey(t)
	at := func(name string) string { return fmt.Sprintf("publishTo: out, jwksURI: %q", publishedIssuer+"/"+name) }
	for name, c := range map[string]struct{ before, after, former string }{
		"a former jwks_uri":    {at("first.json"), at("second.json"), "out/first.json"},
		"a former destination": {"publishTo: first", "publishTo: second", "first/" + copiedJWKS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			keyFile := harness.KeyFile(t, old)
			f := newEditedFleet(t)
			for _, fields := range []string{c.before, c.after} {
				f.write(publishEntry("/blue", keyFile, fields))
				publishRun(t, f.publish(), 0)
			}
			publishWrite(t, f.dir, c.former, publishJWKS(t, theirs))

			harness.ReplaceFile(t, keyFile, next.PublicPEM)
			publishRun(t, f.publish(), 1, "foreign key "+theirs.ID)
			publishMust(t, copyLists(f.dir, c.former, theirs))
			publishRun(t, f.publish("--check"), 1, "foreign key "+theirs.ID)

			publishRun(t, f.publish(publishRevokeFlag(t, theirs.ID)), 0, "removed key "+theirs.ID)
			publishMust(t, copyLists(f.dir, c.former))
		})
	}
}

func TestPublishDoesNotMakeAFormerCopyAgainOnceItIsDeleted(t *testing.T) {
	t.Parallel()
	keyFile := harness.KeyFile(t, harness.ECKey(t))
	f := newEditedFleet(t)
	for _, fields := range []string{"publishTo: first", "publishTo: second"} {
		f.write(publishEntry("/blue", keyFile, fields))
		publishRun(t, f.publish(), 0)
	}
	publishMust(t, os.RemoveAll(f.path("first")))
	harness.ReplaceFile(t, keyFile, harness.ECKey(t).PublicPEM)
	publishRun(t, f.publish(), 0)
	if _, err := os.Stat(f.path("first")); err == nil {
		t.Error("the former destination is there again")
	}
}
