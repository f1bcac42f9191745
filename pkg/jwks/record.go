package jwks

import (
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
)

// Sync makes the keyring's memory last, and shares it between replicas. It takes in stored, a record
// from an earlier call in any process, or nil if there is none yet. It returns the record to store
// in its place, or nil if stored is up to date. A corrupt or newer-version record is an error and
// changes nothing.
//
// Records hold public keys only, but whoever can write one can add a trusted key.
func (k *Keyring) Sync(stored []byte) (updated []byte, err error) {
	var theirs ledger.Ledger
	if stored != nil {
		if err := theirs.UnmarshalJSON(stored); err != nil {
			return nil, err
		}
	}
	keeper{k}.Merge(theirs)
	ours := keeper{k}.Ledger()
	if !ours.AddsTo(theirs) {
		return nil, nil
	}
	return ours.MarshalJSON()
}

// keeper is the ledger.Keeper of a Keyring.
type keeper struct{ keyring *Keyring }

func (p keeper) Ledger() ledger.Ledger {
	p.keyring.mu.Lock()
	defer p.keyring.mu.Unlock()
	return p.keyring.ledger.Clone()
}

func (p keeper) Merge(other ledger.Ledger) {
	k := p.keyring
	k.apply(func(now time.Time) { k.ledger.Merge(other, now, k.sourcesRead()...) }, true)
}

func (p keeper) Decide() { p.keyring.update(func(time.Time) {}) }
