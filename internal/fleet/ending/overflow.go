package ending

import (
	"slices"
	"time"
)

// What is kept of the issuers that have ended.
const (
	KeepEnded            = 30 * 24 * time.Hour
	MaxEnded             = 10_000
	MaxEndedPerNamespace = 1000
	// maxEndedKeys counts the keys in one namespace's records.
	maxEndedKeys = 10_000
)

// Remnant is something that is kept of an issuer that has ended.
type Remnant[T any] struct {
	Item    T
	EndedAt time.Time
	// Namespace is empty for an entry.
	Namespace string
	Keys      int
}

// Overflow returns the items that are too old or too many, and when to ask again. The oldest go first. It reorders remnants.
func Overflow[T any](remnants []Remnant[T], now time.Time) (items []T, due time.Time) {
	slices.SortFunc(remnants, func(a, b Remnant[T]) int { return b.EndedAt.Compare(a.EndedAt) })
	due = now.Add(KeepEnded)
	counts := map[string]int{}
	keys := map[string]int{}
	kept := 0
	for _, r := range remnants {
		expiry := r.EndedAt.Add(KeepEnded)
		namespaceIsFull := r.Namespace != "" && (counts[r.Namespace] >= MaxEndedPerNamespace || keys[r.Namespace] >= maxEndedKeys)
		if kept >= MaxEnded || namespaceIsFull || !expiry.After(now) {
			items = append(items, r.Item)
			continue
		}
		counts[r.Namespace]++
		keys[r.Namespace] += r.Keys
		kept++
		due = expiry
	}
	return items, due
}
