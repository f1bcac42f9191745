package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// inRunsAndWatching runs a test with a publish after each edit, and again with one publish --watch. Neither has a delay.
// apply returns once the new entries have been taken in. With --watch, the copies may follow later.
func inRunsAndWatching(t *testing.T, test func(t *testing.T, f *editedFleet, apply func(entries ...string))) {
	t.Run("in single runs", func(t *testing.T) {
		t.Parallel()
		f := newEditedFleet(t)
		test(t, f, func(entries ...string) {
			t.Helper()
			f.write(entries...)
			publishRun(t, f.publish(endNow), 0)
		})
	})
	t.Run("watching", func(t *testing.T) {
		t.Parallel()
		f := newEditedFleet(t)
		var watcher *harness.Server
		test(t, f, func(entries ...string) {
			t.Helper()
			if watcher == nil {
				f.write(entries...)
				watcher = f.watch(endNow)
				return
			}
			reloads := func() int { return strings.Count(watcher.Log(), "configuration reloaded") }
			before := reloads()
			f.write(entries...)
			awaitText(t, "true", func() string { return fmt.Sprint(reloads() > before) })
		})
	})
}

func (f *editedFleet) awaitCopy(name string, keys ...*harness.Key) {
	f.t.Helper()
	harness.Eventually(f.t, "the keys in "+name, func() error { return copyLists(f.path(name), copiedJWKS, keys...) })
}

func TestDroppingAnAdditionalURLEmptiesNoCopy(t *testing.T) {
	t.Parallel()
	inRunsAndWatching(t, func(t *testing.T, f *editedFleet, apply func(...string)) {
		key := harness.ECKey(t)
		keyFile := harness.KeyFile(t, key)
		const additional = "additionalURLs: [" + publicIssuer + "/old]"
		witness := publishEntry("/witness", harness.KeyFile(t, harness.ECKey(t)), "publishTo: witness")
		apply(publishEntry("/blue", keyFile, "publishTo: former", additional), witness)
		apply(publishEntry("/blue", keyFile, "publishTo: present", additional), witness)
		f.awaitCopy("present", key)

		// The witness ends when the additional URL does.
		apply(publishEntry("/blue", keyFile, "publishTo: present"))
		f.awaitCopy("witness")
		wantCopy(t, f.path("former"), key)
		wantCopy(t, f.path("present"), key)
	})
}

func TestAfterAChangeOfIssuerTheOldURLsCopyIsCurrentUntilThatURLIsDropped(t *testing.T) {
	t.Parallel()
	inRunsAndWatching(t, func(t *testing.T, f *editedFleet, apply func(...string)) {
		first := harness.ECKey(t)
		second := harness.ECKey(t)
		keyFile := harness.KeyFile(t, first)
		apply(publishEntry("/old", keyFile, "publishTo: old"))
		harness.ReplaceFile(t, keyFile, harness.PublicPEM(first, second))
		apply(publishEntry("/new", keyFile, "publishTo: new", "additionalURLs: ["+publicIssuer+"/old]"))
		f.awaitCopy("old", first, second)

		apply(publishEntry("/new", keyFile, "publishTo: new"))
		f.awaitCopy("old")
		f.awaitCopy("new", first, second)
	})
}

func TestTwoEntriesCanSwapTheirDestinations(t *testing.T) {
	t.Parallel()
	inRunsAndWatching(t, func(t *testing.T, f *editedFleet, apply func(...string)) {
		blue := harness.ECKey(t)
		green := harness.ECKey(t)
		blueFile := harness.KeyFile(t, blue)
		greenFile := harness.KeyFile(t, green)
		apply(publishEntry("/blue", blueFile, "publishTo: left"), publishEntry("/green", greenFile, "publishTo: right"))
		apply(publishEntry("/blue", blueFile, "publishTo: right"), publishEntry("/green", greenFile, "publishTo: left"))
		f.awaitCopy("left", green)
		f.awaitCopy("right", blue)
		awaitText(t, greenIssuer, func() string { return publishRead(t, f.path("left"), copiedConfiguration) })
		awaitText(t, publishedIssuer, func() string { return publishRead(t, f.path("right"), copiedConfiguration) })

		t.Log("each copy ends with the issuer that has it now")
		apply(publishEntry("/green", greenFile, "publishTo: left"))
		f.awaitCopy("right")
		wantCopy(t, f.path("left"), green)
	})
}

func TestTheLastCopyOfAFileStillEnds(t *testing.T) {
	t.Parallel()
	for name, fieldGoesFirst := range map[string]bool{"with its entry": false, "after its publishTo has gone": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inRunsAndWatching(t, func(t *testing.T, f *editedFleet, apply func(...string)) {
				old := harness.ECKey(t)
				next := harness.ECKey(t)
				keyFile := harness.KeyFile(t, old)
				f.lasting = publishEntry("/lasting", harness.KeyFile(t, harness.ECKey(t)))
				apply(publishEntry("/blue", keyFile, "publishTo: blue"))
				if fieldGoesFirst {
					harness.ReplaceFile(t, keyFile, harness.PublicPEM(old, next))
					apply(publishEntry("/blue", keyFile))
					f.awaitCopy("blue", old, next)
				}
				apply()
				f.awaitCopy("blue")
			})
		})
	}
}

func TestAnIssuerThatReturnsAfterItsEndHasItsCopyAgain(t *testing.T) {
	t.Parallel()
	inRunsAndWatching(t, func(t *testing.T, f *editedFleet, apply func(...string)) {
		key := harness.ECKey(t)
		entry := publishEntry("/blue", harness.KeyFile(t, key), "publishTo: blue")
		for range 2 {
			apply(entry)
			f.awaitCopy("blue", key)
			apply()
			f.awaitCopy("blue")
		}
	})
}

func TestAnInvalidEntryDoesNotEnd(t *testing.T) {
	t.Parallel()
	key := harness.ECKey(t)
	entry := publishEntry("/blue", harness.KeyFile(t, key), "publishTo: blue")
	f := newEditedFleet(t)
	f.write(entry)
	publishRun(t, f.publish(endNow), 0)
	for _, typo := range [][2]string{{"sources:", "source:"}, {"url:", "ulr:"}, {"https:", "http:"}} {
		f.write(strings.Replace(entry, typo[0], typo[1], 1))
		publishRun(t, f.publish(endNow), 2)
		wantCopy(t, f.path("blue"), key)
	}
	f.write(entry)
	publishRun(t, f.publish("--check"), 0)
}

func TestKeysForgetHandsACopyOverAndKeepsItsRevocations(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"a directory", "ConfigMaps"} {
		for stage, isRemoved := range map[string]bool{"running": false, "removed": true} {
			t.Run(store+", last seen "+stage, func(t *testing.T) {
				t.Parallel()
				f := newEditedFleet(t)
				if store == "ConfigMaps" {
					api := harness.SharedAPIServer(t)
					namespace := newChartRelease(t, api).namespace
					f.flags = []string{"--state-namespace=" + namespace, "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
				}
				forget := harness.Command{Args: slices.Concat([]string{"keys", "forget", "--issuer=" + publishedIssuer}, f.flags)}
				publishRun(t, forget, 1, "nothing is stored")

				kept := harness.ECKey(t)
				listed := harness.ECKey(t)
				inEntry := harness.ECKey(t)
				keyFile := harness.KeyFile(t, kept, listed, inEntry)
				other := publishEntry("/blue-2", harness.KeyFile(t, harness.ECKey(t)), "publishTo: other")
				f.write(publishEntry("/blue", keyFile, "publishTo: blue", fmt.Sprintf("revokedKeyIDs: [%q]", inEntry.ID)), other)
				publishRun(t, f.publish(publishRevokeFlag(t, listed.ID)), 0)
				f.write(other)
				if isRemoved {
					publishRun(t, f.publish(endLater), 0, "is removed")
				}
				publishRun(t, forget, 0, "deleted: ")
				publishRun(t, forget, 1, "nothing is stored")

				t.Log("the forgotten issuer doesn't end, and one with a similar URL still does")
				f.write()
				publishRun(t, f.publish(endNow), 0)
				publishRun(t, f.publish("--check"), 0)
				wantCopy(t, f.path("blue"), kept)
				wantCopy(t, f.path("other"))

				t.Log("the next publisher has no list of revoked keys")
				added := harness.ECKey(t)
				publishRun(t, publishTo(f.path("blue"), append(f.flags, publishKeyFlag(t, kept, listed, inEntry, added))...), 0)
				publishRun(t, f.publish(endNow), 0)
				wantCopy(t, f.path("blue"), kept, added)
			})
		}
	}
}

func TestKeysForgetGuessesNeitherAnIssuerNorAStore(t *testing.T) {
	t.Parallel()
	expectPrinted(t, harness.Run(t, "keys", "forget"), 2, "--issuer: is required", "--state-dir")
	expectPrinted(t, harness.Run(t, "keys", "forget", "--issuer="+publishedIssuer, publishStoreFlag(t)+"-typo"), 2, "no such file")
}
