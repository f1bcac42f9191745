package foreign

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Tracker has the foreign keys that this process knows of. A copy's record has them too, but another publisher's
// version of that may replace it.
type Tracker struct {
	count atomic.Int64

	mu   sync.Mutex
	keys map[destination.Address][]record.ForeignKey
	// warnings are those of each destination's last pass.
	warnings map[destination.Address][]string
}

// NewTracker returns a Tracker that knows of no key.
func NewTracker() *Tracker {
	return &Tracker{keys: map[destination.Address][]record.ForeignKey{}, warnings: map[destination.Address][]string{}}
}

// Count returns how often a copy has been found to offer a foreign key.
func (t *Tracker) Count() int64 { return t.count.Load() }

// AddToCount adds to what Count returns.
func (t *Tracker) AddToCount(n int) { t.count.Add(int64(n)) }

// Remember takes the outcome of a pass, and returns those of its warnings that the pass before didn't have.
func (t *Tracker) Remember(d destination.Address, keys []record.ForeignKey, warnings []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := record.Without(warnings, t.warnings[d])
	delete(t.keys, d)
	delete(t.warnings, d)
	if len(keys)+len(warnings) > 0 {
		t.keys[d] = keys
		t.warnings[d] = warnings
	}
	return news
}

// Keys returns what the record and this process remember of a copy. A key that either has confirmed is confirmed.
func (t *Tracker) Keys(saved record.Copy, d destination.Address) []record.ForeignKey {
	keys := slices.Clone(saved.Foreign)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, own := range t.keys[d] {
		n := slices.IndexFunc(keys, func(key record.ForeignKey) bool { return key.Fingerprint == own.Fingerprint })
		if n < 0 {
			keys = append(keys, own)
		} else if !own.Unconfirmed {
			keys[n].Unconfirmed = false
		}
	}
	return keys
}
