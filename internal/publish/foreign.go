package publish

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// maxForeignKeys is how many a copy's record names. One more entry stands for all the others.
const maxForeignKeys = 32

// evidence is all that decides which keys of a copy are foreign: those that appeared after it had been made current, and
// that no source of its issuer has ever listed.
type evidence struct {
	// remembered is what earlier passes have found, and sighted what the copy holds now. Both may have a key twice.
	remembered, sighted []record.ForeignKey
	hasHad              func(fingerprint string) bool
	// revoked has fingerprints.
	revoked []string
	// answeredFor is the latest time at which a key may have been found for the sources' last answers to rule it out.
	// It is zero while one of them is silent.
	answeredFor time.Time
}

func (e evidence) isRevoked(key record.ForeignKey) bool {
	return slices.Contains(e.revoked, key.Fingerprint)
}

func (e evidence) isNews(key record.ForeignKey) bool {
	return !slices.ContainsFunc(e.remembered, func(old record.ForeignKey) bool { return old.Fingerprint == key.Fingerprint })
}

// judge returns what to remember. A revoked key stays while there is room, since its revocation may be undone.
func (e evidence) judge() []record.ForeignKey {
	var named, unnamed []record.ForeignKey
	seen := map[string]bool{}
	for _, key := range slices.Concat(e.remembered, e.sighted) {
		switch {
		case seen[key.Fingerprint] || e.hasHad(key.Fingerprint):
		case key.Unnamed > 0:
			unnamed = append(unnamed, key)
		default:
			named = append(named, key)
		}
		seen[key.Fingerprint] = true
	}
	if len(named) > maxForeignKeys {
		named = slices.DeleteFunc(named, e.isRevoked)
	}
	if len(named) > maxForeignKeys {
		unnamed = append(unnamed, standIn(named[maxForeignKeys:]))
		named = named[:maxForeignKeys]
	}
	keys := slices.Concat(named, e.newest(unnamed))
	for n, key := range keys {
		if !e.answeredFor.IsZero() && !key.FoundAt.After(e.answeredFor) {
			keys[n].Unconfirmed = false
		}
	}
	return keys
}

// standIn returns one entry for many keys. Revoking its fingerprint says that the operator has heard of them.
func standIn(keys []record.ForeignKey) record.ForeignKey {
	var fingerprints []string
	for _, key := range keys {
		fingerprints = append(fingerprints, key.Fingerprint)
	}
	return record.ForeignKey{
		Fingerprint: fingerprintOf([]byte(strings.Join(record.Union(fingerprints), "\n"))),
		Unnamed:     len(keys),
		File:        keys[0].File,
		FoundAt:     keys[0].FoundAt,
		Unconfirmed: keys[0].Unconfirmed,
	}
}

// newest returns the one stand-in to keep. None gives way to one that is revoked, or to one that is less certain.
func (e evidence) newest(standIns []record.ForeignKey) []record.ForeignKey {
	if len(standIns) == 0 {
		return nil
	}
	kept := standIns[0]
	for _, next := range standIns[1:] {
		switch {
		case e.isRevoked(next) || next.Fingerprint == kept.Fingerprint:
		case e.isRevoked(kept):
			kept = next
		default:
			// The wait for the sources doesn't start again, or a new flood every minute would never be confirmed.
			next.FoundAt = kept.FoundAt
			next.Unconfirmed = kept.Unconfirmed
			kept = next
		}
	}
	return []record.ForeignKey{kept}
}

// open returns the remembered keys that are still a problem, and those that may become one.
func (e evidence) open() (confirmed, unconfirmed []record.ForeignKey) {
	for _, key := range e.remembered {
		switch {
		case e.isRevoked(key) || e.hasHad(key.Fingerprint):
		case key.Unconfirmed:
			unconfirmed = append(unconfirmed, key)
		default:
			confirmed = append(confirmed, key)
		}
	}
	return confirmed, unconfirmed
}

// describeForeign says what has happened in a copy, and what to do about it.
func describeForeign(d destination.Address, key record.ForeignKey) string {
	what := "the key " + key.Fingerprint
	fix := "revoke " + key.Fingerprint
	switch {
	case key.Unnamed > 0:
		what = "keys that can't all be named"
		fix = "have relying parties drop the keys that they have cached, and then revoke " + key.Fingerprint + ", which stands for them"
	case key.ID != key.Fingerprint:
		what += fmt.Sprintf(" with the ID %q", key.ID)
	}
	if key.ByFingerprint && key.ID != key.Fingerprint {
		fix += " (the fingerprint, not the ID, which may name another key)"
	}
	found := fmt.Sprintf("%s held %s at %s", d, what, key.FoundAt.Format(time.RFC3339))
	if key.Unconfirmed {
		return found + "; that is a foreign key unless a source lists it, which is yet to be known"
	}
	return "foreign key: " + found + ", which no source has listed, and which relying parties may still trust; " +
		"find out who can write there, and " + fix
}
