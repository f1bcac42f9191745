package ledger

import (
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// History is what is known of one key.
type History struct {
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
func (h *History) IsPublished() bool { return !h.PublishedSince.IsZero() }

// IsWithdrawn reports whether only a live source can bring the key back.
func (h *History) IsWithdrawn() bool { return !h.IsPublished() && !h.WithdrawnAt.IsZero() }

// IsRetained reports whether a key that no source lists is still within a retention.
func (h *History) IsRetained(retention time.Duration, now time.Time) bool {
	return h.IsPublished() && retention > 0 && now.Before(h.DroppedAt.Add(retention))
}

// Publish records that a keyring with the given retention publishes the key.
func (h *History) Publish(retention time.Duration, now time.Time) {
	h.Retention = max(h.Retention, retention)
	if !h.IsPublished() {
		h.PublishedSince = after(h.WithdrawnAt, now)
	}
}

// Withdraw records that the key has left the set.
func (h *History) Withdraw(now time.Time) {
	if !h.IsWithdrawn() {
		h.Interrupt(now)
		h.ListedBy = nil
	}
}

// Interrupt ends the key's unbroken time in the set.
func (h *History) Interrupt(at time.Time) {
	h.WithdrawnAt = latest(h.PublishedSince, at)
	h.PublishedSince = time.Time{}
}

func (h *History) merge(other *History) {
	merged := History{
		Key:         h.Key,
		DroppedAt:   latest(h.DroppedAt, other.DroppedAt),
		WithdrawnAt: latest(h.WithdrawnAt, other.WithdrawnAt),
		Retention:   max(h.Retention, other.Retention),
		WasRevoked:  h.WasRevoked || other.WasRevoked,
	}
	if merged.Key == (publickey.Key{}) {
		merged.Key = other.Key
	}
	for _, side := range []*History{h, other} {
		uninterrupted := side.PublishedSince.After(merged.WithdrawnAt)
		if uninterrupted && (!merged.IsPublished() || side.PublishedSince.Before(merged.PublishedSince)) {
			merged.PublishedSince = side.PublishedSince
		}
		if uninterrupted || side.WithdrawnAt.Equal(merged.WithdrawnAt) {
			merged.ListedBy = union(merged.ListedBy, side.ListedBy)
		}
	}
	*h = merged
}

func (h *History) addsTo(other *History) bool {
	sameTimes := h.PublishedSince.Equal(other.PublishedSince) && h.DroppedAt.Equal(other.DroppedAt) && h.WithdrawnAt.Equal(other.WithdrawnAt)
	newlyRevoked := h.WasRevoked && !other.WasRevoked
	return !sameTimes || newlyRevoked || h.Retention > other.Retention || !containsAll(other.ListedBy, h.ListedBy)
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
