package ledger

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Listed returns the fingerprints of the keys that the sources last listed.
func (l *Ledger) Listed(sources []string) (fingerprints []string) {
	for _, source := range sources {
		listing, _ := l.Listing(source)
		for _, key := range listing.Keys {
			fingerprints = append(fingerprints, key.Fingerprint)
		}
	}
	return fingerprints
}

// Published returns the fingerprints of the keys that are active or retained.
func (l *Ledger) Published() (fingerprints []string) {
	for ref, e := range l.Keys() {
		if e.IsPublished() {
			fingerprints = append(fingerprints, ref.Fingerprint)
		}
	}
	return fingerprints
}

// Without returns the ledger less the keys that came, or may have come, from the lost sources. A key stays if one
// of the own sources lists it.
func (l *Ledger) Without(lost, own []string) Ledger {
	if len(lost) == 0 {
		return *l
	}
	isLost := func(source string) bool { return slices.Contains(lost, source) }
	gone := map[string]bool{}
	for ref, e := range l.Keys() {
		unknownOrigin := e.IsPublished() && len(e.ListedBy) == 0
		if unknownOrigin || slices.ContainsFunc(e.ListedBy, isLost) {
			gone[ref.Fingerprint] = true
		}
	}
	for _, source := range own {
		listing, _ := l.Listing(source)
		for _, key := range listing.Keys {
			if slices.Contains(l.entry(key.Ref).ListedBy, source) {
				delete(gone, key.Fingerprint)
			}
		}
	}
	var kept Ledger
	for ref, e := range l.Keys() {
		if !gone[ref.Fingerprint] {
			copied := *e
			copied.ListedBy = slices.DeleteFunc(slices.Clone(e.ListedBy), isLost)
			kept.keys = append(kept.keys, &copied)
		}
	}
	for source, listing := range l.Listings() {
		hadKeys := len(listing.Keys) > 0
		listing.Keys = slices.DeleteFunc(slices.Clone(listing.Keys), func(key publickey.Key) bool { return gone[key.Fingerprint] })
		// A listing that this has emptied must not pass for an answer with no keys.
		emptied := hadKeys && len(listing.Keys) == 0
		if !isLost(source) && !emptied {
			kept.setListing(source, listing)
		}
	}
	return kept
}

// HandOver returns a ledger in which the added sources stand in for the removed ones, with their last good keys.
// So a key file that moves, or a path that is mistyped, leaves no gap until the new source answers.
func (l *Ledger) HandOver(removed, added []string, now time.Time) Ledger {
	var standIn Listing
	for _, source := range removed {
		listing, _ := l.Listing(source)
		origins := listing.StandsInFor
		if len(origins) == 0 {
			origins = []string{source}
		}
		standIn.Keys = append(standIn.Keys, listing.Keys...)
		standIn.StandsInFor = union(standIn.StandsInFor, origins)
	}
	if len(standIn.Keys) == 0 || len(added) == 0 {
		return *l
	}
	// Of two keys with one ID, a listing can hold only the one that is published.
	isSpent := func(key publickey.Key) bool {
		rival := slices.ContainsFunc(standIn.Keys, func(other publickey.Key) bool { return other.ID == key.ID && other != key })
		return rival && !l.entry(key.Ref).IsPublished()
	}
	standIn.Keys = slices.DeleteFunc(slices.Clone(standIn.Keys), isSpent)
	slices.SortFunc(standIn.Keys, compareKeys)
	standIn.Keys = slices.CompactFunc(standIn.Keys, func(a, b publickey.Key) bool { return a.ID == b.ID })
	standIn.Keys = standIn.Keys[:min(len(standIn.Keys), publickey.MaxPerSet)]

	next := l.Clone()
	for _, source := range added {
		listing := standIn
		// An edit that is reverted gives a source its own last good keys back.
		if slices.Equal(listing.StandsInFor, []string{source}) {
			listing.StandsInFor = nil
		}
		next.replaceListing(source, listing, now)
	}
	return next
}

// NoteOrigins is for a ledger from before keys had a ListedBy. known has, by fingerprint, the origins that were recorded
// elsewhere. Any other key came from the sources that list it. A source that lists keys from elsewhere stands in for those.
func (l *Ledger) NoteOrigins(known map[string][]string) {
	for ref, e := range l.Keys() {
		e.ListedBy = known[ref.Fingerprint]
	}
	for source, listing := range l.Listings() {
		for _, key := range listing.Keys {
			origins := known[key.Fingerprint]
			if len(origins) == 0 {
				e := l.entry(key.Ref)
				e.ListedBy = union(e.ListedBy, []string{source})
			} else if !slices.Contains(origins, source) {
				listing.StandsInFor = union(listing.StandsInFor, origins)
			}
		}
		l.setListing(source, listing)
	}
}
