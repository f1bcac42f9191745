package fleet

import "k8s.io/apimachinery/pkg/util/sets"

// sourceCounts says how many running issuers have each source. Fleet.mu guards it.
type sourceCounts map[string]int

func (c sourceCounts) Has(source string) bool { return c[source] > 0 }

func (c sourceCounts) hasAll(sources []string) bool {
	for _, source := range sources {
		if !c.Has(source) {
			return false
		}
	}
	return true
}

// lacking returns the sources of some issuers that aren't counted.
func (c sourceCounts) lacking(issuers []*Issuer) []string {
	lacking := sets.New[string]()
	for _, issuer := range issuers {
		for _, source := range issuer.owner.Sources {
			if !c.Has(source) {
				lacking.Insert(source)
			}
		}
	}
	return lacking.UnsortedList()
}

// countSources is called with Fleet.mu held.
func (f *Fleet) countSources(incoming, outgoing []*Issuer) {
	appeared := f.sourceCounts.lacking(incoming)
	for _, issuer := range incoming {
		for _, source := range issuer.owner.Sources {
			f.sourceCounts[source]++
		}
	}
	for _, issuer := range outgoing {
		for _, source := range issuer.owner.Sources {
			f.sourceCounts[source]--
		}
	}
	vanished := f.sourceCounts.lacking(outgoing)
	for _, source := range vanished {
		delete(f.sourceCounts, source)
	}
	// A record's URL is dormant only while one of its sources is nobody's.
	for _, source := range append(appeared, vanished...) {
		for _, e := range f.freeMentioning(mention{sourceMention, source}) {
			f.noteEdited(e)
		}
	}
}
