package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// MaxEvents is how many a Log keeps.
const MaxEvents = 200

// Log is the history of one URL. The zero value is empty, and no method changes a Log.
type Log struct {
	// began is the time of the first entry that there has ever been.
	began time.Time
	// past is nil until an entry has been dropped for want of room.
	past *past
	// entries are in order, and each is news after those before it.
	entries []Entry
}

// past sums up the entries that have been dropped.
type past struct {
	// Last is the newest of them.
	Last Entry `json:"last"`
	// InForce are those that made up the state after it.
	InForce []Entry `json:"inForce"`
}

func (p *past) state() State {
	if p == nil {
		return State{}
	}
	return State{}.After(p.InForce)
}

func (p *past) covers(entry Entry) bool { return p != nil && compareEntries(entry, p.Last) <= 0 }

// compare puts the one that covers more last.
func (p *past) compare(other *past) int {
	switch {
	case p == other:
		return 0
	case p == nil:
		return -1
	case other == nil:
		return 1
	}
	return cmp.Or(compareEntries(p.Last, other.Last), slices.CompareFunc(p.InForce, other.InForce, compareEntries))
}

// IsEmpty reports whether the history is yet to begin.
func (l Log) IsEmpty() bool { return l.began.IsZero() }

// Since returns the earliest time for which the log can say how things stood.
func (l Log) Since() time.Time {
	if l.past != nil {
		return l.past.Last.Time
	}
	return l.began
}

// State returns how things stand after the last entry.
func (l Log) State() State { return l.past.state().After(l.entries) }

// At returns how things stood at a time, if the log reaches that far.
func (l Log) At(t time.Time) (_ State, reaches bool) {
	if l.IsEmpty() || t.Before(l.Since()) {
		return nil, false
	}
	until := slices.DeleteFunc(slices.Clone(l.entries), func(entry Entry) bool { return entry.Time.After(t) })
	return l.past.state().After(until), true
}

// IsInitial reports whether an entry only says how things stood when the history began.
func (l Log) IsInitial(entry Entry) bool { return entry.Time.Equal(l.began) }

// Events returns those that the log has kept, oldest first.
func (l Log) Events(url issuerurl.Address) []Event { return l.Describe(url, l.entries) }

// Describe makes events of some entries.
func (l Log) Describe(url issuerurl.Address, entries []Entry) []Event {
	events := make([]Event, len(entries))
	for n, entry := range entries {
		events[n] = Event{Entry: entry, Issuer: url, Initial: l.IsInitial(entry)}
	}
	return events
}

// IsAhead reports whether the last entry is dated in the future, as by a replica with a wrong clock.
func (l Log) IsAhead(now time.Time) bool { return l.last().After(now.Add(clockSkew)) }

func (l Log) last() time.Time {
	if len(l.entries) == 0 {
		return l.Since()
	}
	return l.entries[len(l.entries)-1].Time
}

// LastAdded returns when a key was last added, but for the first keys and for times that are yet to come. It is zero if the
// log knows of none.
func (l Log) LastAdded(now time.Time) (last time.Time) {
	entries := l.entries
	if l.past != nil {
		entries = slices.Concat(l.past.InForce, entries)
	}
	for _, entry := range entries {
		if entry.Change == Added && !l.IsInitial(entry) && !entry.Time.After(now.Add(clockSkew)) {
			last = entry.Time
		}
	}
	return last
}

// Append returns the log with some changes of one instant, and those changes in order and with their time. That is now, or
// just after the last entry if another replica's clock is ahead.
func (l Log) Append(changes []Entry, now time.Time) (_ Log, timed []Entry) {
	if len(changes) == 0 {
		return l, nil
	}
	now = now.UTC().Truncate(time.Millisecond)
	if !now.After(l.last()) {
		now = l.last().Add(time.Millisecond)
	}
	for _, entry := range changes {
		entry.Time = now
		timed = append(timed, entry)
	}
	slices.SortFunc(timed, compareEntries)
	return l.Merge(Log{began: now, entries: timed}), timed
}

// Merge returns one log with the entries of both, whichever is merged into which. Of two that tell of the same change,
// the earlier stays.
func (l Log) Merge(other Log) Log {
	merged := Log{began: l.began, past: l.past}
	if l.IsEmpty() || !other.IsEmpty() && other.began.Before(l.began) {
		merged.began = other.began
	}
	if other.past.compare(l.past) > 0 {
		merged.past = other.past
	}
	all := slices.Concat(l.entries, other.entries)
	slices.SortFunc(all, compareEntries)
	state := merged.past.state()
	var news []Entry
	for _, entry := range all {
		if !merged.past.covers(entry) && state.apply(entry) {
			news = append(news, entry)
		}
	}
	if excess := len(news) - MaxEvents; excess > 0 {
		inForce := merged.past.state().After(news[:excess]).With(Changes()...)
		merged.past = &past{Last: news[excess-1], InForce: inForce}
		news = news[excess:]
	}
	// A fleet keeps thousands of these, so none has room to spare.
	merged.entries = slices.Clone(news)
	return merged
}

// Equal reports whether two logs say the same.
func (l Log) Equal(other Log) bool {
	sameEntries := slices.CompareFunc(l.entries, other.entries, compareEntries) == 0
	return sameEntries && l.began.Equal(other.began) && l.past.compare(other.past) == 0
}
