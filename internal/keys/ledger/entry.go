package ledger

import (
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// KeyEntry is what is known of one key.
type KeyEntry struct {
	ref publickey.Ref
	// Key is zero once the key is withdrawn, and neither listed nor revoked.
	Key publickey.Key
	// PublishedSince starts the key's current unbroken time in the published set, and is zero outside one.
	PublishedSince time.Time
	// DroppedAt is when a source last stopped listing the key. Retention runs from here.
	DroppedAt time.Time
	// WithdrawnAt is when the key last left the set.
	WithdrawnAt time.Time
	// ListedBy has the sources that have listed the key since then. It is never changed in place.
	ListedBy []string
	// Retention is the longest of any keyring that has published the key. None withdraws it before that has passed.
	Retention time.Duration
	// WasRevoked is set once the key has been withdrawn for that reason. It says nothing of an undo.
	WasRevoked bool
}

// IsPublished reports whether any keyring that shares the ledger may publish the key.
func (e *KeyEntry) IsPublished() bool { return !e.PublishedSince.IsZero() }

// IsWithdrawn reports whether only a live source can bring the key back.
func (e *KeyEntry) IsWithdrawn() bool { return !e.IsPublished() && !e.WithdrawnAt.IsZero() }

// IsRetained reports whether a key that no source lists is still within a retention.
func (e *KeyEntry) IsRetained(retention time.Duration, now time.Time) bool {
	return e.IsPublished() && retention > 0 && now.Before(e.DroppedAt.Add(retention))
}

// Publish records that a keyring with the given retention publishes the key.
func (e *KeyEntry) Publish(retention time.Duration, now time.Time) {
	e.Retention = max(e.Retention, retention)
	if !e.IsPublished() {
		e.PublishedSince = after(e.WithdrawnAt, now)
	}
}

// Withdraw records that the key has left the set.
func (e *KeyEntry) Withdraw(now time.Time) {
	if !e.IsWithdrawn() {
		e.Interrupt(now)
		e.ListedBy = nil
	}
}

// Interrupt ends the key's unbroken time in the set.
func (e *KeyEntry) Interrupt(at time.Time) {
	e.WithdrawnAt = latest(e.PublishedSince, at)
	e.PublishedSince = time.Time{}
}

func (e *KeyEntry) merge(other *KeyEntry) {
	merged := KeyEntry{
		ref:         e.ref,
		Key:         e.Key,
		DroppedAt:   latest(e.DroppedAt, other.DroppedAt),
		WithdrawnAt: latest(e.WithdrawnAt, other.WithdrawnAt),
		Retention:   max(e.Retention, other.Retention),
		WasRevoked:  e.WasRevoked || other.WasRevoked,
	}
	if merged.Key == (publickey.Key{}) {
		merged.Key = other.Key
	}
	for _, side := range []*KeyEntry{e, other} {
		uninterrupted := side.PublishedSince.After(merged.WithdrawnAt)
		if uninterrupted && (!merged.IsPublished() || side.PublishedSince.Before(merged.PublishedSince)) {
			merged.PublishedSince = side.PublishedSince
		}
		if uninterrupted || side.WithdrawnAt.Equal(merged.WithdrawnAt) {
			merged.ListedBy = union(merged.ListedBy, side.ListedBy)
		}
	}
	*e = merged
}

func (e *KeyEntry) addsTo(other *KeyEntry) bool {
	sameTimes := e.PublishedSince.Equal(other.PublishedSince) && e.DroppedAt.Equal(other.DroppedAt) && e.WithdrawnAt.Equal(other.WithdrawnAt)
	newlyRevoked := e.WasRevoked && !other.WasRevoked
	return !sameTimes || newlyRevoked || e.Retention > other.Retention || !containsAll(other.ListedBy, e.ListedBy)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// after returns now, or the first instant after t if the clock hasn't passed it.
func after(t, now time.Time) time.Time { return latest(now, t.Add(time.Nanosecond)) }
