package config

import (
	"maps"
	"testing"

	"go.yaml.in/yaml/v4"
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

		got := value{decoder: &decoder{}, node: node}.object()

		isSame := maps.EqualFunc(got.fields, want, func(a *yaml.Node, b yaml.Node) bool { return a.Value == b.Value })
		if (err != nil) != (len(got.faults) > 0) || err == nil && !isSame {
			t.Errorf("%s has the fields %v and the faults %v; the library finds %v and %v", mapping, got.fields, got.faults, want, err)
		}
	}
}
