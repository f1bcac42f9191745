package ledger

import "time"

// These interfaces give this module's fleet the ledger of a jwks.Keyring, whose public API has it only as bytes.

// Owned is a jwks.Source that belongs to an Owner. A keyring whose first source is one belongs to that owner too.
type Owned interface {
	Owner() Owner
}

// Owner stores a keyring's ledger, and has a say in what it publishes.
type Owner interface {
	// SetKeeper is called once, as the keyring is made.
	SetKeeper(Keeper)
	// ApplyRevocations returns the fingerprints that the keyring must not publish. The keyring calls it before each
	// decision, with its lock held, so no key is published before its owner has seen it.
	ApplyRevocations(*Ledger) []string
	// CanWithdrawAll reports whether sources that list no key mean it, and so end every retention too.
	CanWithdrawAll() bool
	// RefreshInterval replaces the keyring's own. It is asked for before each wait, with the keyring's lock held.
	RefreshInterval() time.Duration
}

// Keeper is the keyring that keeps a ledger current.
type Keeper interface {
	// Ledger returns a copy.
	Ledger() Ledger
	// Merge takes in another ledger, and decides anew what is published.
	Merge(Ledger)
	// Decide is for a change in what the Owner revokes.
	Decide()
}
