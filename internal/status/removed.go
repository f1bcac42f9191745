package status

import (
	"cmp"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

// Removed is a URL that no issuer has any more.
type Removed struct {
	URL string `json:"url"`
	// EndsAt is left out for a cluster that has been moved, which never ends.
	EndsAt time.Time `json:"endsAt,omitzero"`
	Ended  bool      `json:"ended,omitempty"`
}

// Compare puts the one that ends sooner first, and one that never ends last.
func (r Removed) Compare(other Removed) int {
	if r.EndsAt.IsZero() != other.EndsAt.IsZero() {
		return other.EndsAt.Compare(r.EndsAt)
	}
	return cmp.Or(r.EndsAt.Compare(other.EndsAt), cmp.Compare(r.URL, other.URL))
}

// String says what has happened to the URL, or will.
func (r Removed) String() string { return r.URL + " " + r.Fate() }

// Fate is String without its subject.
func (r Removed) Fate() string {
	endsAt := timestamp.Format(r.EndsAt)
	switch {
	case r.Ended:
		return "ended at " + endsAt + ", and has no keys"
	case r.EndsAt.IsZero():
		return "is removed, and won't end, since its cluster has been moved"
	}
	return "is removed, and ends at " + endsAt + " unless it returns"
}
