// Package foreign finds the keys that someone else has written to a copy, and decides which of them are a problem. It does no I/O.
//
// [ScanKeys] finds every key that a relying party might take from a file. [Evidence.Judge] decides which of them to remember,
// and [Describe] tells the operator what to do about one.
package foreign

import (
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// MaxKeys is how many a copy's record names. One more entry stands for all the others.
const MaxKeys = 32

// Evidence is all that decides which keys of a copy are foreign: those that appeared after it had been made current, and
// that no source of its issuer has ever listed.
type Evidence struct {
	// Remembered is what earlier passes have found, and Sighted what the copy holds now. Both may have a key twice.
	Remembered, Sighted []record.ForeignKey
	// HasHad reports whether a source of the issuer has ever listed a key.
	HasHad func(fingerprint string) bool
	// Revoked has fingerprints.
	Revoked []string
	// AnsweredFor is the latest time at which a key may have been found for the sources' last answers to rule it out.
	// It is zero while one of them is silent.
	AnsweredFor time.Time
}

// IsRevoked reports whether a list names the key.
func (e Evidence) IsRevoked(key record.ForeignKey) bool {
	return slices.Contains(e.Revoked, key.Fingerprint)
}

// IsNews reports whether no earlier pass has found the key.
func (e Evidence) IsNews(key record.ForeignKey) bool {
	return !slices.ContainsFunc(e.Remembered, func(old record.ForeignKey) bool { return old.Fingerprint == key.Fingerprint })
}

// Judge returns what to remember. A revoked key stays while there is room, since its revocation may be undone.
func (e Evidence) Judge() []record.ForeignKey {
	var named, unnamed []record.ForeignKey
	seen := map[string]bool{}
	for _, key := range slices.Concat(e.Remembered, e.Sighted) {
		switch {
		case seen[key.Fingerprint] || e.HasHad(key.Fingerprint):
		case key.Unnamed > 0:
			unnamed = append(unnamed, key)
		default:
			named = append(named, key)
		}
		seen[key.Fingerprint] = true
	}
	if len(named) > MaxKeys {
		named = slices.DeleteFunc(named, e.IsRevoked)
	}
	if len(named) > MaxKeys {
		unnamed = append(unnamed, placeholder(named[MaxKeys:]))
		named = named[:MaxKeys]
	}
	keys := slices.Concat(named, e.newest(unnamed))
	for n, key := range keys {
		if !e.AnsweredFor.IsZero() && !key.FoundAt.After(e.AnsweredFor) {
			keys[n].Unconfirmed = false
		}
	}
	return keys
}

// placeholder returns one entry for many keys. Revoking its fingerprint says that the operator has heard of them.
func placeholder(keys []record.ForeignKey) record.ForeignKey {
	var fingerprints []string
	for _, key := range keys {
		fingerprints = append(fingerprints, key.Fingerprint)
	}
	return record.ForeignKey{
		Fingerprint: Digest([]byte(strings.Join(record.Union(fingerprints), "\n"))),
		Unnamed:     len(keys),
		File:        keys[0].File,
		FoundAt:     keys[0].FoundAt,
		Unconfirmed: keys[0].Unconfirmed,
	}
}

// newest returns the one placeholder to keep. None gives way to one that is revoked, or to one that is less certain.
func (e Evidence) newest(placeholders []record.ForeignKey) []record.ForeignKey {
	if len(placeholders) == 0 {
		return nil
	}
	kept := placeholders[0]
	for _, next := range placeholders[1:] {
		switch {
		case e.IsRevoked(next) || next.Fingerprint == kept.Fingerprint:
		case e.IsRevoked(kept):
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

// Open returns the remembered keys that are still a problem, and those that may become one.
func (e Evidence) Open() (confirmed, unconfirmed []record.ForeignKey) {
	for _, key := range e.Remembered {
		switch {
		case e.IsRevoked(key) || e.HasHad(key.Fingerprint):
		case key.Unconfirmed:
			unconfirmed = append(unconfirmed, key)
		default:
			confirmed = append(confirmed, key)
		}
	}
	return confirmed, unconfirmed
}

// RevocableNames returns the names by which a list may revoke a copy's keys and its foreign ones. A foreign key has only
// the name that it was first given, or planting it again under a revoked ID would end its problem.
func RevocableNames(foreign []record.ForeignKey, copied []jwks.Key) (names []publickey.Ref) {
	isNamed := map[string]bool{}
	for _, key := range foreign {
		if !isNamed[key.Fingerprint] {
			names = append(names, key.Ref())
		}
		isNamed[key.Fingerprint] = true
	}
	return append(names, slices.DeleteFunc(revocation.Refs(copied), func(key publickey.Ref) bool { return isNamed[key.Fingerprint] })...)
}
