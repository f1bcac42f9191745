package config

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// Loss is what an edit takes from a running issuer or template.
type Loss struct {
	// Name tells the issuer from the others, and URL is its first.
	Name string
	URL  issuerurl.Address
	// What is the field that loses something, or "entry". Of several, it is the gravest.
	What string
}

// Hold returns what is to run for an admitted list whose file may be half written, and the losses that wait.
//
// A running issuer that the list takes anything from stays as it is, unless that loss is overdue. So does an entry
// that wants a claim or a source which such an issuer has yet to give up; if it is new, it doesn't start. None of
// them is invalid for that. Their new revocations are for [AddRevocations] to add.
func Hold(wanted List, running []*Issuer, overdue map[Loss]bool, rule Rule) (List, []Loss) {
	edits := pair(running, wanted.Issuers)
	waits := func(e edit) bool {
		loss, loses := e.loss()
		return loses && !overdue[loss]
	}
	if !slices.ContainsFunc(edits, waits) {
		return wanted, nil
	}
	// A source changes hands in one step. In two, both issuers would publish its keys meanwhile.
	reserved := sets.New[sourceKey]()
	for _, e := range edits {
		if waits(e) {
			reserved.Insert(sourcesOnlyIn(e.from, e.to)...)
		}
	}
	var entries []Entry
	for _, e := range edits {
		issuer := e.to
		if waits(e) || reserved.HasAny(sourcesOnlyIn(e.to, e.from)...) {
			issuer = e.from
		}
		if issuer != nil {
			entries = append(entries, Entry{Issuer: issuer})
		}
	}
	// Admit leaves each claim with the issuer that has it. The conflicts that it finds here aren't the file's.
	held := wanted
	held.Issuers = Admit(entries, running, rule).Issuers

	var losses []Loss
	for _, e := range pair(held.Issuers, wanted.Issuers) {
		if loss, loses := e.loss(); loses {
			losses = append(losses, loss)
		}
	}
	return held, losses
}

// edit has no from for an issuer that is added, and no to for one that is removed.
type edit struct{ from, to *Issuer }

// pair returns the edit of each running issuer, and then the additions. So a held template keeps its precedence.
func pair(running, wanted []*Issuer) []edit {
	entries := make([]Entry, len(wanted))
	for n, issuer := range wanted {
		entries[n].Issuer = issuer
	}
	before, _ := match(entries, running)
	successors := make(map[*Issuer]*Issuer, len(running))
	var additions []edit
	for n, issuer := range wanted {
		if before[n] == nil {
			additions = append(additions, edit{to: issuer})
		} else {
			successors[before[n]] = issuer
		}
	}
	edits := make([]edit, len(running))
	for n, issuer := range running {
		edits[n] = edit{from: issuer, to: successors[issuer]}
	}
	return append(edits, additions...)
}

func (e edit) loss() (loss Loss, loses bool) {
	what := takenAway(e.from, e.to)
	if what == "" {
		return Loss{}, false
	}
	return Loss{Name: e.from.Names()[0], URL: e.from.URLs[0], What: what}, true
}

// takenAway returns a [Loss.What], or nothing. A value that changes counts, since it may have been cut short.
func takenAway(from, to *Issuer) string {
	switch {
	case from == nil || from == to:
		return ""
	case to == nil:
		return "entry"
	case !reflect.DeepEqual(from.Objects, to.Objects):
		return "objects"
	case replaced(from.ID, to.ID):
		return "id"
	case from.URLs[0] != to.URLs[0]:
		return "url"
	case len(sourcesOnlyIn(from, to)) > 0:
		return "sources"
	case to.KeyRetention < from.KeyRetention:
		return "keyRetention"
	case !containsAll(to.URLs, from.URLs):
		return "additionalURLs"
	case replaced(from.TokenIssuer, to.TokenIssuer):
		return "tokenIssuer"
	case !containsAll(to.Hosts, from.Hosts):
		return "hosts"
	case replaced(from.JWKSURI, to.JWKSURI):
		return "jwksURI"
	case replaced(from.PublishTo, to.PublishTo):
		return "publishTo"
	case !hasMembers(to.ExtraMetadata, from.ExtraMetadata):
		return "extraMetadata"
	}
	return ""
}

// replaced reports whether a field that was set has another value now.
func replaced[T ~string](from, to T) bool { return from != "" && from != to }

func containsAll[T comparable](all, some []T) bool { return sets.New(all...).HasAll(some...) }

func hasMembers(all, some map[string]json.RawMessage) bool {
	for name, value := range some {
		if !bytes.Equal(all[name], value) {
			return false
		}
	}
	return true
}

// sourceKey is a source of the file, in a form that == can compare.
type sourceKey struct {
	file      string
	apiServer APIServer
	jwks      JWKS
}

// sourcesOnlyIn returns the sources that a has and b lacks. Either may be nil.
func sourcesOnlyIn(a, b *Issuer) []sourceKey {
	if a == b {
		return nil
	}
	return sourceKeys(a).Difference(sourceKeys(b)).UnsortedList()
}

func sourceKeys(issuer *Issuer) sets.Set[sourceKey] {
	if issuer == nil {
		return nil
	}
	keys := sets.New[sourceKey]()
	for _, source := range issuer.Sources {
		keys.Insert(source.key())
	}
	return keys
}

func (s Source) key() sourceKey {
	key := sourceKey{file: s.File}
	if s.APIServer != nil {
		key.apiServer = *s.APIServer
	}
	if s.JWKS != nil {
		key.jwks = *s.JWKS
	}
	return key
}
