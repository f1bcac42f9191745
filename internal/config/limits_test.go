package config

import (
	"fmt"
	"strings"
	"testing"
)

// repeated returns the items of a flow list, with a number in place of each #.
func repeated(item string, count int) string {
	var items strings.Builder
	for i := range count {
		items.WriteString(strings.ReplaceAll(item, "#", fmt.Sprint(i)) + ", ")
	}
	return items.String()
}

func TestTheLimitsOfOneEntry(t *testing.T) {
	t.Parallel()
	const first = header + "- url: https://a.example\n  "
	const source = first + "sources: [{file: {path: a}}]\n  "
	const template = header + "issuerTemplates:\n- url: https://a.example/{uid}\n  objects: {kind: Secret, key: a}\n  "
	for _, test := range []struct {
		content, item string
		most          int
		want          string
	}{
		{first + "sources: [%s]", "{file: {path: a#}}", 1000, "sources: 1001 sources are over the limit of 1000"},
		{source + "additionalURLs: [%s]", "'https://h#.example'", 1999, "additionalURLs: 2001 URLs are over the limit of 2000"},
		{source + "additionalURLs: [%s]", "'https://h#.example/#'", 222, "448 paths under each of 224 host names, over the limit of 100000"},
		{
			source + "additionalURLs: [" + repeated("'https://a.example/#'", 999) + "]\n  hosts: [%s]", "h#.example", 49,
			"2000 paths under each of 51 host names, over the limit of 100000",
		},
		{template + "hosts: [%s]", "h#.example", 249, "hosts: would answer at 2 paths under each of 251 host names, over the limit of 500 "},
		{
			source + "extraMetadata: {a: " + strings.Repeat("x", 1<<20-3) + "}\n  additionalURLs: [%s]", "'https://a.example/#'", 31,
			"in the documents of 33 URLs are over the limit of 32 MiB",
		},
	} {
		if _, err := load("fleet.yaml", fmt.Sprintf(test.content, repeated(test.item, test.most))); err != nil {
			t.Errorf("%d of %s: %v", test.most, test.item, err)
		}
		_, err := load("fleet.yaml", fmt.Sprintf(test.content, repeated(test.item, test.most+1)))
		if !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestEachRouteIsListedOnce(t *testing.T) {
	urls := "additionalURLs: [https://a.example/x, " + repeated("'https://h#.example'", 10) + "]"
	named, implicit := mustParse(t, header+entry("https://a.example", urls, "hosts: [svc]"))[0].Routes()
	// Each of 12 URLs has 2 routes, and svc has all 4 paths. Each of the 10 other hosts may also get those of /x.
	if len(named) != 12*2+4 || len(implicit) != 10*2 {
		t.Errorf("got %d named and %d implicit routes", len(named), len(implicit))
	}
}
