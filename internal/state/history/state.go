package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// State is how things stand under one URL. It has the entry that is in force for each key that is Added, Retained or Revoked.
// Under the zero Ref, it has IssuerRemoved or IssuerEnded unless the issuer runs.
type State map[publickey.Ref]Entry

// Set says how a key stands, or the issuer for the zero Ref. Without a source, the one that is known stays.
func (s State) Set(ref publickey.Ref, change Change, source string) {
	// JSON would change a file's name that isn't UTF-8, and the entry would then never equal its stored form.
	source = strings.ToValidUTF8(source, "\ufffd")
	s[ref] = Entry{Change: change, ID: ref.ID, Fingerprint: ref.Fingerprint, Source: source}
}

// Issuer returns IssuerRemoved, IssuerEnded, or nothing while the issuer runs.
func (s State) Issuer() Change { return s[publickey.Ref{}].Change }

// With returns the entries that have one of some changes, oldest first.
func (s State) With(changes ...Change) (entries []Entry) {
	for _, entry := range s {
		if slices.Contains(changes, entry.Change) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

// Equal ignores times and sources.
func (s State) Equal(other State) bool {
	return maps.EqualFunc(s, other, func(a, b Entry) bool { return a.Change == b.Change })
}

// Until returns the entries that lead from s to next. They have no time yet.
func (s State) Until(next State) (entries []Entry) {
	both := State{}
	maps.Copy(both, s)
	maps.Copy(both, next)
	for ref, entry := range both {
		entry.Source = cmp.Or(entry.Source, s[ref].Source)
		for _, change := range path(s[ref].Change, next[ref].Change) {
			entry.Change = change
			entries = append(entries, entry)
		}
	}
	return entries
}

// path returns the changes that lead from one standing to another. Either may be empty.
func path(from, to Change) (changes []Change) {
	if from == to {
		return nil
	}
	wasPublished := from == Added || from == Retained
	switch {
	case from == Revoked:
		changes = append(changes, Unrevoked)
	case from == IssuerEnded, from == IssuerRemoved && to == "":
		changes = append(changes, IssuerReturned)
	case wasPublished && to == "":
		changes = append(changes, Removed)
	}
	// Whatever enters the published set is added, and whatever ends has been removed.
	if to == Retained && !wasPublished {
		changes = append(changes, Added)
	}
	if to == IssuerEnded && from == "" {
		changes = append(changes, IssuerRemoved)
	}
	if to != "" {
		changes = append(changes, to)
	}
	return changes
}

// After returns the state that some entries lead to. They must be in order.
func (s State) After(entries []Entry) State {
	next := State{}
	maps.Copy(next, s)
	for _, entry := range entries {
		next.apply(entry)
	}
	return next
}

// apply takes in an entry, unless it says nothing new, as when a second replica has seen the same change.
func (s State) apply(entry Entry) (isNews bool) {
	ref := entry.Ref()
	before := s[ref].Change
	isUndo := true
	switch entry.Change {
	case Removed:
		isNews = before == Added || before == Retained
	case Unrevoked:
		isNews = before == Revoked
	case IssuerReturned:
		isNews = before != ""
	case IssuerRemoved:
		isNews = before == ""
		isUndo = false
	default:
		isNews = before != entry.Change
		isUndo = false
	}
	switch {
	case isNews && isUndo:
		delete(s, ref)
	case isNews:
		s[ref] = entry
	}
	return isNews
}

func compareEntries(a, b Entry) int {
	return cmp.Or(
		a.Time.Compare(b.Time),
		cmp.Compare(slices.Index(Changes(), a.Change), slices.Index(Changes(), b.Change)),
		a.Ref().Compare(b.Ref()),
		cmp.Compare(a.Source, b.Source),
	)
}
