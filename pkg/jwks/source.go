package jwks

import "context"

// Source supplies keys to a [Keyring].
type Source interface {
	// Name identifies the source by kind and address, as in "file:/etc/keys/sa.pub". It appears in
	// logs and stored state, so it must hold no secret and stay the same across restarts.
	Name() string

	// Read returns every key that the source lists now. After an error the source's last good keys
	// stay published, whereas a Reading without keys withdraws them.
	//
	// previous is what the source is last known to have listed, for a source that wants to look twice
	// before it drops a key. A Keyring makes one call at a time, and sets no deadline.
	Read(ctx context.Context, previous Set) (Reading, error)
}

// Notifier is implemented by a [Source] that knows when to be read ahead of its turn.
type Notifier interface {
	// Notify arranges for changed to be called, until stop is. changed doesn't block.
	Notify(changed func()) (stop func())
}

// Reading is what a source or a document holds.
type Reading struct {
	Keys Set
	// Issuer is the issuer that the source speaks for, if it knows.
	Issuer string
	// Disputed are the IDs of keys that some of the source's replicas don't list.
	Disputed []string
	// Leaked are the fingerprints of keys that the source serves with their private halves. For as long
	// as it does, a [Keyring] neither publishes nor retains them, whichever source lists them.
	Leaked []string
	// Warnings are for the operator.
	Warnings []string
}
