// Package identity decides which stored keys an issuer gets, as docs/identity.md describes. It does no I/O and takes no
// lock, and it is the same for a live edit and a start.
//
// [Assign] gives records to issuers. [Lost] then says which of a record's sources have gone to another issuer, whose
// keys are to be left out. [OwnFleets] says which records are a configuration file's to end.
package identity

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// Record is one that no running issuer holds.
type Record struct {
	record.Owner
	Standing Standing
	// Active has the fingerprints of the published keys that its sources last listed.
	Active []string
	// Name breaks a tie, so that replicas choose alike.
	Name string
}

// Standing says how certain it is that a record's issuer was configured until now.
type Standing int

// The standings, from the most certain.
const (
	// Running is for an issuer that this process ran until this edit.
	Running Standing = iota
	// Stored is for a record with no mark.
	Stored
	// Doubtful is for a record whose mark may have been cleared by a replica with an older file.
	Doubtful
	// Removed is for an issuer that is known to have been absent.
	Removed
)

// StandingOf returns that of a record which this process didn't hold. missed says that it has run without the issuer.
func StandingOf(claim record.Claim, missed bool) Standing {
	switch {
	case missed || claim.IsRemoved():
		return Removed
	case claim.WasRemoved:
		return Doubtful
	}
	return Stored
}

// MayMark reports whether a process that lacks an issuer may mark its record as removed. That the other command lacks
// it says nothing. And a single run isn't there to clear a mark, so it is marked only by its own file, as it marks only that.
func MayMark(process, stored record.Provider) bool {
	if process.Once || stored.Once {
		return process.SameInput(stored) && process.File != ""
	}
	return process.Command == stored.Command
}

// Issuer is one that may get records.
type Issuer struct {
	record.Owner
	// Established is set once it has had the chance to get a predecessor. From then on, only a removed record can return to it.
	Established bool
	// Listed has the fingerprints of the keys that its sources list.
	Listed []string
}

// Sources is a set of sources' names.
type Sources interface {
	Has(name string) bool
}

// Inheritance is what one issuer gets, as positions among the records.
type Inheritance struct {
	// Predecessors are the issuer itself, before an edit or a start. There are several only if stores have named it differently.
	Predecessors []int
	// Returning were removed, and turn out to be the issuer's after all.
	Returning []int
}

// relation is what makes a record an issuer's. The greater wins where several want one record, or one wants several.
type relation int

const (
	unrelated relation = iota
	returning
	// removedID is a predecessor if the issuer has no other, and otherwise returns beside that.
	removedID
	additionalURLPromoted
	sameFirstURL
	firstURLDemoted
	unchanged
	sameID
)

// Assign gives each record to at most one issuer. taken has the sources of every issuer that is configured.
func Assign(records []Record, issuers []Issuer, taken Sources) []Inheritance {
	all := make([]Inheritance, len(issuers))
	given := make([]bool, len(records))
	for _, m := range matches(records, issuers, taken) {
		gets := &all[m.issuer]
		switch {
		case given[m.record]:
			continue
		case m.relation == returning, m.relation == removedID && len(gets.Predecessors) > 0:
			gets.Returning = append(gets.Returning, m.record)
		case len(gets.Predecessors) == 0 || reflect.DeepEqual(records[gets.Predecessors[0]].Owner, records[m.record].Owner):
			gets.Predecessors = append(gets.Predecessors, m.record)
		default:
			continue
		}
		given[m.record] = true
	}
	return all
}

type match struct {
	relation       relation
	record, issuer int
}

// matches returns each pair that is related, the closest first.
func matches(records []Record, issuers []Issuer, taken Sources) (all []match) {
	byName := map[string][]int{}
	for n, r := range records {
		for _, name := range names(r.Owner) {
			byName[name] = append(byName[name], n)
		}
	}
	for i, issuer := range issuers {
		for _, name := range names(issuer.Owner) {
			for _, n := range byName[name] {
				related := relate(records[n], issuer, taken)
				if restsOnURL(related, records[n], issuer) && wasRemoved(issuer, records, byName[name]) {
					related = relateByKey(records[n], issuer)
				}
				if related != unrelated {
					all = append(all, match{relation: related, record: n, issuer: i})
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b match) int {
		first := records[a.record]
		second := records[b.record]
		return cmp.Or(cmp.Compare(b.relation, a.relation), cmp.Compare(first.Standing, second.Standing), cmp.Compare(first.Name, second.Name))
	})
	return all
}

// restsOnURL reports whether a record would go to an issuer as if its key file had moved.
func restsOnURL(related relation, r Record, i Issuer) bool {
	return related == sameFirstURL && keptSources(r, i) == 0
}

// keptSources counts the sources of a record that an issuer has too.
func keptSources(r Record, i Issuer) int {
	return len(r.Sources) - len(record.Without(r.Sources, i.Sources))
}

// wasRemoved reports whether one of some records shows this very entry as removed. It is then that entry again, from a
// reverted or an older file, and the URL may have belonged to another cluster in between.
func wasRemoved(i Issuer, records []Record, positions []int) bool {
	return slices.ContainsFunc(positions, func(n int) bool {
		r := records[n]
		return r.Standing == Removed && r.ID == i.ID && r.URLs[0] == i.URLs[0] && slices.Equal(r.Sources, i.Sources)
	})
}

func names(owner record.Owner) []string {
	urls := issuerurl.Strings(owner.URLs)
	if owner.ID == "" {
		return urls
	}
	return append([]string{"id:" + owner.ID}, urls...)
}

func relate(r Record, i Issuer, taken Sources) relation {
	hasSameID := r.ID != "" && r.ID == i.ID
	switch {
	case (r.Object == nil) != (i.Object == nil):
		return unrelated
	case hasSameID && r.Standing == Removed && i.Established:
		return returning
	case hasSameID && r.Standing == Removed:
		return removedID
	case hasSameID && !i.Established:
		return sameID
	case r.Object != nil:
		// An object that is made again has a new UID, and its old record may not be marked yet.
		return relateByKey(r, i)
	case r.ID != "" && i.ID != "":
		return unrelated
	case i.Established && r.Standing != Removed:
		return unrelated
	}
	var byEdit relation
	if !i.Established {
		byEdit = relateByEdit(r, i, taken)
	}
	if byEdit == unrelated && r.ID == "" && i.ID == "" {
		return relateByKey(r, i)
	}
	return byEdit
}

// relateByEdit is for a record and an issuer of which at most one has an ID.
func relateByEdit(r Record, i Issuer, taken Sources) relation {
	kept := keptSources(r, i)
	keptAll := kept > 0 && kept == len(r.Sources)
	sameURL := r.URLs[0] == i.URLs[0]
	anonymous := r.ID == "" && i.ID == ""
	// An entry whose sources are now another's lives on there, so whoever has its URL isn't that entry.
	livesOn := kept == 0 && slices.ContainsFunc(r.Sources, taken.Has)
	switch {
	case r.Standing == Removed, r.Standing == Doubtful && kept == 0:
		return unrelated
	case sameURL && keptAll && (anonymous || kept == len(i.Sources)):
		return unchanged
	case !anonymous:
		return unrelated
	case keptAll && slices.Contains(i.URLs, r.URLs[0]):
		return firstURLDemoted
	case sameURL && !livesOn:
		return sameFirstURL
	case keptAll && slices.Contains(r.URLs, i.URLs[0]):
		return additionalURLPromoted
	}
	return unrelated
}

// relateByKey takes a key in common as proof that the cluster at a URL is the same.
func relateByKey(r Record, i Issuer) relation {
	sharesKey := slices.ContainsFunc(i.Listed, func(fingerprint string) bool { return slices.Contains(r.Active, fingerprint) })
	if r.URLs[0] == i.URLs[0] && sharesKey {
		return returning
	}
	return unrelated
}

// Lost returns the sources that a record's issuer has ever had, that aren't among own, and that another issuer has or has had since.
func Lost(r record.Issuer, own []string, taken Sources) (lost []string) {
	lostEarlier := record.Without(r.LostSources, r.Sources)
	for _, source := range record.Without(r.UsedNames.Sources, own) {
		if taken.Has(source) || slices.Contains(lostEarlier, source) {
			lost = append(lost, source)
		}
	}
	return lost
}
