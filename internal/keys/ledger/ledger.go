// Package ledger is what a keyring remembers: each source's last listing, and an entry for each key. It does no I/O,
// takes no lock and reads no clock.
//
// A keyring calls [Ledger.Observe] after each read. [Ledger.Merge] takes in a stored ledger, and [Ledger.AddsTo] says
// whether there is anything to store in return.
package ledger

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

const (
	// Withdrawn keys are remembered so that an outdated record can't bring them back.
	maxWithdrawn = 64
	// For the same reason, so is a source that no replica uses any more.
	forgetSourceAfter = 30 * 24 * time.Hour
)

// Ledger can be merged with others in any order and as often as need be: the newest listing of each source wins, and
// a key's times only move one way. The zero value is empty. A copy shares its content, so Clone one before changing it.
type Ledger struct {
	// Both are sorted slices, and not maps. Most ledgers have one source and two or three keys, and a map takes room for
	// eight of each. That would add 1.3 kB to each copy, in fleets that keep about 6 kB for an issuer.
	listings []sourceListing
	keys     []*KeyEntry
}

type sourceListing struct {
	source string
	Listing
}

// Listing is what one source held at one time. Its slices are never changed in place.
type Listing struct {
	// Keys are sorted by ID.
	Keys []publickey.Key
	// Leaked are the fingerprints of the keys whose private halves it served.
	Leaked []string
	// Issuer is the one that a mirrored cluster named.
	Issuer     string
	ObservedAt time.Time
	// Unconfigured marks a listing that was cut down by a keyring that doesn't have the source.
	Unconfigured bool
	// StandsInFor is set if the source is yet to answer. Keys are then those of these sources, which it has replaced.
	StandsInFor []string
}

func (l Listing) compareContent(other Listing) int {
	return cmp.Or(
		slices.CompareFunc(l.Keys, other.Keys, compareKeys),
		slices.Compare(l.Leaked, other.Leaked),
		cmp.Compare(l.Issuer, other.Issuer),
		slices.Compare(l.StandsInFor, other.StandsInFor),
	)
}

func compareKeys(a, b publickey.Key) int { return a.Compare(b.Ref) }

func (l Listing) has(key publickey.Key) bool {
	_, found := slices.BinarySearchFunc(l.Keys, key, compareKeys)
	return found
}

func (l *Ledger) findListing(source string) (position int, found bool) {
	return slices.BinarySearchFunc(l.listings, source, func(s sourceListing, source string) int { return cmp.Compare(s.source, source) })
}

func (l *Ledger) findEntry(ref publickey.Ref) (position int, found bool) {
	return slices.BinarySearchFunc(l.keys, ref, func(e *KeyEntry, ref publickey.Ref) int { return e.ref.Compare(ref) })
}

// Listing returns the newest listing of a source, if there is one.
func (l *Ledger) Listing(source string) (Listing, bool) {
	if i, found := l.findListing(source); found {
		return l.listings[i].Listing, true
	}
	return Listing{}, false
}

func (l *Ledger) setListing(source string, listing Listing) {
	if i, found := l.findListing(source); found {
		l.listings[i].Listing = listing
	} else {
		l.listings = slices.Insert(l.listings, i, sourceListing{source, listing})
	}
}

// entry returns nil for a key that isn't remembered.
func (l *Ledger) entry(ref publickey.Ref) *KeyEntry {
	if i, found := l.findEntry(ref); found {
		return l.keys[i]
	}
	return nil
}

// ensureEntry adds an empty entry for a key that has none.
func (l *Ledger) ensureEntry(ref publickey.Ref) *KeyEntry {
	i, found := l.findEntry(ref)
	if !found {
		l.keys = slices.Insert(l.keys, i, &KeyEntry{ref: ref})
	}
	return l.keys[i]
}

// Listings yields each source's name and listing, in the order of the names.
func (l *Ledger) Listings() iter.Seq2[string, Listing] {
	return func(yield func(string, Listing) bool) {
		for _, s := range l.listings {
			if !yield(s.source, s.Listing) {
				return
			}
		}
	}
}

// Keys yields each key that is remembered, withdrawn ones too, in the order of their IDs.
func (l *Ledger) Keys() iter.Seq2[publickey.Ref, *KeyEntry] {
	return func(yield func(publickey.Ref, *KeyEntry) bool) {
		for _, e := range l.keys {
			if !yield(e.ref, e) {
				return
			}
		}
	}
}

// Refs returns the names of those keys.
func (l *Ledger) Refs() []publickey.Ref {
	refs := make([]publickey.Ref, len(l.keys))
	for i, e := range l.keys {
		refs[i] = e.ref
	}
	return refs
}

// Len returns the number of keys that are remembered.
func (l *Ledger) Len() int { return len(l.keys) }

// Lists reports whether the newest listing of any source has the key.
func (l *Ledger) Lists(key publickey.Key) bool {
	return slices.ContainsFunc(l.listings, func(s sourceListing) bool { return s.has(key) })
}

// Clone returns a ledger that can be changed without changing l.
func (l *Ledger) Clone() Ledger {
	clone := Ledger{listings: slices.Clone(l.listings), keys: slices.Clone(l.keys)}
	for i, e := range clone.keys {
		clone.keys[i] = new(*e)
	}
	return clone
}

// Observe records a source's answer. It wins even over one from a clock that runs ahead.
func (l *Ledger) Observe(source string, answer Listing, now time.Time) {
	l.replaceListing(source, answer, now)
	for _, key := range answer.Keys {
		e := l.ensureEntry(key.Ref)
		e.Key = key
		e.ListedBy = union(e.ListedBy, []string{source})
	}
}

func (l *Ledger) replaceListing(source string, newer Listing, now time.Time) {
	older, _ := l.Listing(source)
	newer.ObservedAt = after(older.ObservedAt, now)
	l.setListing(source, newer)
	for _, key := range older.Keys {
		if !newer.has(key) {
			e := l.ensureEntry(key.Ref)
			e.DroppedAt = latest(e.DroppedAt, now)
		}
	}
}

// DropUnconfigured starts the retention of the keys that only an unconfigured source lists. It leaves that source's
// other keys alone, because another replica may have it.
func (l *Ledger) DropUnconfigured(isConfigured func(source string) bool, isListed func(publickey.Ref) bool, now time.Time) {
	for _, s := range slices.Clone(l.listings) {
		if isConfigured(s.source) {
			continue
		}
		shared := slices.DeleteFunc(slices.Clone(s.Keys), func(key publickey.Key) bool { return !isListed(key.Ref) })
		if len(shared) < len(s.Keys) {
			s.Keys = shared
			s.Unconfigured = true
			l.replaceListing(s.source, s.Listing, now)
		} else if len(shared) == 0 && now.Sub(s.ObservedAt) > forgetSourceAfter {
			l.listings = slices.DeleteFunc(l.listings, func(other sourceListing) bool { return other.source == s.source })
		}
	}
}

// Forget drops the material of the withdrawn keys that aren't needed, and all but the newest of them.
func (l *Ledger) Forget(needed func(publickey.Ref) bool) {
	var gone []*KeyEntry
	for _, e := range l.keys {
		if e.IsWithdrawn() && !needed(e.ref) {
			e.Key = publickey.Key{}
			gone = append(gone, e)
		}
	}
	slices.SortFunc(gone, func(a, b *KeyEntry) int { return cmp.Or(b.WithdrawnAt.Compare(a.WithdrawnAt), a.ref.Compare(b.ref)) })
	oldest := gone[min(len(gone), maxWithdrawn):]
	l.keys = slices.DeleteFunc(l.keys, func(e *KeyEntry) bool { return slices.Contains(oldest, e) })
}

// union returns a itself if b adds nothing to it. Otherwise the result is sorted.
func union(a, b []string) []string {
	if containsAll(a, b) {
		return a
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func containsAll(list, others []string) bool {
	return !slices.ContainsFunc(others, func(other string) bool { return !slices.Contains(list, other) })
}
