package jwks

import "time"

// withdrawsAll reports whether every source has said that no key is to be published, not even a retained one.
func (k *Keyring) withdrawsAll() bool {
	if k.owner == nil || !k.owner.CanWithdrawAll() {
		return false
	}
	for _, s := range k.sources {
		listing, known := k.ledger.Listing(s.name)
		// A replica that lacks the source may have emptied its listing.
		answered := s.live() || known && !listing.Unconfigured
		if !answered || k.listed(s).Len() > 0 {
			return false
		}
	}
	return true
}

// obeyWithdrawal records the withdrawal in each key's entry, so that it lasts and reaches other replicas. It also covers
// the keys of a record that arrives only after the sources have listed new ones.
func (k *Keyring) obeyWithdrawal(now time.Time) {
	inForce := k.withdrawsAll()
	if inForce {
		k.withdrewAllAt = now
	}
	for _, e := range k.ledger.Keys() {
		if e.IsPublished() && (inForce || e.PublishedSince.Before(k.withdrewAllAt)) {
			e.Withdraw(k.withdrewAllAt)
		}
	}
}
