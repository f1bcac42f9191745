// Package ending decides what becomes of a URL that a fleet no longer runs: it is removed, ends after a delay, and is forgotten
// 30 days later, as docs/decommission.md describes. It does no I/O, takes no lock and reads no clock.
//
// [Departure.Mark] makes the record of a removal, and [Timing.Next] says what is to happen to it next. [Overflow] says what to forget.
package ending

import (
	"cmp"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// StoredMarkInterval is how long a cleared mark is left alone by a process that never ran the issuer.
	StoredMarkInterval = 10 * time.Minute
	// keepCleared is how long a cleared mark is kept, so that the process which set it learns of that.
	keepCleared = 24 * time.Hour
)

// Timing is one process's settings. Each goes by its own, so a restart can put an end off or bring it forward.
type Timing struct {
	RemovalDelay    time.Duration
	RefreshInterval time.Duration
}

// Facts are what one process knows of a removed URL, besides its record.
type Facts struct {
	// Runs is set if this process runs an issuer with the URL.
	Runs bool
	// IsOwn is set if the record is this fleet's.
	IsOwn bool
	// RemovedHere is set if this process has found for itself that the URL is missing, and RanHere if it had run the issuer.
	RemovedHere bool
	RanHere     bool
}

// Step is something to do with the record of a removal.
type Step int

// The steps.
const (
	// Keep leaves the record as it is.
	Keep Step = iota
	// Clear cancels the removal, since the issuer runs after all.
	Clear
	// MarkAgain starts a removal over. The process that cleared it may have stopped since, as in a rollout. If not, it clears this one too.
	MarkAgain
	// Delete drops a cleared record.
	Delete
	// End takes the issuer's keys away. The caller must first rule out any doubt that it has gone.
	End
)

// Next returns the next step for a removal, and when it is due. The zero time means at once.
func (t Timing) Next(removal record.Removal, facts Facts) (_ Step, due time.Time) {
	switch {
	case facts.Runs && !removal.IsCleared():
		return Clear, time.Time{}
	case removal.IsCleared() && facts.RemovedHere:
		return MarkAgain, removal.ClearedAt.Add(t.markInterval(facts.RanHere))
	case removal.IsCleared():
		return Delete, removal.ClearedAt.Add(keepCleared)
	case facts.IsOwn && !removal.HasEnded() && !removal.Moved:
		return End, t.EndsAt(removal)
	}
	return Keep, time.Time{}
}

// EndsAt returns when a removed URL has ended, or will.
func (t Timing) EndsAt(removal record.Removal) time.Time {
	return cmp.Or(removal.EndedAt, removal.RemovedAt.Add(t.RemovalDelay))
}

// RoundTrip is how long it takes another process to see a mark, and this one to see it cleared.
func (t Timing) RoundTrip() time.Duration { return 3 * t.RefreshInterval }

// markInterval is how long to wait before a mark that was cleared is set again.
func (t Timing) markInterval(ranHere bool) time.Duration {
	interval := max(t.RoundTrip(), t.RemovalDelay/4)
	if ranHere {
		return interval
	}
	return max(interval, StoredMarkInterval)
}
