package jwks_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// authoritative is a source whose empty answer ends every retention, and is its own ledger.Owner.
type authoritative struct{ *stub }

func (a authoritative) Owner() ledger.Owner                    { return a }
func (authoritative) SetKeeper(ledger.Keeper)                  {}
func (authoritative) ApplyRevocations(*ledger.Ledger) []string { return nil }
func (authoritative) CanWithdrawAll() bool                     { return true }
func (authoritative) RefreshInterval() time.Duration           { return time.Minute }

func TestAListingEmptiedByAReplicaWithoutTheSourceWithdrawsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared store
		with := newKeyring(time.Hour, newStub("one", keyA))
		without := newKeyring(time.Hour, newStub("two", keyB))
		refresh(t, with, without)
		shared.sync(with)
		shared.sync(without)

		source := newStub("one").fail()
		restarted := newKeyring(time.Hour, authoritative{source})
		refresh(t, restarted)
		shared.sync(restarted)
		refresh(t, restarted)
		wantKeys(t, restarted, keyA, keyB)

		// The source's own empty answer does withdraw them.
		source.list()
		refresh(t, restarted)
		wantKeys(t, restarted)
	})
}
