//go:build linux

package chaos

import (
	"fmt"
	"os"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// revokeAndRevertList revokes a key that stays in its file, empties the list, and calls then without waiting.
func (w *world) revokeAndRevertList(then func()) {
	key := w.compromise()
	w.revokeInList(key)
	w.revertList()
	then()
	w.awaitUnlisted(key)
}

func (w *world) revertList() {
	w.unlisted = append(w.unlisted, w.revoked...)
	w.revoked = nil
	harness.ReplaceFile(w.t, w.revokedFile, w.revocations())
}

// revokeAndRevertEntry is revokeAndRevertList for revokedKeyIDs.
func (w *world) revokeAndRevertEntry(then func()) {
	key := w.compromise()
	w.revokeInEntry(key)
	w.unlisted = append(w.unlisted, w.rotating.revoked...)
	w.rotating.revoked = nil
	w.writeConfiguration()
	then()
	w.awaitUnlisted(key)
}

// killOnceStored is for a victim whose revocations are on no list.
func (w *world) killOnceStored() {
	w.awaitStoredIfPossible()
	w.kill()
}

func (w *world) terminateOnceStored() {
	w.awaitStoredIfPossible()
	w.terminate()
}

// restoreConfiguration undoes an edit that has revoked a key and changed the issuer's URLs.
func (w *world) restoreConfiguration() {
	key := w.compromise()
	oldFile, err := os.ReadFile(w.configFile)
	w.check(err)
	oldRevision := w.revision
	oldTenant := *w.rotating

	w.toggleAlias()
	w.edit(func() { w.revokeInEntry(key) })

	*w.rotating = oldTenant
	w.unlisted = append(w.unlisted, key.ID)
	w.edit(func() {
		w.revision = oldRevision
		harness.ReplaceFile(w.t, w.configFile, oldFile)
		w.killNowAndThen()
	})
	w.awaitUnlisted(key)
}

// restoreKeyFile brings back a revoked key that has left both its file and the list, after meanwhile.
func (w *world) restoreKeyFile(meanwhile func()) {
	key := w.compromise()
	oldKeys := w.compromised
	w.revokeInList(key)
	w.awaitStoredIfPossible()

	w.compromised = nil
	harness.ReplaceFile(w.t, w.keyFile.path, w.keys())
	w.awaitInKeyFile(key, false)
	w.revertList()
	w.awaitUnlisted(key)
	meanwhile()

	w.compromised = oldKeys
	harness.ReplaceFile(w.t, w.keyFile.path, w.keys())
	w.awaitInKeyFile(key, true)
	w.awaitKeys()
}

// awaitUnlisted waits until both replicas have read the lists as they are now, and still hold the key as revoked.
func (w *world) awaitUnlisted(key *harness.Key) {
	listed := slices.Contains(w.revoked, key.ID) // The victim may have been owed it again.
	w.awaitIssuer("the revert to be read", func(described status.Issuer) error {
		if !slices.ContainsFunc(described.Revocations, func(r status.Revocation) bool { return r.ID == key.ID && r.Listed == listed }) {
			return fmt.Errorf("%s isn't among the revocations with listed=%t", key.ID, listed)
		}
		return nil
	})
	w.awaitKeys()
	w.awaitStoredIfPossible()
}

// awaitInKeyFile waits until both replicas have read a version of the key file with a revoked key, or one without it.
func (w *world) awaitInKeyFile(key *harness.Key, want bool) {
	isInFile := func(k status.Key) bool {
		return k.ID == key.ID && slices.Contains(k.Sources, jwks.File(w.keyFile.path).Name())
	}
	w.awaitIssuer("the key file to be read", func(described status.Issuer) error {
		if slices.ContainsFunc(described.Keys, isInFile) != want {
			return fmt.Errorf("the keys are %+v", described.Keys)
		}
		return nil
	})
}

// awaitIssuer waits for a condition on what each replica says of the rotating tenant.
func (w *world) awaitIssuer(what string, condition func(status.Issuer) error) {
	for _, r := range w.replicas() {
		w.await(what+" by the "+r.name, func() error {
			for _, described := range w.status(r).Issuers {
				if described.URL == issuer {
					return condition(described)
				}
			}
			return fmt.Errorf("/status lacks %s", issuer)
		})
	}
}

// relistUnstored puts back on the list each reverted revocation that the victim won't find in its state. A revocation
// outlasts a restart only once it is stored.
func (w *world) relistUnstored() {
	var stored []string
	if !w.stateUnreadable {
		found, err := w.readState(w.victim)
		w.check(err)
		for _, ids := range found.revoked {
			stored = append(stored, ids...)
		}
	}
	var unlisted []string
	for _, id := range w.unlisted {
		if slices.Contains(stored, id) {
			unlisted = append(unlisted, id)
		} else {
			w.revoked = append(w.revoked, id)
		}
	}
	w.unlisted = unlisted
	harness.ReplaceFile(w.t, w.revokedFile, w.revocations())
}
