package config

import (
	"fmt"
	"slices"
	"testing"
)

func admit(t *testing.T, content string, running []*Issuer) List {
	t.Helper()
	entries, err := Parse("fleet.yaml", []byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return Admit(entries, AddRevocations(entries, running, 0), nil)
}

func TestAnEntryThatHasNotChangedKeepsItsPointer(t *testing.T) {
	const template = "issuerTemplates:\n- {url: 'https://t.example/{uid}', objects: {kind: Secret, key: a}}\n"
	running := mustParse(t, everyField+entry("https://a.example")+entry("https://b.example")+template)
	edited := everyField + entry("https://a.example", "keyRetention: 1h", "hosts: [c.example]") + entry("https://b.example") + template
	list := admit(t, edited, running)
	for i, want := range []bool{true, false, true, true} {
		if same := list.Issuers[i] == running[i]; same != want {
			t.Errorf("issuer %d has the same pointer: %v, want %v", i, same, want)
		}
	}
}

func TestAChainOfRefusalsTakesFewPasses(t *testing.T) {
	const issuers = 200
	before := header
	after := header
	for i := range issuers {
		id := fmt.Sprint("id: c", i)
		before += entry(fmt.Sprint("https://a.example/", i), id)
		// Each wants the URL of the next, and the last one is invalid, so it keeps its own.
		after += entry(fmt.Sprint("https://a.example/", i+1), id)
	}
	running := mustParse(t, before)
	entries, _ := Parse("fleet.yaml", []byte(after+"  typo: 1\n"))
	asked := 0
	list := Admit(entries, running, func(Entry) ([]Claim, error) {
		asked++
		return nil, nil
	})
	if !slices.Equal(list.Issuers, running) || len(list.Invalid) != issuers {
		t.Errorf("%d entries are invalid, want all to stay as they were", len(list.Invalid))
	}
	if asked > 10*issuers {
		t.Errorf("the claims of %d entries were worked out %d times", issuers, asked)
	}
}
