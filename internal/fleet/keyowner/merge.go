package keyowner

import (
	"cmp"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// maxWithdrawn bounds what is kept of a URL whose keys keep changing.
const maxWithdrawn = 16

// Merge returns the earliest publication of each key that the lists have, sorted by key.
func Merge(lists ...[]record.Publication) (merged []record.Publication) {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b record.Publication) int {
		// A batch goes before none.
		return cmp.Or(a.Ref().Compare(b.Ref()), a.Since.Compare(b.Since), b.Batch.Compare(a.Batch))
	})
	for _, p := range all {
		last := len(merged) - 1
		switch {
		case last < 0 || merged[last].Ref() != p.Ref():
			merged = append(merged, p)
		case !p.Batch.IsZero() && p.Batch.Before(merged[last].Batch):
			// Replicas that start together each have a batch, and must come to agree on one.
			merged[last].Batch = p.Batch
		}
	}
	return merged
}

// Trim leaves out all but the newest of the keys that aren't published.
func Trim(publications []record.Publication, isPublished func(record.Publication) bool) []record.Publication {
	withdrawn := slices.DeleteFunc(slices.Clone(publications), isPublished)
	if len(withdrawn) <= maxWithdrawn {
		return publications
	}
	slices.SortStableFunc(withdrawn, func(a, b record.Publication) int { return b.Since.Compare(a.Since) })
	oldest := withdrawn[maxWithdrawn:]
	return slices.DeleteFunc(slices.Clone(publications), func(p record.Publication) bool { return slices.Contains(oldest, p) })
}
