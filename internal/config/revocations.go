package config

import (
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
)

// AddRevocations returns the running issuers with every revocation that can be read from their entries, valid or not.
// unfinishedLine, unless it is 0, may be half written. An ID there may be the start of another key's, and is left out.
func AddRevocations(entries []Entry, running []*Issuer, unfinishedLine int) []*Issuer {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return len(e.RevokedKeyIDs) > 0 }) {
		return running
	}
	before, unmatched := match(entries, running)
	// An entry that is no edit of a running issuer finds its issuers by URL and sources, or else by sources alone.
	byURL := map[issuerurl.Address][]*Issuer{}
	for _, issuer := range running {
		byURL[issuer.URLs[0]] = append(byURL[issuer.URLs[0]], issuer)
	}
	bySources := map[string][]*Issuer{}
	for _, issuer := range unmatched {
		sources := describeSources(issuer)
		bySources[sources] = append(bySources[sources], issuer)
	}
	added := map[*Issuer][]revocation.Entry{}
	var unassigned []revocation.Entry
	for i, e := range entries {
		ids := slices.DeleteFunc(slices.Clone(e.RevokedKeyIDs), func(id revocation.Entry) bool { return id.Line == unfinishedLine })
		var targets []*Issuer
		switch {
		case len(ids) == 0:
		case before[i] != nil:
			targets = before[i : i+1]
		case len(e.URLs) > 0:
			// An entry that was pasted, where it should have been edited.
			targets = slices.DeleteFunc(slices.Clone(byURL[e.URLs[0]]), func(issuer *Issuer) bool {
				return describeSources(issuer) != describeSources(e.Issuer)
			})
		case len(e.Sources) > 0 && bySources[describeSources(e.Issuer)] != nil:
			targets = bySources[describeSources(e.Issuer)]
		default:
			// It may stand for any unmatched issuer. A fingerprint means one key in all of them, but key-1 doesn't.
			for _, id := range ids {
				id.ByFingerprint = true
				unassigned = append(unassigned, id)
			}
		}
		for _, issuer := range targets {
			added[issuer] = append(added[issuer], ids...)
		}
	}
	// Entries that merge one block all have the same.
	unassigned = revocation.Union(nil, unassigned)
	for _, issuer := range unmatched {
		added[issuer] = append(added[issuer], unassigned...)
	}
	revoking := make([]*Issuer, len(running))
	for i, issuer := range running {
		revoking[i] = issuer.Revoking(added[issuer])
	}
	return revoking
}

// describeSources is the same for two issuers of the file if they list the same sources in the same order.
func describeSources(issuer *Issuer) string {
	keys := make([]sourceKey, len(issuer.Sources))
	for n, source := range issuer.Sources {
		keys[n] = source.key()
	}
	return fmt.Sprintf("%q", keys)
}
