package integration

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const foreignKeysMetric = "issuer_discovery_publish_foreign_keys_total"

func publishJWKSFlag(t *testing.T, keys ...*harness.Key) string {
	t.Helper()
	return "--service-account-key-file=" + harness.TempFile(t, "jwks", publishJWKS(t, keys...))
}

// plant has a stranger write keys to a copy. A run without a store leaves nothing behind but the files.
func (b backend) plant(t *testing.T, prefix string, keys ...*harness.Key) {
	t.Helper()
	publishRun(t, b.publish(prefix, publishJWKSFlag(t, keys...)), 0)
}

func checkKeysOf(watcher *harness.Server, flags ...string) harness.Command {
	return keysOf(watcher, append(flags, "--check")...)
}

// reportsAForeignKeyUntilItIsRevoked is a clause of TestEveryStoreKeepsTheContract.
func reportsAForeignKeyUntilItIsRevoked(t *testing.T, b backend, website *http.Client) {
	const prefix = "/planted"
	own := harness.ECKey(t)
	first := harness.ECKey(t)
	second := harness.ECKey(t)
	revoked := harness.TempFile(t, "revoked", nil)
	flags := []string{publishKeyFlag(t, own), publishStoreFlag(t), "--revoked-keys-file=" + revoked}
	with := func(more ...string) harness.Command { return b.publish(prefix, append(more, flags...)...) }

	t.Log("what the copy holds at the first look is no foreign key")
	b.plant(t, prefix, harness.ECKey(t))
	publishRun(t, with(), 0)

	t.Log("a key is planted between two runs")
	b.plant(t, prefix, own, publishAlias(first, "first"))
	b.wantNoWrites(t, func() { publishRun(t, with("--check"), 1, "foreign key "+first.ID) })
	publishRun(t, with(), 1, ": updated\n", "removed key first", "revoke "+first.ID)
	harness.WaitForKeys(t, website, jwksBelow(prefix), own)
	var report struct {
		Copies []struct {
			State       string
			ForeignKeys []struct{ Kid, Fingerprint string }
		}
	}
	printed := publishRun(t, with("--output=json"), 1).Stdout
	publishMust(t, json.Unmarshal([]byte(printed), &report))
	if got := report.Copies[0]; got.State != "current" || len(got.ForeignKeys) != 1 || got.ForeignKeys[0].Kid != "first" {
		t.Errorf("the next run reports %s", printed)
	}

	t.Log("another is planted under the issuer's own ID, while a watcher runs")
	watcher := with("--watch", publishQuickly).Listen(t)
	watcher.WaitReady(t)
	publishRun(t, checkKeysOf(watcher), 1, first.ID)
	if count := watcher.Metric(t, foreignKeysMetric); count != 0 {
		t.Errorf("%v foreign keys are counted before this process has found any", count)
	}
	// The stranger may lose a race with a heartbeat.
	stranger := b.publish(prefix, publishJWKSFlag(t, publishAlias(second, own.ID)))
	watcher.Await(t, "the stranger's write", func() error {
		if result := stranger.Run(t); result.Code != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
	watcher.WaitForLog(t, second.ID)
	expectParts(t, watcher.Log(), `"level":"WARN"`, `"event":"foreign_key","kid":"`+own.ID+`","fingerprint":"`+second.ID+`"`)
	harness.WaitForKeys(t, website, jwksBelow(prefix), own)
	watcher.WaitReady(t)
	publishRun(t, checkKeysOf(watcher), 1, "revoke "+second.ID+" (the fingerprint, not the ID")
	// A repair that races with the stranger's write may fail, and then the next pass finds the key too.
	if watcher.Metric(t, foreignKeysMetric) == 0 {
		t.Error("the key that this process has found is not counted")
	}

	t.Log("both are revoked")
	harness.ReplaceFile(t, revoked, []byte("first\n"+second.ID+"\n"))
	awaitPublishAdmin(t, watcher, "/status", "foreign key", false)
	publishRun(t, checkKeysOf(watcher, "--revoked=first"), 0)
	publishRun(t, checkKeysOf(watcher, "--revoked="+second.ID), 0)
	if strings.Contains(watcher.Log(), "matches no known key") {
		t.Errorf("a foreign key's entry is doubted:\n%s", watcher.Log())
	}
	harness.WaitForKeys(t, website, jwksBelow(prefix), own)
}

func TestAKeyThatIsPlantedInAStrayIsReportedUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		isRemoved bool
		flags     []string
	}{
		"a former destination": {},
		"a removed issuer":     {isRemoved: true},
		"an issuer that ends":  {isRemoved: true, flags: []string{endNow}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := harness.ECKey(t)
			planted := harness.ECKey(t)
			keyFile := harness.KeyFile(t, own)
			f := newEditedFleet(t)
			f.write(publishEntry("/blue", keyFile, "publishTo: first"))
			publishRun(t, f.publish(), 0)
			if c.isRemoved {
				f.write()
			} else {
				f.write(publishEntry("/blue", keyFile, "publishTo: second"))
			}
			publishRun(t, f.publish(), 0)

			publishWrite(t, f.path("first"), copiedJWKS, publishJWKS(t, own, planted))
			for range 2 {
				got := publishRun(t, f.publish(c.flags...), 1, "foreign key "+planted.ID)
				left := publishRead(t, f.path("first"), copiedJWKS)
				if strings.Contains(got.Stdout, "foreign key "+own.ID) || strings.Contains(left, planted.ID) {
					t.Fatalf("the issuer's key is taken for foreign, or the planted one stays: %s", got.Stdout)
				}
			}
			revoked := harness.TempFile(t, "revoked", nil)
			watcher := f.watch(append(c.flags, "--revoked-keys-file="+revoked)...)
			awaitPublishAdmin(t, watcher, "/status", "foreign key", true)
			harness.ReplaceFile(t, revoked, []byte(planted.ID+"\n"))
			awaitPublishAdmin(t, watcher, "/status", "foreign key", false)
			publishRun(t, checkKeysOf(watcher), 0)
			if strings.Contains(watcher.Log(), "matches no known key") {
				t.Errorf("the foreign key's entry is doubted:\n%s", watcher.Log())
			}
		})
	}
}
