package publish

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

var foundAt = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// entries makes keys of words. One that ends in ? is unconfirmed, and one that starts with + is a stand-in.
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
		e := evidence{
			remembered:  entries(c.remembered),
			sighted:     entries(c.sighted),
			hasHad:      func(fingerprint string) bool { return fingerprint == "own" },
			revoked:     strings.Fields(c.revoked),
			answeredFor: c.answeredFor,
		}
		e.remembered = e.judge()
		problems, _ := e.open()
		if !slices.Equal(e.remembered, entries(c.want)) || !slices.Equal(problems, entries(c.wantProblems)) {
			t.Errorf("%s: remembered %+v, with the problems %+v", name, e.remembered, problems)
		}
	}
}

func TestAFloodPushesOutNoKeyAndOutlastsTheNamedOnes(t *testing.T) {
	e := evidence{
		remembered:  entries("first spent"),
		revoked:     []string{"spent"},
		hasHad:      func(string) bool { return false },
		answeredFor: foundAt,
	}
	for n := range 5000 {
		e.sighted = append(e.sighted, entries(fmt.Sprint(n, "?"))...)
	}
	keys := e.judge()
	if len(keys) != maxForeignKeys+1 || keys[0].Fingerprint != "first" || keys[maxForeignKeys].Unnamed != 5001-maxForeignKeys {
		t.Fatalf("remembered %+v", keys)
	}
	e.remembered = keys
	if again := e.judge(); !slices.Equal(again, keys) {
		t.Errorf("a second look at the same file gives %+v", again)
	}
	for _, key := range keys[:maxForeignKeys] {
		e.revoked = append(e.revoked, key.Fingerprint)
	}
	if problems, _ := e.open(); len(problems) != 1 {
		t.Errorf("with the named keys revoked, the problems are %+v", problems)
	}
}
