package jwks

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// candidate is a remembered key on its way to a decision.
type candidate struct {
	*ledger.KeyEntry
	// listed is set if a source lists the key, or stands in for one that did. sources are those that really listed it.
	listed  bool
	sources []string
	// read is when this keyring last read the key from one of them that is answering, or that has
	// failed while the key stayed published. It is zero if only a record speaks for the key.
	read time.Time
	// leaked is set if a source serves the key's private half.
	leaked bool
}

// unpublished is the state of a key that is only remembered.
const unpublished KeyState = ""

func (c *candidate) key() Key { return Key{c.Key} }

// state says whether the key is to be published, and why.
func (c *candidate) state(revoked bool, retention time.Duration, now time.Time) KeyState {
	switch {
	case revoked:
		return Revoked
	case c.leaked:
		return unpublished
	case !c.read.IsZero() || c.listed && !c.IsWithdrawn():
		return Active
	case c.IsRetained(retention, now):
		return Retained
	}
	return unpublished
}

// verdict is what is kept of a candidate until the next decision. The ledger doesn't change meanwhile.
type verdict struct {
	entry   *ledger.KeyEntry
	state   KeyState
	listed  bool
	sources []string
}

func (c *candidate) verdict(state KeyState) verdict {
	return verdict{entry: c.KeyEntry, state: state, listed: c.listed, sources: c.sources}
}

func (v verdict) status(retention time.Duration) KeyStatus {
	e := v.entry
	status := KeyStatus{Key: Key{e.Key}, State: v.state, Sources: slices.Clone(v.sources), PublishedSince: e.PublishedSince}
	if v.state != Revoked && e.IsWithdrawn() {
		status.PublishedSince = e.WithdrawnAt // Another replica doesn't publish it.
	}
	if !v.listed {
		status.DroppedAt = e.DroppedAt
	}
	if v.state == Retained {
		status.RetainedUntil = e.DroppedAt.Add(retention)
	}
	return status
}

func (k *Keyring) candidates() map[publickey.Ref]*candidate {
	candidates := make(map[publickey.Ref]*candidate, k.ledger.Len())
	for ref, e := range k.ledger.Keys() {
		candidates[ref] = &candidate{KeyEntry: e, leaked: k.isLeaked(ref)}
	}
	for _, s := range k.sources {
		replaced := k.standsInFor(s)
		for _, key := range k.listed(s).keys {
			c := candidates[key.key.Ref]
			c.listed = true
			if len(replaced) == 0 {
				c.sources = append(c.sources, s.name)
			}
			for _, name := range replaced {
				if slices.Contains(c.ListedBy, name) && !slices.Contains(c.sources, name) {
					c.sources = append(c.sources, name)
				}
			}
			stillPublished := s.last.Keys.contains(key) && k.outcome.keys.contains(key)
			if s.live() || stillPublished {
				c.read = latest(c.read, s.lastSuccess)
			}
		}
	}
	return candidates
}

func (k *Keyring) isLeaked(key publickey.Ref) bool {
	return slices.ContainsFunc(k.sources, func(s *source) bool { return slices.Contains(k.leaked(s), key.Fingerprint) })
}

// standsInFor returns the sources whose last good keys s has, because it has replaced them and is yet to answer.
func (k *Keyring) standsInFor(s *source) []string {
	if s.live() {
		return nil
	}
	listing, _ := k.ledger.Listing(s.name)
	return listing.StandsInFor
}

func (k *Keyring) revokedFingerprints() map[string]bool {
	revoked := map[string]bool{}
	for ref := range k.ledger.Keys() {
		_, byID := slices.BinarySearch(k.revoked, ref.ID)
		_, byFingerprint := slices.BinarySearch(k.revoked, ref.Fingerprint)
		if byID || byFingerprint {
			revoked[ref.Fingerprint] = true
		}
	}
	if k.owner != nil {
		for _, fingerprint := range k.owner.ApplyRevocations(&k.ledger) {
			revoked[fingerprint] = true
		}
	}
	return revoked
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
