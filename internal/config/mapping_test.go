package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

func TestAMappingHasTheFieldsThatTheYAMLLibraryFinds(t *testing.T) {
	const anchors = "- &a {x: a, y: a}\n- &b {y: b, z: b}\n- &c {<<: *a, x: c}\n- &name x\n- "
	for _, mapping := range []string{
		"{<<: *a}", "{x: own, <<: *a}", "{<<: *a, x: own}", "{<<: [*a, *b]}", "{<<: [*b, *a]}", "{<<: [*c, *b]}", "{<<: {x: inline}}",
		"{<<: *a, x: null}", "{'<<': text}", "{*name : aliased}", "{1: number, true: flag}", "{<<: []}",
		"{<<: text}", "{<<: [*name]}", "{x: 1, x: 2}", "{[x]: 1}",
	} {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(anchors+mapping), &document); err != nil {
			t.Fatal(mapping, err)
		}
		node := document.Content[0].Content[4]
		var want map[string]yaml.Node
		err := node.Decode(&want)

		got := value{decoder: &decoder{}, node: node}.mapping()

		isSame := maps.EqualFunc(got.fields, want, func(a *yaml.Node, b yaml.Node) bool { return a.Value == b.Value })
		if (err != nil) != (len(got.faults) > 0) || err == nil && !isSame {
			t.Errorf("%s has the fields %v and the faults %v; the library finds %v and %v", mapping, got.fields, got.faults, want, err)
		}
	}
}

func TestASlipInOneEntryLeavesTheOthersTheirURLsAndRevocations(t *testing.T) {
	for slip, fault := range map[string]string{
		"url: 'https://a.example'":     "already defined",
		"<<: *a":                       "inside its own anchor",
		"extraMetadata: &m {self: *m}": "is an alias inside its own anchor",
	} {
		entries, err := Parse("fleet.yaml", []byte(`{apiVersion: issuer-discovery/v1, kind: Configuration, issuers: [
 &a {url: 'https://a.example', sources: [{file: {path: a}}], `+slip+`},
 {<<: *a, url: 'https://b.example', revokedKeyIDs: [leaked]}]}`))
		if err != nil || len(entries) != 2 {
			t.Fatalf("with %s: %d entries, and %v", slip, len(entries), err)
		}
		if !strings.Contains(fmt.Sprint(entries[0].Err), fault) {
			t.Errorf("with %s, the first entry's fault is %v", slip, entries[0].Err)
		}
		if second := entries[1]; !slices.Equal(second.URLs, []issuerurl.Address{"https://b.example"}) || len(second.RevokedKeyIDs) != 1 {
			t.Errorf("with %s, the second entry has %q and revokes %v", slip, second.URLs, second.RevokedKeyIDs)
		}
	}
}
