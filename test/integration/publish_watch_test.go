package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const publishQuickly = "--refresh-interval=50ms"

func TestPublishWatchFollowsKeysAndRevocationsWithoutWaitingForTheInterval(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	keys := harness.KeyFile(t, a)
	revoked := harness.TempFile(t, "revoked", nil)
	watcher := publishTo(dir, "--watch", "--refresh-interval=1h", "--service-account-key-file="+keys,
		"--revoked-keys-file="+revoked, "-v=1").Listen(t)
	watcher.WaitReady(t)
	wantCopy(t, dir, a)
	watcher.WaitForLog(t, `"level":"DEBUG","msg":"compared the copy"`)
	harness.ReplaceFile(t, keys, harness.PublicPEM(a, b))
	awaitCopy(t, watcher, dir, a, b)
	harness.ReplaceFile(t, revoked, []byte(a.ID))
	awaitCopy(t, watcher, dir, b)

	if runtime.GOOS != "windows" {
		watcher.Signal(t, syscall.SIGTERM)
		if result := watcher.Wait(t); result.Code != 0 || result.Stdout != "" {
			t.Errorf("after SIGTERM: exit %d, and the output %q", result.Code, result.Stdout)
		}
	}
}

func TestPublishWatchRepairsTheCopyWhileItsSourceIsDown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source := startPublishSource(t)
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	c := harness.ECKey(t)
	planted := harness.ECKey(t)
	publishRun(t, publishTo(dir, publishKeyFlag(t, a, b, c)), 0)
	document := publishRead(t, dir, copiedConfiguration)
	revoked := harness.TempFile(t, "revoked", nil)
	watcher := publishTo(dir, source.flags("--watch", publishQuickly, "--revoked-keys-file="+revoked)...).Listen(t)
	repairs := func(keys ...*harness.Key) {
		t.Helper()
		publishWrite(t, dir, copiedJWKS, publishJWKS(t, a, b, c, planted))
		awaitCopy(t, watcher, dir, keys...)
		publishMust(t, os.Remove(filepath.Join(dir, copiedJWKS)))
		publishWrite(t, dir, copiedConfiguration, []byte(`{"issuer":"https://other.example.com"}`))
		awaitCopy(t, watcher, dir, keys...)
		watcher.Await(t, "the discovery document", func() error {
			if got := publishRead(t, dir, copiedConfiguration); got != document {
				return fmt.Errorf("it is %s", got)
			}
			return nil
		})
	}

	t.Log("the source has never answered, so the copy's first keys are all that is known")
	awaitPublishAdmin(t, watcher, "/status", "until every source has answered", true)
	repairs(a, b, c)
	harness.ReplaceFile(t, revoked, []byte(c.ID))
	awaitCopy(t, watcher, dir, a, b)
	if response := watcher.Admin(t, "/readyz"); response.Code != http.StatusServiceUnavailable {
		t.Errorf("/readyz is %d before any source has answered", response.Code)
	}

	t.Log("the source answers, and fails again")
	source.list(t, a)
	awaitCopy(t, watcher, dir, a)
	awaitPublishAdmin(t, watcher, "/status", `"error":`, false)
	source.body.Store(nil)
	awaitPublishAdmin(t, watcher, "/status", `"error":`, true)
	repairs(a)
}

func TestPublishWatchReportsAFailingStoreAndRecovers(t *testing.T) {
	t.Parallel()
	store := startFakeStore(t)
	store.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		return refuseAsStore(w, http.StatusServiceUnavailable, "SlowDown")
	})
	// With this interval, only the backoff can bring another try.
	watcher := store.publish(blueDestination, publishedFlag, publishKeyFlag(t, harness.ECKey(t)), "--watch", "--refresh-interval=1h").Listen(t)
	const label = `{issuer="` + publishedIssuer + `"} `
	const neverSucceeded = "issuer_discovery_publish_last_success_timestamp_seconds" + label + "0\n"
	awaitPublishAdmin(t, watcher, "/readyz", "SlowDown", true)
	awaitPublishAdmin(t, watcher, "/status", "publishing failed: reading "+blueDestination, true)
	awaitPublishAdmin(t, watcher, "/metrics", neverSucceeded, true)
	awaitPublishAdmin(t, watcher, "/metrics", "issuer_discovery_publish_errors_total"+label, true)
	awaitPublishAdmin(t, watcher, "/metrics", "issuer_discovery_publish_errors_total"+label+"1\n", false)
	awaitPublishAdmin(t, watcher, "/livez", "ok", true)

	store.setFault(nil)
	watcher.WaitReady(t)
	store.wantWrites(t, blueJWKS, blueConfiguration)
	awaitPublishAdmin(t, watcher, "/status", "publishing failed", false)
	awaitPublishAdmin(t, watcher, "/metrics", neverSucceeded, false)
	watcher.WaitForLog(t, "the copy is current")
	if lines := strings.Count(watcher.Log(), "publishing failed"); lines != 1 {
		t.Errorf("one lasting fault was logged %d times", lines)
	}
}

func TestPublishWatchFollowsTheConfigurationFile(t *testing.T) {
	t.Parallel()
	blue := harness.ECKey(t)
	green := harness.ECKey(t)
	revoked := harness.ECKey(t)
	source := startPublishSource(t)
	source.list(t, blue, revoked)
	blueEntry := fmt.Sprintf("url: %q, publishTo: blue, sources: [{jwks: {url: %q, certificateAuthority: %q}}]",
		publishedIssuer, source.url, source.ca)
	greenKeys := harness.KeyFile(t, green)
	file := harness.TempFile(t, "issuers.yaml", publishConfiguration(blueEntry, publishEntry("/green", greenKeys)))
	blueDir := filepath.Join(filepath.Dir(file), "blue")
	greenDir := filepath.Join(filepath.Dir(file), "green")
	watcher := harness.Command{Args: []string{"publish", "--watch", publishQuickly, "--config=" + file, publishStoreFlag(t)}}.Listen(t)
	edit := func(entries ...string) { harness.ReplaceFile(t, file, publishConfiguration(entries...)) }
	awaitCopy(t, watcher, blueDir, blue, revoked)

	edit(blueEntry, publishEntry("/green", greenKeys, "publishTo: blue"))
	awaitPublishAdmin(t, watcher, "/status", "claims the path", true)
	wantCopy(t, blueDir, blue, revoked)

	t.Log("an edit during an outage revokes a key, and forgets nothing")
	source.body.Store(nil)
	edit(blueEntry+fmt.Sprintf(", revokedKeyIDs: [%q]", revoked.ID), publishEntry("/green", greenKeys, "publishTo: green"))
	awaitCopy(t, watcher, greenDir, green)
	awaitCopy(t, watcher, blueDir, blue)
	publishWrite(t, blueDir, copiedJWKS, publishJWKS(t, blue, green))
	awaitCopy(t, watcher, blueDir, blue)

	t.Log("an issuer goes, and another takes over its destination")
	edit(publishEntry("/green", greenKeys, "publishTo: blue"))
	awaitCopy(t, watcher, blueDir, green)
	awaitPublishAdmin(t, watcher, "/metrics", publishedIssuer, false)
	wantCopy(t, greenDir, green)
}

func TestPublishWatchLeavesNoRevokedKeyWhereTheJWKSWas(t *testing.T) {
	t.Parallel()
	a := harness.ECKey(t)
	b := harness.ECKey(t)
	keys := harness.KeyFile(t, a, b)
	entry := func(name string, fields ...string) []byte {
		entry := publishEntry("/blue", keys, append(fields, "publishTo: out", fmt.Sprintf("jwksURI: %q", publishedIssuer+"/"+name))...)
		return publishConfiguration(entry)
	}
	file := harness.TempFile(t, "issuers.yaml", entry(copiedJWKS))
	dir := filepath.Join(filepath.Dir(file), "out")
	watcher := harness.Command{Args: []string{"publish", "--watch", publishQuickly, "--config=" + file, publishStoreFlag(t)}}.Listen(t)
	awaitCopy(t, watcher, dir, a, b)
	for _, name := range []string{"first.json", "second.json"} {
		harness.ReplaceFile(t, file, entry(name))
		watcher.WaitForLog(t, `to \"`+name)
	}
	harness.ReplaceFile(t, file, entry("second.json", fmt.Sprintf("revokedKeyIDs: [%q]", a.ID)))
	for _, name := range []string{copiedJWKS, "first.json", "second.json"} {
		watcher.Await(t, name, func() error { return copyLists(dir, name, b) })
	}
	if lines := strings.Count(watcher.Log(), "the JWKS moves"); lines != 2 {
		t.Errorf("two moves were logged %d times", lines)
	}
}
