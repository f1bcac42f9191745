// Package revocation reads revocation lists, and says which keys their entries name. It does no I/O.
//
// Get entries from [ParseFile] or [ParseAnnotation], index them with [NewList], and ask [List.Match].
package revocation

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// Text names a key if it holds this many characters from either end of the key's fingerprint. Both are 96 bits.
const base64End, hexEnd = 16, 24

// List is a set of entries that can be searched by key. Nothing changes one, so any number of issuers can share it.
// A nil List is empty.
type List struct {
	entries []Entry
	// byID has the positions of the entries with each text. byName has those with a #, by the text before it.
	byID, byName map[string][]int
	// spellings has each entry in the forms in which fingerprints are sought.
	spellings textIndex
	comments  textIndex
}

// NewList returns nil for no entries.
func NewList(entries ...Entry) *List {
	if len(entries) == 0 {
		return nil
	}
	l := &List{entries: entries, byID: make(map[string][]int, len(entries)), byName: map[string][]int{}}
	var spellings, comments textBuilder
	for n, e := range entries {
		if e.Comment {
			comments.add(n, e.Text)
			continue
		}
		name, _, hasHash := strings.Cut(e.Text, "#")
		if !e.ByFingerprint {
			l.byID[e.Text] = append(l.byID[e.Text], n)
		}
		if hasHash && !e.ByFingerprint {
			l.byName[name] = append(l.byName[name], n)
		}
		if len(name) < base64End || strings.ContainsAny(name, separators+" \t\r\n") {
			continue
		}
		spellings.add(n, strings.ReplaceAll(strings.ReplaceAll(name, "+", "-"), "/", "_"))
		for run := range strings.FieldsFuncSeq(strings.ReplaceAll(name, ":", ""), isNotHex) {
			if len(run) >= hexEnd {
				spellings.add(n, strings.ToLower(run))
			}
		}
	}
	l.spellings = spellings.index()
	l.comments = comments.index()
	return l
}

func isNotHex(r rune) bool { return !strings.ContainsRune("0123456789abcdefABCDEF", r) }

// Named returns the list with one entry, such as the value of --kid.
func Named(text string) *List { return NewList(Entry{Text: text}) }

// Entries returns what the list was made of. The caller must not change it.
func (l *List) Entries() []Entry {
	if l == nil {
		return nil
	}
	return l.entries
}

// NotIn returns those of the list's entries whose text another lacks, without the comments.
func (l *List) NotIn(other *List) (entries []Entry) {
	for _, e := range l.Entries() {
		if !e.Comment && (other == nil || other.byID[e.Text] == nil) {
			entries = append(entries, e)
		}
	}
	return entries
}

// Match returns those of one issuer's keys that an entry names.
func (l *List) Match(keys []publickey.Ref) (named []publickey.Ref) {
	if l == nil {
		return nil
	}
	for _, key := range keys {
		if len(l.naming(key, keys)) > 0 {
			named = append(named, key)
		}
	}
	return named
}

// naming returns the positions of the entries that name a key, which is one of all.
func (l *List) naming(key publickey.Ref, all []publickey.Ref) []int {
	positions := slices.Clone(l.byName[key.ID])
	for _, end := range fingerprintEnds(key.Fingerprint) {
		positions = append(positions, l.spellings.holding(end)...)
	}
	// An entry such as did:web:example.com#key-1 has no comment if that is a key's whole ID.
	positions = slices.DeleteFunc(positions, func(n int) bool {
		text := l.entries[n].Text
		return strings.Contains(text, "#") && slices.ContainsFunc(all, func(other publickey.Ref) bool { return other.ID == text })
	})
	return append(positions, l.byID[key.ID]...)
}

// digestOf returns nil for text that is no fingerprint.
func digestOf(fingerprint string) []byte {
	digest, err := base64.RawURLEncoding.DecodeString(fingerprint)
	if err != nil || len(digest) != sha256.Size {
		return nil
	}
	return digest
}

func fingerprintEnds(fingerprint string) []string {
	digest := digestOf(fingerprint)
	if digest == nil {
		return nil
	}
	inHex := hex.EncodeToString(digest)
	return []string{fingerprint[:base64End], fingerprint[len(fingerprint)-base64End:], inHex[:hexEnd], inHex[len(inHex)-hexEnd:]}
}

// Refs returns the names of keys, such as those of a jwks.Set.
func Refs[K interface {
	ID() string
	Fingerprint() string
}](keys []K) []publickey.Ref {
	refs := make([]publickey.Ref, len(keys))
	for i, key := range keys {
		refs[i] = publickey.Ref{ID: key.ID(), Fingerprint: key.Fingerprint()}
	}
	return refs
}
