package config

import (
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
