package config

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// nested returns a flow list of anchors, each of which uses the one before it nine times. The last is *a9.
func nested(first, next string) string {
	anchors := "[&a0 " + first
	for i := 1; i <= 9; i++ {
		anchors += fmt.Sprintf(", &a%d "+next, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return anchors + "]"
}

func TestNestedAliasesAreRefusedWhereverTheyAre(t *testing.T) {
	const want = "aliases expand past the limit of 1000 times the file's size"
	for _, bomb := range []string{nested("[]", "[%s]"), nested("{a: b}", "{<<: [%s]}")} {
		for _, content := range []string{
			header + entry("https://a.example", "extraMetadata: {a: "+bomb+"}"),
			header + entry("https://a.example", "<<: "+bomb),
			header + entry("https://a.example", "stray: {revokedKeyIDs: "+bomb+"}"),
			header + entry("https://a.example", "? "+bomb, ": a"),
			header + entry("https://a.example") + "$schema: " + bomb,
		} {
			if _, err := load("fleet.yaml", content); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s\ngot %.300v", content, err)
			}
		}
		policies := "apiVersion: issuer-discovery/v1\nkind: ReviewPolicies\npolicies: " + bomb
		if _, err := ParsePolicies("policies.yaml", []byte(policies), true, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %.300v", policies, err)
		}
	}
}

func TestAnAliasInsideItsOwnAnchorIsNamedWhereverItIs(t *testing.T) {
	for field, want := range map[string]string{
		"id: *self":                 "id",
		"jwksURI: *self":            "jwksURI",
		"hosts: *self":              "hosts",
		"revokedKeyIDs: [*self]":    "revokedKeyIDs[0]",
		"extraMetadata: *self":      "extraMetadata",
		"extraMetadata: {*self: a}": "extraMetadata",
	} {
		_, err := load("fleet.yaml", header+"- &self {url: 'https://a.example', sources: [{file: {path: a}}], "+field+"}")
		want += ": is an alias inside its own anchor"
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s gives %s, want only %s", field, got, want)
		}
	}
}

func TestALargeFileHasAFixedLimitOnAliases(t *testing.T) {
	metadata := "extraMetadata: {a: &a " + strings.Repeat("x", 1<<20) + ", b: [" + strings.Repeat("*a,", 128) + "]}"
	if _, err := load("fleet.yaml", header+entry("https://a.example", metadata)); !strings.Contains(fmt.Sprint(err), "limit of 128 MiB") {
		t.Errorf("got %.300v", err)
	}
}

func TestManyEntriesCanMergeOneBlockOfDefaults(t *testing.T) {
	t.Parallel()
	for entries, revoked := range map[int]int{10_000: 5, 300: 300} {
		var file strings.Builder
		file.WriteString(header + "- url: https://a.example\n  <<: &defaults\n    sources: [{file: {path: a}}]\n    revokedKeyIDs:\n")
		for i := range revoked {
			fmt.Fprintf(&file, "    - %042dA\n", i)
		}
		for i := 1; i < entries; i++ {
			fmt.Fprintf(&file, "- {<<: *defaults, url: 'https://a.example/%d'}\n", i)
		}
		issuers := mustParse(t, file.String())
		if len(issuers) != entries || len(issuers[entries-1].RevokedKeyIDs) != revoked {
			t.Errorf("%d entries with %d revocations give %d issuers", entries, revoked, len(issuers))
		}
	}
}

func FuzzAMappingReadsAsTheLibraryReadsIt(f *testing.F) {
	for _, seed := range []string{
		"{a: &x {p: 1, q: 2}, b: &y {<<: *x, q: 3, r: 4}, <<: [*y, {p: 5, s: 6}], r: ~}",
		"{007: a, true: b, ~: c, 2024-01-02: d, !!binary YQ==: e, '<<': f, !tag g: h, 1.0: i}",
		"{a: &k b, *k : c}",
		"{a: 1, a: 2}",
		"{<<: {a: 1, a: 2}, a: 3}",
		"{<<: {a: 1}, <<: {b: 2}}",
		"{<<: a}",
		"{<<: }",
		"{a: &list [{b: 1}], <<: *list}",
		"{[a]: b}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		root, err := onlyDocument([]byte(content), "", 1<<20)
		if err != nil || root.Kind != yaml.MappingNode {
			return
		}
		var want map[string]yaml.Node
		wantErr := root.Decode(&want)
		got := value{decoder: &decoder{}, node: root}.mapping()
		// The library misses a key that is repeated through an alias or a tag.
		if gotErr := got.err(); gotErr != nil && strings.Contains(gotErr.Error(), "already defined") && strings.ContainsAny(content, "*!") {
			return
		}
		if (got.err() == nil) != (wantErr == nil) {
			t.Fatalf("got %v, and the library %v", got.err(), wantErr)
		}
		same := func(a *yaml.Node, b yaml.Node) bool { return a.Line == b.Line && a.Column == b.Column }
		if wantErr == nil && !maps.EqualFunc(got.fields, want, same) {
			t.Fatalf("got %v, and the library %v", got.fields, want)
		}
	})
}
