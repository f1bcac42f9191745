package api

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

const chartReadme = `# The issuer-discovery chart

[Running in a cluster](../../docs/in-cluster.md) says how to install it. This table is made from the comments in
values.yaml.

| Value | Default | Meaning |
|---|---|---|
`

func TestTheChartsReferenceHasEveryValue(t *testing.T) {
	content, err := os.ReadFile("../../deploy/chart/values.yaml")
	var document yaml.Node
	if err != nil || yaml.Unmarshal(content, &document) != nil {
		t.Fatal("values.yaml can't be read:", err)
	}
	const path = "../../deploy/chart/README.md"
	want := chartReadme + valueRows(t, "", document.Content[0])
	if *update {
		err = os.WriteFile(path, []byte(want), 0o600)
	}
	if got, _ := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is out of step with values.yaml; run make generate (%v)", path, err)
	}
}

// valueRows gives a row to each value that has a comment, and looks inside the others.
func valueRows(t *testing.T, prefix string, mapping *yaml.Node) (rows string) {
	for n := 0; n < len(mapping.Content); n += 2 {
		name := prefix + mapping.Content[n].Value
		comment := mapping.Content[n].HeadComment
		node := mapping.Content[n+1]
		if comment == "" && len(node.Content) > 0 {
			rows += valueRows(t, name+".", node)
			continue
		}
		var value any
		err := node.Decode(&value)
		encoded, _ := json.Marshal(value)
		if err != nil || comment == "" {
			t.Errorf("%s needs a comment above it (%v)", name, err)
		}
		rows += fmt.Sprintf("| `%s` | `%s` | %s |\n", name, encoded, strings.Join(strings.Fields(strings.ReplaceAll(comment, "#", "")), " "))
	}
	return rows
}
