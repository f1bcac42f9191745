package fleet

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/keyowner"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Issuers with a tokenIssuer may share an iss. This file finds the one that a key ID belongs to.

// batchWindow is how long after a template's start its objects count as found together. A tenant whose namespace can't be listed
// could otherwise copy a neighbour's key at leisure.
const batchWindow = 30 * time.Second

// batchOf returns the time of the start or the edit that has led to an issuer. It is called with Fleet.mu held.
func (f *Fleet) batchOf(c *config.Issuer) time.Time {
	pending := f.input.Load().Pending
	wasAwaited := c.Object != nil && pending != nil && pending(config.DiscoveryRoute(c.URLs[0]))
	if wasAwaited && f.appliedAt.Sub(f.pendingSince) < batchWindow {
		return f.pendingSince
	}
	return f.appliedAt
}

// ownerOf decides whose tokens have an iss and a key ID.
func (f *Fleet) ownerOf(current *snapshot, iss issuerurl.Iss, keyID string) keyowner.Verdict {
	return keyowner.Decide(f.seniority.index.Candidates(keyID), func(c keyowner.Candidate) keyowner.Standing {
		issuer := current.sharerAt(c.URL)
		if issuer != nil && issuer.config.Load().Accepts(iss) {
			return keyowner.Standing{Key: issuer.keyState(c.Ref()), IsEntry: issuer.owner.Object == nil}
		}
		standing := f.standingOutside(current, iss, c)
		if standing.Key != keyowner.Gone && !f.seniority.hasAccepted(c.URL, iss) {
			// It has only ever signed with another name.
			standing.Key = keyowner.Gone
		}
		return standing
	})
}

// standingOutside is for a URL that is not in the group of an iss now.
func (f *Fleet) standingOutside(current *snapshot, iss issuerurl.Iss, c keyowner.Candidate) keyowner.Standing {
	// Its issuer may have given up the iss, and tokens with that may still be about.
	for _, issuer := range []*Issuer{current.issuerAt(c.URL), current.successors.Get(c.URL)} {
		if issuer != nil && !issuer.config.Load().Accepts(iss) && issuer.hasHad(c.Ref()) {
			return keyowner.Standing{Key: keyowner.Withdrawn, IsEntry: issuer.owner.Object == nil}
		}
	}
	dormant := current.dormant.Get(c.URL)
	if dormant != notDormant && f.mayReturn(current, c.URL) {
		return keyowner.Standing{Key: keyowner.Unknown, IsEntry: dormant == dormantEntry}
	}
	return keyowner.Standing{Key: keyowner.Gone}
}

// mayReturn reports whether a URL is neither another issuer's nor known to have been removed.
func (f *Fleet) mayReturn(current *snapshot, url issuerurl.Address) bool {
	_, isRemoved := f.Removed(url)
	return !isRemoved && current.issuerAt(url) == nil
}

func (i *Issuer) keyState(ref publickey.Ref) keyowner.KeyState {
	keys, ready := i.keyring.Keys()
	key, _ := keys.Lookup(ref.ID)
	switch {
	case !ready:
		return keyowner.Unknown
	case key.Fingerprint() == ref.Fingerprint:
		return keyowner.Published
	case i.hasRevoked(ref):
		return keyowner.Revoked
	case i.hasHad(ref):
		return keyowner.Withdrawn
	}
	return keyowner.Gone
}

func (i *Issuer) hasRevoked(ref publickey.Ref) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Contains(i.revoked, ref.Fingerprint)
}

// hasHad is false for a key of an earlier issuer with the same URL.
func (i *Issuer) hasHad(ref publickey.Ref) bool { return slices.Contains(i.knownOrRevokedKeys(), ref) }
