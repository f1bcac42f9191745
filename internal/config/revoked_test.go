package config

import (
	"slices"
	"strings"
	"testing"
)

func TestARevocationListReadsAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	for _, content := range []string{
		"a\n-b_\n", "a\n-b_", "\ufeffa\r\n-b_\r\n", "a\r-b_\r", "# leaked\n\n  a  # on Monday\n\t-b_\u00a0\n",
		"\xff\xfea\x00\r\x00\n\x00-\x00b\x00_\x00",
	} {
		if ids, err := ParseRevoked("revoked", []byte(content)); err != nil || !slices.Equal(ids, []string{"a", "-b_"}) {
			t.Errorf("%q gives %q, %v", content, ids, err)
		}
	}
}

func TestALineThatCouldMatchNoKeyIsAnErrorThatDoesNotQuoteIt(t *testing.T) {
	for _, line := range []string{
		"- secret", "secret,other", `"secret"`, "kid: secret", "secret\u200b", "s\x00e\x00secret", "secret\xff",
		"-----BEGIN PRIVATE KEY----- secret", "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.secret",
	} {
		ids, err := ParseRevoked("revoked", []byte("a\n"+line+"\nb\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "revoked: line 2 ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives the error %v", line, err)
		}
		if !slices.Equal(ids, []string{"a", "b"}) {
			t.Errorf("%q leaves %q of the other lines", line, ids)
		}
	}
}

func TestAnIDOrAKeyIDMayResembleATokenButNotBeOne(t *testing.T) {
	for id, valid := range map[string]bool{
		"eyJhbGciOiJSUzI1NiJ9.production":                true,
		"LS0tLS1CRUdJT-2026":                             true,
		"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.signature": false,
	} {
		if ids, err := ParseRevoked("revoked", []byte(id)); (err == nil) != valid || slices.Contains(ids, id) != valid {
			t.Errorf("the key ID %s gives %q, %v", id, ids, err)
		}
		if _, err := load("fleet.yaml", header+entry("https://a.example", "id: "+id)); (err == nil) != valid {
			t.Errorf("the id %s gives %v", id, err)
		}
	}
}

func TestAKeyIDThatStartsLikeATokenInBase64CanBeRevoked(t *testing.T) {
	const id = "ZXlKzm02iqwab0GexifHaxv7H6N8QaEepGrdakjYlHQ"
	if ids, err := ParseRevoked("revoked", []byte(id)); err != nil || !slices.Equal(ids, []string{id}) {
		t.Errorf("a list gives %q, %v", ids, err)
	}
	if ids, ok := SplitRevoked(id); !ok || !slices.Equal(ids, []string{id}) {
		t.Errorf("an annotation gives %q, %t", ids, ok)
	}
}
