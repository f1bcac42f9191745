package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// match returns the running issuer that each entry is an edit of, if any, and those that no entry is. It goes
// by likeness, since an entry may be broken or a copy of another. It has no say in who gets which keys.
func match(entries []Entry, running []*Issuer) (before, unmatched []*Issuer) {
	byName := make(map[string]*Issuer, len(running))
	for _, issuer := range running {
		for _, name := range issuer.Names() {
			byName[name] = issuer
		}
	}
	best := make(map[*Issuer]int, len(running))
	for i, e := range entries {
		names := e.Names()
		n := slices.IndexFunc(names, func(name string) bool { return byName[name] != nil })
		if n < 0 {
			continue
		}
		issuer := byName[names[n]]
		rival, taken := best[issuer]
		if !taken || e.likeness(issuer) > entries[rival].likeness(issuer) {
			best[issuer] = i
		}
	}
	before = make([]*Issuer, len(entries))
	for _, issuer := range running {
		if i, ok := best[issuer]; ok {
			before[i] = issuer
		} else {
			unmatched = append(unmatched, issuer)
		}
	}
	return before, unmatched
}

// Names returns the issuer's ID or the template's objects, if it has either, and then its URLs.
func (i *Issuer) Names() []string {
	urls := issuerurl.Strings(i.URLs)
	if i.Objects != nil {
		return append([]string{fmt.Sprint("objects:", *i.Objects)}, urls...)
	}
	if i.ID == "" {
		return urls
	}
	return append([]string{"id:" + i.ID}, urls...)
}

// likeness scores how like an issuer the entry is. Each test outweighs all that come after it.
func (e Entry) likeness(issuer *Issuer) (score int) {
	sameID := e.ID == issuer.ID
	sameURL := len(e.URLs) > 0 && e.URLs[0] == issuer.URLs[0]
	sameSources := reflect.DeepEqual(e.Sources, issuer.Sources)
	isValid := e.Err == nil
	for _, holds := range []bool{sameID, sameURL, sameSources, isValid} {
		score *= 2
		if holds {
			score++
		}
	}
	return score
}
