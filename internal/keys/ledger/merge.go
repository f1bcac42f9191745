package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Merge takes in other. The sources in read have answered this keyring, so they keep their last good keys even if
// a replica lacks them.
func (l *Ledger) Merge(other Ledger, now time.Time, read ...string) {
	// Such a ledger may hold keys whose withdrawal is no longer remembered.
	if other.lastEvent().Before(l.horizon()) {
		return
	}
	for ref, theirs := range other.Keys() {
		l.ensureEntry(ref).merge(theirs)
	}
	for source, theirs := range other.Listings() {
		if !theirs.Unconfigured || !slices.Contains(read, source) {
			l.mergeListing(source, theirs, now)
		}
	}
}

func (l *Ledger) mergeListing(source string, newer Listing, now time.Time) {
	older, known := l.Listing(source)
	// Content breaks a tie, or each replica would keep writing its own listing.
	if known && cmp.Or(newer.ObservedAt.Compare(older.ObservedAt), newer.compareContent(older)) < 0 {
		older, newer = newer, older
	}
	l.setListing(source, newer)
	for _, key := range older.Keys {
		e := l.ensureEntry(key.Ref)
		// A drop recorded since the older listing is this same drop, and keeps its time.
		if !newer.has(key) && e.DroppedAt.Before(earliest(older.ObservedAt, now)) {
			e.DroppedAt = earliest(newer.ObservedAt, now)
		}
	}
}

// AddsTo reports whether l knows something that other doesn't. When a listing was last confirmed doesn't count, or
// every poll would be a write. Nor does what l has forgotten, since replicas may forget different things.
func (l *Ledger) AddsTo(other Ledger) bool {
	for ref, ours := range l.Keys() {
		theirs := other.entry(ref)
		if theirs == nil || ours.addsTo(theirs) {
			return true
		}
	}
	for source, ours := range l.Listings() {
		theirs, known := other.Listing(source)
		if theirs.Unconfigured && theirs.ObservedAt.After(ours.ObservedAt) {
			continue // Only a later read contradicts it.
		}
		if !known || ours.compareContent(theirs) != 0 {
			return true
		}
	}
	return false
}

func (l *Ledger) lastEvent() (last time.Time) {
	for _, listing := range l.listings {
		last = latest(last, listing.ObservedAt)
	}
	for _, e := range l.keys {
		last = latest(latest(last, e.PublishedSince), latest(e.DroppedAt, e.WithdrawnAt))
	}
	return last
}

// horizon returns the time before which withdrawals may have been forgotten, or zero if none has.
func (l *Ledger) horizon() time.Time {
	var times []time.Time
	for _, e := range l.keys {
		if e.Key == (publickey.Key{}) {
			times = append(times, e.WithdrawnAt)
		}
	}
	if len(times) < maxWithdrawn {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
