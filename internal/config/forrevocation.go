package config

import (
	"errors"
	"slices"
)

// errInvalid is the answer of the one source of an issuer that stands for an invalid entry.
var errInvalid = errors.New("the entry is invalid")

// ForRevocation returns a list for a command that can't start, but still takes revoked keys out of every copy that it can
// locate. Beside the valid entries it has each invalid one that has a destination, cut down to what a revocation needs.
// rule checks the destination.
func ForRevocation(entries []Entry, valid List, rule Rule) List {
	isValid := map[*Issuer]bool{}
	for _, issuer := range valid.Issuers {
		isValid[issuer] = true
	}
	list := valid
	list.Issuers = slices.Clip(list.Issuers)
	for _, e := range entries {
		if isValid[e.Issuer] || e.PublishTo == "" {
			continue
		}
		cut := &Issuer{
			URLs:          e.URLs,
			TokenIssuer:   e.TokenIssuer,
			PublishTo:     e.PublishTo,
			RevokedKeyIDs: e.RevokedKeyIDs,
			Objects:       e.Objects,
		}
		if e.Objects == nil {
			cut.Sources = []Source{{InlineName: e.name()}}
			cut.InlineKeys = &InlineKeys{Err: errInvalid}
		} else if !e.locatable || overlapsAny(cut, list.Issuers) {
			// One tenant's annotation could then reach another's copy.
			continue
		}
		if _, err := claims(Entry{Issuer: cut}, rule); err == nil {
			list.Issuers = append(list.Issuers, cut)
		}
	}
	return list
}

func overlapsAny(template *Issuer, others []*Issuer) bool {
	return slices.ContainsFunc(append(slices.Clip(others), template), func(other *Issuer) bool {
		if other.Objects == nil {
			return false
		}
		field, _ := overlap(template, other)
		return field != ""
	})
}
