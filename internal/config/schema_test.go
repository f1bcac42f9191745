package config

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../../docs/configuration.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	const a = "https://a.example"
	cases := map[string]bool{
		everyField:         true,
		everyTemplateField: true,
		templates("namespaces: []; url: 'https://h/{uid}'"): false,
		header + entry(a): true,
		string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]): true,

		header:                                          false,
		header + "- url: " + a:                          false,
		header + entry("http://a.example"):              false,
		header + entry(a+"?x"):                          false,
		header + entry(a, "keyRetention: 7d"):           false,
		header + entry(a, "revokedKeyIDs: id"):          false,
		header + entry(a, "extraMetadata: {issuer: x}"): false,
		header + "- url: " + a + "\n  sources: [{file: {path: a}, apiserver: {}}]": false,
	}
	for _, field := range append(entryFields(), templateFields()...) {
		cases[header+entry(a, "extraMetadata: {"+field+": x}")] = false
	}
	// Every field is known to both, and neither takes it misspelt.
	for _, content := range []string{everyField, everyTemplateField} {
		for _, field := range regexp.MustCompile(`\w+:[ \n]`).FindAllStringIndex(content, -1) {
			if !strings.HasPrefix(content[field[0]:], "claims_supported") {
				cases[content[:field[0]]+"x"+content[field[0]:]] = false
			}
		}
	}
	for content, valid := range cases {
		encoded, err := yaml.YAMLToJSON([]byte(content))
		if err != nil {
			t.Fatal(err)
		}
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		schemaErr := schema.Validate(document)
		if _, parseErr := load("fleet.yaml", content); (schemaErr == nil) != valid || (parseErr == nil) != valid {
			t.Errorf("%s\nvalid is %t, but the schema says %v and the parser %v", content, valid, schemaErr, parseErr)
		}
	}
}
