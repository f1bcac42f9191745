package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

const header = "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n"

const everyField = header + `- url: https://oidc.example.com/clusters/blue
  id: blue-1
  additionalURLs: [https://old.example.com]
  tokenIssuer: https://kubernetes.default.svc
  jwksURI: https://oidc.example.com/clusters/blue/keys.json
  hosts: [issuer-discovery.identity.svc]
  sources:
  - file: {path: keys/blue.pub} # relative to this file
  - apiserver: {kubeconfig: blue.kubeconfig, context: blue}
  - jwks: {url: "https://blue.internal.example/jwks", certificateAuthority: ca.crt}
  keyRetention: 24h
  revokedKeyIDs: [abc]
  extraMetadata: {claims_supported: [sub, iss]}
  publishTo: s3://oidc/clusters/blue
`

func entry(url string, fields ...string) string {
	return fmt.Sprintf("- url: %s\n  sources: [{file: {path: a.pub}}]\n", url) + "  " + strings.Join(fields, "\n  ") + "\n"
}

// load reads a file as a start does.
func load(path, content string) ([]*Issuer, error) {
	entries, err := Parse(path, []byte(content))
	list := Admit(entries, nil, nil)
	return list.Issuers, errors.Join(err, list.Errors())
}

func mustParse(t *testing.T, content string) []*Issuer {
	t.Helper()
	issuers, err := load("fleet.yaml", content)
	if err != nil {
		t.Fatal(err)
	}
	return issuers
}

func TestTheFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	want := []*Issuer{{
		ID:          "blue-1",
		URLs:        []issuerurl.Address{"https://oidc.example.com/clusters/blue", "https://old.example.com"},
		TokenIssuer: "https://kubernetes.default.svc",
		JWKSURI:     "https://oidc.example.com/clusters/blue/keys.json",
		Hosts:       []string{"issuer-discovery.identity.svc"},
		Sources: []Source{
			{File: filepath.Join(dir, "keys", "blue.pub")},
			{APIServer: &APIServer{Kubeconfig: filepath.Join(dir, "blue.kubeconfig"), Context: "blue"}},
			{JWKS: &JWKS{URL: "https://blue.internal.example/jwks", CertificateAuthority: filepath.Join(dir, "ca.crt")}},
		},
		KeyRetention:  24 * time.Hour,
		RevokedKeyIDs: []revocation.Entry{{Text: "abc", List: filepath.Join(dir, "fleet.yaml")}},
		ExtraMetadata: map[string]json.RawMessage{"claims_supported": json.RawMessage(`["sub","iss"]`)},
		PublishTo:     "s3://oidc/clusters/blue",
	}}
	compact, _ := yaml.YAMLToJSON([]byte(everyField))
	tabbed, _ := json.MarshalIndent(json.RawMessage(compact), "", "\t")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyField)
	for name, content := range map[string]string{
		"plain":            everyField,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(everyField, "\n", "\r\n"),
		"UTF-16":           utf16,
		"document markers": "# fleet\n---\n" + everyField + "---\n# nothing\n",
		"JSON":             string(compact),
		"JSON with tabs":   string(tabbed),
		"escaped slashes":  strings.ReplaceAll(string(compact), "/", `\/`),
	} {
		got, err := load(filepath.Join(dir, "fleet.yaml"), content)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got[0].RevokedKeyIDs[0].Line = 0
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMergedFieldsYieldToAnEntrysOwn(t *testing.T) {
	file := mustParse(t, header+`- &base
  url: https://a.example
  keyRetention: 1h
  sources: [{file: {path: a.pub}}]
- <<: *base
  url: https://b.example
- url: https://c.example
  <<: [{keyRetention: 2h}, *base]
`)
	for i, want := range []string{"https://a.example 1h0m0s", "https://b.example 1h0m0s", "https://c.example 2h0m0s"} {
		if got := fmt.Sprint(file[i].URLs[0], " ", file[i].KeyRetention); got != want {
			t.Errorf("entry %d is %s, want %s", i, got, want)
		}
	}
}

func TestValuesKeepTheirSpelling(t *testing.T) {
	issuer := mustParse(t, header+entry("https://a.example",
		"revokedKeyIDs: [007, 1e3, no]",
		"extraMetadata: {m: {day: 2024-01-02, big: 12345678901234567890, octal: 010, on: True, none: ~, word: no}}",
	))[0]
	if want := []string{"007", "1e3", "no"}; !slices.EqualFunc(issuer.RevokedKeyIDs, want, hasText) {
		t.Errorf("revoked %v, want %q", issuer.RevokedKeyIDs, want)
	}
	want := `{"big":12345678901234567890,"day":"2024-01-02","none":null,"octal":"010","on":true,"word":"no"}`
	if got := string(issuer.ExtraMetadata["m"]); got != want {
		t.Errorf("metadata %s, want %s", got, want)
	}
}

func TestAnyValidJSONIsReadAsJSON(t *testing.T) {
	issuer := mustParse(t, `{"apiVersion": "issuer-discovery/v1", "kind"
		: "Configuration", "issuers": [{"url": "https://a.example", "sources": [{"file": {"path": "a"}}], "jwksURI": null,
		"extraMetadata": {"m": ["\ud83d\ude00", "\\/", "a`+"\u0085\x7f"+`b", "1", "null",
			12345678901234567890, -1.5e3, true, null, {}, []]}}]}`)[0]
	want := "[\"\U0001F600\"," + `"\\/","a` + "\u0085\x7f" + `b","1","null",12345678901234567890,-1.5e3,true,null,{},[]]`
	if got := string(issuer.ExtraMetadata["m"]); got != want {
		t.Errorf("metadata %s, want %s", got, want)
	}
}

func TestOnlyADirectoryToPublishToStartsAtTheFile(t *testing.T) {
	for value, isDirectory := range map[string]bool{
		"out": true, "./~": true, "./s3:oidc": true, "a/b:/c": true,
		"s3://oidc": false, "s3:oidc": false, "S3:oidc": false, "arn:aws:s3:::oidc": false, "gs://oidc": false, "C:/oidc": true,
	} {
		want := value
		if isDirectory {
			want, _ = filepath.Abs(value)
		}
		got := mustParse(t, header+entry("https://a.example", fmt.Sprintf("publishTo: %q", value)))[0].PublishTo
		if got != want && filepath.Clean(got) != want {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}

func TestMistakesNameTheEntryAndTheField(t *testing.T) {
	const a, named = "https://a.example", "issuers[0] (https://a.example): "
	bomb := "extraMetadata:\n    a0: &a0 [" + strings.Repeat("x", 100_000) + "]"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("\n    a%d: &a%d [*a%d, *a%d]", i, i, i-1, i-1)
	}
	for _, test := range []struct{ content, want string }{
		{"", "fleet.yaml: is empty"},
		{header, "issuers: lists no issuer"},
		{"- a", "must be a mapping"},
		{"issuers: [", "is not valid YAML or JSON: line "},
		{header + "\t- url: a", "the file has tabs"},
		{strings.Replace(header, "v1", "v2", 1) + entry(a), `apiVersion: is "issuer-discovery/v2"; write apiVersion: issuer-discovery/v1`},
		{"```yaml\n" + everyField + "```\n", "has a Markdown code fence"},
		{"```json\n{\n\t\"issuers\": []\n}\n```\n", "has a Markdown code fence"},
		{"// fleet\n{}", "line 1 has a // or /* comment"},
		{"{\"issuers\": [\n/* none */]}", "line 2 has a // or /* comment"},
		{"{\"a\": \"https://a\", // b: c\n}", "line 1 has a // or /* comment"},
		{header + "// blue\n" + entry(a), "has a // or /* comment"},
		{`{"kind": "\ud83d"}`, "line 1: found invalid Unicode character"},
		{"{\"kind\": \"\\ud83d\\ude00\",\n\n\"kind\": 1}", `fleet.yaml:3: mapping key "kind" already defined`},
		{header + entry(a, "publishTo: ~/oidc"), named + `publishTo: "~/oidc" starts with ~`},
		{header + "- url: " + a + "\n  sources: [{file: {path: ~/a}}]", `file.path: "~/a" starts with ~`},
		{
			header + "- url: " + a + "\n  sources: [{apiserver: {kubeconfig: 'a" + string(filepath.ListSeparator) + "~me/b'}}]",
			`kubeconfig: "~me/b" starts with ~`,
		},
		{
			header + "- url: " + a + "\n  sources: [{jwks: {url: 'https://b', certificateAuthority: ~/a}}]",
			`certificateAuthority: "~/a" starts with ~`,
		},
		{header + entry(a) + "---\n" + header, "has a second document on line 7"},
		{header + entry(a, "keyretention: 1h"), "fleet.yaml:6: " + named + `unknown field "keyretention"`},
		{header + entry(a, "hosts: []", "hosts: []"), "fleet.yaml:7: " + named + `mapping key "hosts" already defined at line 6`},
		{header + entry(a) + "issuers: []", `mapping key "issuers" already defined`},
		{header + "- url: " + a, named + "sources: is required"},
		{header + "- sources: [{file: {path: a}}]", "issuers[0]: url: is required"},
		{header + entry("http://a.example"), `issuers[0]: url: "http://a.example" is not an https URL`},
		{header + entry(a, "id: ''"), named + "id: is required"},
		{header + entry(a, "id: 'blue '"), named + "id: must be at most 253 printable characters"},
		{
			header + entry(a, "id: 007") + entry("https://b.example", "id: '007'"),
			"fleet.yaml:9: issuers[1] (https://b.example): id: claims the id 007, as issuers[0] (https://a.example) does",
		},
		{header + entry(a, "keyRetention: 7d"), named + `keyRetention: "7d" is not a duration`},
		{header + entry(a, "keyRetention: -1h"), `"-1h" is not a duration`},
		{header + entry(a, "revokedKeyIDs: abc"), named + "revokedKeyIDs: must be a list"},
		{header + entry(a, "revokedKeyIDs: ['abc def']"), named + "revokedKeyIDs[0]: has more than one word"},
		{header + entry(a, "revokedKeyIDs: [!include ids]"), `has the YAML tag "!include"`},
		{header + entry(a, "hosts: ['https://b.example']"), named + "hosts[0]: "},
		{header + entry(a, "jwksURI: /keys"), named + "jwksURI: "},
		{header + entry(a, "additionalURLs: [https://a.example/]"), named + "additionalURLs: the issuers"},
		{header + entry(a, "extraMetadata: {Issuer: x}"), named + `extraMetadata: the extra metadata "Issuer" would replace`},
		{header + entry(a, "extraMetadata: {a: "+strings.Repeat("[", 33)+strings.Repeat("]", 33)+"}"), "nested deeper than the limit of 32"},
		{header + entry(a, "extraMetadata: &loop {a: *loop}"), "extraMetadata.a: is an alias inside its own anchor"},
		{header + entry(a, "extraMetadata: &loop {<<: [*loop, *loop, *loop]}"), "inside its own anchor"},
		{header + entry(a, bomb), "aliases expand past the limit"},
		{header + "- url: " + a + "\n  sources: [{file: a.pub}]", named + "sources[0].file: must be a mapping"},
		{header + "- url: " + a + "\n  sources: [{file: {paht: a}}]", named + `sources[0].file: unknown field "paht"`},
		{header + "- url: " + a + "\n  sources: [{file: {path: a}, apiserver: {}}]", "must have exactly one of"},
		{header + "- url: " + a + "\n  sources: [{apiserver: {kubeconfig: ''}}]", "sources[0].apiserver.kubeconfig: is empty"},
		{header + "- url: " + a + "\n  sources: [{jwks: {url: 'http://b'}}]", "sources[0].jwks.url: "},
		{
			header + entry(a) + entry("https://A.example:8443/"),
			"issuers[1] (https://A.example:8443/): claims the route a.example/.well-known/openid-configuration, " +
				"as issuers[0] (https://a.example) does",
		},
		{header + entry(a) + entry("https://b.example", "hosts: [a.example]"), "claims the route a.example/"},
		{
			header + entry(a) + entry("https://b.example", "jwksURI: https://a.example/openid/v1/jwks"),
			"claims the route a.example/openid/v1/jwks",
		},
	} {
		if _, err := load("fleet.yaml", test.content); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.300s\ngot %.500v\nwant %s", test.content, err, test.want)
		}
	}
}

func TestMistakesAreReportedTogetherUpToALimit(t *testing.T) {
	_, err := load("fleet.yaml", header+strings.Repeat(entry("http://a.example"), 100))
	if lines := strings.Split(err.Error(), "\n"); len(lines) != maxErrors+1 || !strings.Contains(lines[1], "issuers[1]") {
		t.Errorf("got %v", err)
	}
}

func TestTheLimitOnIssuers(t *testing.T) {
	t.Parallel()
	var issuers strings.Builder
	issuers.WriteString(header + "- {url: 'https://a.example', sources: &s [{file: {path: a}}]}\n")
	for i := range maxIssuers - 1 {
		fmt.Fprintf(&issuers, "- {url: 'https://a.example/%d', sources: *s}\n", i)
	}
	if _, err := load("fleet.yaml", issuers.String()); err != nil {
		t.Error(err)
	}
	if _, err := load("fleet.yaml", issuers.String()+"- {}\n"); !strings.Contains(fmt.Sprint(err), "over the limit of 100,000") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyField)
	f.Add(`{"issuers": [{"url": "\ud83d\ude00", "hosts": [1, null]}]}`)
	f.Add(header + "- &a {url: 'https://a.example', sources: [{apiserver: }]}\n- {<<: *a, url: 'https://b.example'}\n")
	f.Fuzz(func(t *testing.T, content string) {
		issuers, _ := load("fleet.yaml", content)
		owners := map[Route]*Issuer{}
		for _, issuer := range issuers {
			if err := render.Check(issuer.Documents()); err != nil || len(issuer.Sources) == 0 || len(issuer.URLs) == 0 {
				t.Fatalf("accepted an issuer that can't be served: %+v: %v", issuer, err)
			}
			named, _ := issuer.Routes()
			for _, r := range named {
				owners[r] = cmp.Or(owners[r], issuer)
				if owners[r] != issuer {
					t.Fatalf("two issuers have the route %v", r)
				}
			}
		}
		entries, _ := Parse("fleet.yaml", []byte(content))
		Admit(entries, AddRevocations(entries, issuers, 0), nil)
	})
}

func hasText(e revocation.Entry, text string) bool { return e.Text == text }

func TestAnIDMayResembleATokenButNotBeOne(t *testing.T) {
	for id, valid := range map[string]bool{
		"eyJhbGciOiJSUzI1NiJ9.production":                true,
		"LS0tLS1CRUdJT-2026":                             true,
		"eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.signature": false,
	} {
		if _, err := load("fleet.yaml", header+entry("https://a.example", "id: "+id)); (err == nil) != valid {
			t.Errorf("the id %s gives %v", id, err)
		}
	}
}
