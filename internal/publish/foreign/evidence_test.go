package foreign

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

var foundAt = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// entries makes keys of words. One that ends in ? is unconfirmed, and one that starts with + is a placeholder.
func entries(words string) (keys []record.ForeignKey) {
	for word := range strings.FieldsSeq(words) {
		key := record.ForeignKey{Fingerprint: strings.Trim(word, "?"), Unconfirmed: strings.HasSuffix(word, "?"), FoundAt: foundAt}
		if word[0] == '+' {
			key.Unnamed = 1
		}
		keys = append(keys, key)
	}
	return keys
}

func TestWhichKeysAreForeign(t *testing.T) {
	for name, c := range map[string]struct {
		remembered, sighted, revoked string
		answeredFor                  time.Time
		want, wantProblems           string
	}{
		"a stranger's":             {sighted: "a? a?", answeredFor: foundAt, want: "a", wantProblems: "a"},
		"the issuer's":             {sighted: "own?", answeredFor: foundAt},
		"a source is silent":       {sighted: "a?", want: "a?"},
		"a mirror may be behind":   {sighted: "a?", answeredFor: foundAt.Add(-time.Second), want: "a?"},
		"the sources have spoken":  {remembered: "a?", answeredFor: foundAt, want: "a", wantProblems: "a"},
		"repaired, and silent":     {remembered: "a", want: "a", wantProblems: "a"},
		"planted again":            {remembered: "a", sighted: "a?", want: "a", wantProblems: "a"},
		"listed later":             {remembered: "own a", want: "a", wantProblems: "a"},
		"revoked":                  {remembered: "a b", revoked: "a", want: "a b", wantProblems: "b"},
		"another flood":            {remembered: "+a", sighted: "+b?", want: "+b", wantProblems: "+b"},
		"a revoked flood again":    {remembered: "+b", sighted: "+a?", revoked: "+a", want: "+b", wantProblems: "+b"},
		"a flood after a revoking": {remembered: "+a", sighted: "+b?", revoked: "+a", want: "+b?"},
	} {
		e := Evidence{
			Remembered:  entries(c.remembered),
			Sighted:     entries(c.sighted),
			HasHad:      func(fingerprint string) bool { return fingerprint == "own" },
			Revoked:     strings.Fields(c.revoked),
			AnsweredFor: c.answeredFor,
		}
		e.Remembered = e.Judge()
		problems, _ := e.Open()
		if !slices.Equal(e.Remembered, entries(c.want)) || !slices.Equal(problems, entries(c.wantProblems)) {
			t.Errorf("%s: remembered %+v, with the problems %+v", name, e.Remembered, problems)
		}
	}
}

func TestAFloodPushesOutNoKeyAndOutlastsTheNamedOnes(t *testing.T) {
	e := Evidence{
		Remembered:  entries("first spent"),
		Revoked:     []string{"spent"},
		HasHad:      func(string) bool { return false },
		AnsweredFor: foundAt,
	}
	for n := range 5000 {
		e.Sighted = append(e.Sighted, entries(fmt.Sprint(n, "?"))...)
	}
	keys := e.Judge()
	if len(keys) != MaxKeys+1 || keys[0].Fingerprint != "first" || keys[MaxKeys].Unnamed != 5001-MaxKeys {
		t.Fatalf("remembered %+v", keys)
	}
	e.Remembered = keys
	if again := e.Judge(); !slices.Equal(again, keys) {
		t.Errorf("a second look at the same file gives %+v", again)
	}
	for _, key := range keys[:MaxKeys] {
		e.Revoked = append(e.Revoked, key.Fingerprint)
	}
	if problems, _ := e.Open(); len(problems) != 1 {
		t.Errorf("with the named keys revoked, the problems are %+v", problems)
	}
}
