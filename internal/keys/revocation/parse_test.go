package revocation

import (
	"slices"
	"strings"
	"testing"
)

// texts leaves out the comments.
func texts(entries []Entry) (all []string) {
	for _, e := range entries {
		if !e.Comment {
			all = append(all, e.Text)
		}
	}
	return all
}

func TestAListReadsAsPeopleSaveIt(t *testing.T) {
	for _, content := range []string{
		"a\n-b_\n", "a\n-b_", "\ufeffa\r\n-b_\r\n", "a\r-b_\r", "# leaked\n\n  a  # on Monday\n\t-b_\u00a0\n", "a#leaked on Monday\n-b_ #",
		"\xff\xfea\x00\r\x00\n\x00-\x00b\x00_\x00",
	} {
		entries, err := ParseFile("revoked", []byte(content), true)
		if err != nil || !slices.Equal(texts(entries), []string{"a", "-b_"}) {
			t.Errorf("%q gives %+v, %v", content, entries, err)
		}
	}
}

func TestABadLineIsAnErrorThatDoesNotQuoteItAndCostsNoOtherLine(t *testing.T) {
	for _, line := range []string{
		"- secret", "secret,other", `"secret"`, "kid: secret", "secret -> other", "other secret#x", "secret\u200b", "s\x00e\x00secret",
		"secret\xff", "-----BEGIN PRIVATE KEY----- secret", "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.secret",
	} {
		entries, err := ParseFile("revoked", []byte("a\n"+line+"\nb\n"), true)
		if err == nil || !strings.HasPrefix(err.Error(), "revoked: line 2 ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives the error %v", line, err)
		}
		if !slices.Equal(texts(entries), []string{"a", "b"}) {
			t.Errorf("%q leaves %+v of the other lines", line, entries)
		}
	}
}

func TestALineThatMayBeHalfWrittenWaits(t *testing.T) {
	entries, err := ParseFile("revoked", []byte("key-7\nkey-1"), false)
	if err != nil || !slices.Equal(texts(entries), []string{"key-7"}) {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestAKeyIDMayResembleAToken(t *testing.T) {
	for _, id := range []string{"ZXlKzm02iqwab0GexifHaxv7H6N8QaEepGrdakjYlHQ", "eyJhbGciOiJSUzI1NiJ9.production", "LS0tLS1CRUdJT-2026"} {
		if err := Check(id); err != nil {
			t.Errorf("%s %v", id, err)
		}
	}
}

func TestAnAnnotationHasSeparatorsAndComments(t *testing.T) {
	for value, want := range map[string][]string{
		"a, b":                      {"a", "b"},
		"a\r\nb\n":                  {"a", "b"},
		`["a", "b"]`:                {"a", "b"},
		"old # replaced by new":     {"old"},
		"old#replaced by new\nnext": {"old", "next"},
		"# old, new":                nil,
	} {
		entries, ok := ParseAnnotation("the annotation", value)
		if !ok || !slices.Equal(texts(entries), want) {
			t.Errorf("%q gives %+v, %t", value, entries, ok)
		}
	}
	entries, ok := ParseAnnotation("the annotation", "a b\u200b")
	if ok || !slices.Equal(texts(entries), []string{"a"}) {
		t.Errorf("an invisible character gives %+v, %t", entries, ok)
	}
}
