package foreign

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// maxIDLength is how much is shown of an ID that a stranger has chosen.
const maxIDLength = 64

// Describe says what has happened in a copy, and what to do about it.
func Describe(d destination.Address, key record.ForeignKey) string {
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
	found := fmt.Sprintf("%s held %s at %s", d, what, timestamp.Format(key.FoundAt))
	if key.Unconfirmed {
		return found + "; that is a foreign key unless a source lists it, which is yet to be known"
	}
	return "foreign key: " + found + ", which no source has listed, and which relying parties may still trust; " +
		"find out who can write there, and " + fix
}

// DescribeAll is Describe for each key.
func DescribeAll(d destination.Address, keys []record.ForeignKey) (messages []string) {
	for _, key := range keys {
		messages = append(messages, Describe(d, key))
	}
	return messages
}

// DisplayID returns a short word in ASCII that is no secret, and that has no meaning in a revocation list.
func DisplayID(id string) string {
	plain := func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("-_.:/+=@", r) {
			return r
		}
		return '?'
	}
	return strings.Map(plain, fmt.Sprintf("%.*s", maxIDLength, sanitize.Redact(id)))
}

// DisplayIDs is for the keys by which a copy differs, if a stranger has chosen some of them.
func DisplayIDs(ids []string) (shown []string) {
	for _, id := range ids[:min(len(ids), MaxKeys)] {
		shown = append(shown, DisplayID(id))
	}
	return shown
}
