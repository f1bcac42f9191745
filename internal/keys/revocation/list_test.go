package revocation

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// key returns one whose fingerprint has both of the characters in which the two kinds of base64 differ, near either end.
func key(id string) (ref publickey.Ref, digest []byte) {
	sum := sha256.Sum256([]byte(id))
	copy(sum[3:], "\xfb\xff\xbf")
	copy(sum[24:], "\xfb\xff\xbf")
	return publickey.Ref{ID: id, Fingerprint: base64.RawURLEncoding.EncodeToString(sum[:])}, sum[:]
}

func parse(t *testing.T, content string) *List {
	t.Helper()
	entries, _ := ParseFile("revoked", []byte(content), true)
	return NewList(entries...)
}

func TestWhichKeysALineNames(t *testing.T) {
	a, digest := key("signer-2026-01-01-0001")
	b, _ := key("signer-2026-01-01-0002")
	did, _ := key("did:web:example.com")
	fragment, _ := key("did:web:example.com#key-1")
	inHex := hex.EncodeToString(digest)
	type keys = []publickey.Ref
	for name, c := range map[string]struct {
		line string
		want keys
	}{
		"an ID":                             {a.ID, keys{a}},
		"the start that two IDs share":      {a.ID[:len(a.ID)-1], nil},
		"an ID with a prefix":               {"kid=" + a.ID, nil},
		"a fingerprint":                     {a.Fingerprint, keys{a}},
		"without its last character":        {a.Fingerprint[:42], keys{a}},
		"without its first character":       {a.Fingerprint[1:], keys{a}},
		"without one in the middle":         {a.Fingerprint[:20] + a.Fingerprint[21:], keys{a}},
		"its first 16 characters":           {a.Fingerprint[:16], keys{a}},
		"its first 15 characters":           {a.Fingerprint[:15], nil},
		"its last 16 characters":            {a.Fingerprint[27:], keys{a}},
		"its middle":                        {a.Fingerprint[1:42], nil},
		"in lower case":                     {strings.ToLower(a.Fingerprint), nil},
		"after sha256:":                     {"sha256:" + a.Fingerprint, keys{a}},
		"after kid=":                        {"kid=" + a.Fingerprint, keys{a}},
		"in standard base64":                {base64.StdEncoding.EncodeToString(digest), keys{a}},
		"in hex":                            {"sha256:" + inHex, keys{a}},
		"in hex with colons":                {strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":"), keys{a}},
		"its last 24 hex digits":            {inHex[40:], keys{a}},
		"its first 23 hex digits":           {inHex[:23], nil},
		"two that ran together":             {a.Fingerprint + b.Fingerprint, keys{a, b}},
		"two with an arrow":                 {a.Fingerprint + " -> " + b.Fingerprint, nil},
		"another in the comment":            {a.Fingerprint + " # replaced by " + b.Fingerprint, keys{a}},
		"another in a comment with no gap":  {a.Fingerprint + "#" + b.Fingerprint, keys{a}},
		"only a comment":                    {"#" + a.Fingerprint, nil},
		"an ID with a #":                    {fragment.ID, keys{fragment}},
		"an ID with a #, and a comment":     {fragment.ID + " # leaked", keys{fragment}},
		"an ID, and a comment with no gap":  {did.ID + "#leaked", keys{did}},
		"an ID, and a comment of two words": {did.ID + "#key-1 leaked", keys{did}},
	} {
		if got := parse(t, c.line).Match(keys{a, b, did, fragment}); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q names %v, want %v", name, c.line, got, c.want)
		}
	}
}

func TestAFlagWithSeveralWordsNamesOnlyAKeyWithThatID(t *testing.T) {
	a, _ := key("my key")
	if got := Named(a.ID).Match([]publickey.Ref{a}); len(got) != 1 {
		t.Errorf("its own ID names %v", got)
	}
	if got := Named("not " + a.Fingerprint).Match([]publickey.Ref{a}); len(got) != 0 {
		t.Errorf("two words name %v", got)
	}
}

func TestWarningsGiveTheLineAndAnyTextThatIsNoSecret(t *testing.T) {
	old, _ := key("old-key")
	current, _ := key("current-key")
	const advice = " matches no known key; unless that key is long gone, correct its spelling"
	const glued = "revoked: line 1 ends in the ID of the published key current-key, but in a comment; to revoke it, give it a line of its own"
	for content, want := range map[string][]string{
		"old-key\nold-key\n" + old.Fingerprint[:20]: nil,
		"old-key # replaced by current-key":         nil,
		"#current-key":                              nil,
		"old-key # leaked on Mondayold-key":         nil,
		"old-key # leaked on Mondaycurrent-key":     {glued},
		"# leaked" + current.Fingerprint:            {glued},
		"old-key\n\nold-kye # a typo":               {"revoked: line 3 (old-kye)" + advice},
		"abcdef.0123456789abcdef":                   {"revoked: line 1" + advice},
		strings.Repeat("QUJD", 16):                  {"revoked: line 1" + advice},
		"-----BEGIN PRIVATE KEY-----\nc2VjcmV0":     {"revoked: line 2" + advice},
	} {
		audit := parse(t, content).Audit()
		audit.Add([]publickey.Ref{old, current}, []publickey.Ref{current})
		if got := audit.Warnings(); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", content, got, want)
		}
	}
}

func TestALongListWarnsOfItsLastLinesAndCountsTheRest(t *testing.T) {
	warnings := parse(t, strings.Repeat("gone\n", 99)+"typo").Audit().Warnings()
	if len(warnings) != 11 || !strings.Contains(warnings[9], "line 100 (typo)") || !strings.HasPrefix(warnings[10], "90 earlier entries") {
		t.Errorf("got %q", warnings)
	}
}

func TestAnEntryOfAnUnknownIssuerNamesAKeyOnlyByItsFingerprint(t *testing.T) {
	ref, _ := key("key-1")
	for text, want := range map[string]int{ref.ID: 0, ref.ID + "#leaked": 0, ref.Fingerprint: 1, ref.Fingerprint + "#leaked": 1} {
		if got := NewList(Entry{Text: text, ByFingerprint: true}).Match([]publickey.Ref{ref}); len(got) != want {
			t.Errorf("%q names %v, want %d keys", text, got, want)
		}
	}
}
