package config

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// parseRules takes each rule as its issuer's path and its prefix, with a space between them.
func parseRules(rules ...string) error {
	content := policiesHeader + "- name: p\n  audiences: [x]\n  allow:\n"
	for _, rule := range rules {
		path, prefix, _ := strings.Cut(rule, " ")
		content += fmt.Sprintf("  - {issuer: 'https://h/%s', namespace: n, serviceAccount: s, usernamePrefix: '%s'}\n", path, prefix)
	}
	_, err := ParsePolicies("p.yaml", []byte(content), true, nil)
	return err
}

func TestARuleForATemplateGivesEachClusterItsOwnPrefix(t *testing.T) {
	const collides = "would pass for the other's"
	for _, c := range []struct {
		rules []string
		want  string
	}{
		{[]string{"prod/{name} {name}:"}, ""},
		{[]string{"{namespace}/{name} c-{name}:{namespace}:x"}, ""},
		{[]string{"prod/{name} prod:{name}:", "dev/{name} dev:{name}:", "blue blue:"}, ""},
		{[]string{"prod/{name} prod-{name}:", "blue prod-:"}, ""},
		{[]string{"prod/{name} {name}:", "prod/blue blue:"}, ""},
		{[]string{"prod/blue prod:blue:", "prod/{name} prod:{name}:", "{namespace}/{name} {namespace}:{name}:"}, ""},

		{[]string{"prod/{name} "}, `write it as in "{name}:"`},
		{[]string{"prod/{name} prod:"}, "must have {name}"},
		{[]string{"prod/{name} {name}"}, "a colon after it"},
		{[]string{"{namespace}/{name} {name}:"}, `write it as in "{namespace}:{name}:"`},
		{[]string{"{namespace}/{name} {namespace}-{name}:"}, "must have {namespace}"},
		{[]string{"prod/{name} {namespace}:{name}:"}, "write its value instead"},
		{[]string{"blue {name}:"}, "write its value instead"},
		{[]string{"prod/{cluster} {cluster}:"}, "only the placeholders"},
		{[]string{"prod/c-{name} {name}:"}, "whole path segment"},
		{[]string{"prod/{name} {name}:", "blue blue:"}, collides},
		{[]string{"blue blue:", "prod/{name} {name}:"}, collides},
		{[]string{"prod/{name} {name}:", "prod/blue green:"}, collides},
		{[]string{"prod/{name} {name}:", "dev/{name} {name}:"}, collides},
		{[]string{"prod/{name} {name}:", "dev/{uid} dev-{uid}:"}, collides},
		{[]string{"a/{name} a:{name}:", "b/{name} {name}:b:"}, collides},
		{[]string{"prod/{name} {name}:", "blue "}, "empty usernamePrefix"},
	} {
		err := parseRules(c.rules...)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q gives %v, want %q", c.rules, err, c.want)
		}
	}
}

func TestNoValidPolicyGivesTwoClustersOnePrefix(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	values := []string{"a", "b", "aa", "ab"}
	valid := 0
	for range 5000 {
		var rules []string
		for range 2 + random.IntN(2) {
			namespace := pick("a", "b", "{namespace}")
			name := pick("a", "ab", "{name}")
			parts := []string{pick("", "", "a") + namespace + ":", pick("", "", "a") + name + ":"}
			random.Shuffle(2, func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
			rules = append(rules, namespace+"/"+name+" "+parts[0]+pick(parts[1], parts[1], ""))
		}
		if parseRules(rules...) != nil {
			continue
		}
		valid++
		clusters := map[string]string{}
		for _, rule := range rules {
			for n := range len(values) * len(values) {
				expanded := strings.NewReplacer("{namespace}", values[n/len(values)], "{name}", values[n%len(values)]).Replace(rule)
				cluster, prefix, _ := strings.Cut(expanded, " ")
				if other, taken := clusters[prefix]; taken && other != cluster {
					t.Fatalf("%q gives %s and %s the prefix %s", rules, cluster, other, prefix)
				}
				clusters[prefix] = cluster
			}
		}
	}
	if valid < 100 {
		t.Errorf("only %d policies were valid", valid)
	}
}

func TestAPatternNamesTheIssuersOfATemplateThatItNarrows(t *testing.T) {
	template := &Issuer{
		URLs:    []issuerurl.Address{"https://{namespace}.example:8443/{namespace}/{name}"},
		Objects: &Objects{Namespaces: []string{"dev", "prod"}, NameSuffix: "-sa"},
	}
	issuer, err := template.Expand("u", record.Object{Namespace: "prod", Name: "blue-sa"})
	if err != nil {
		t.Fatal(err)
	}
	want := []issuerurl.Address{
		"https://{namespace}.example:8443/{namespace}/blue", "https://prod.example:8443/prod/{name}", template.URLs[0],
	}
	if got := issuer.Origin.Patterns(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for pattern, has := range map[issuerurl.Address]bool{
		want[0]:                                 true,
		want[1]:                                 true,
		want[2]:                                 true,
		"https://test.example:8443/test/{name}": false,
		"https://dev.example:8443/prod/{name}":  false,
		"https://prod.example/prod/{name}":      false,
		"https://prod.example:8443/prod/{uid}":  false,
		"https://prod.example:8443/{name}":      false,
		want[1] + "/":                           false,
	} {
		if template.HasPattern(pattern) != has {
			t.Errorf("%s: got %t", pattern, !has)
		}
	}
}

func TestEveryPairOfPrefixesThatCanBeEqualIsFoundOnce(t *testing.T) {
	parts := []string{"", "a", "b", "ab", "{name}", "a{name}", "ab{name}"}
	var prefixes []*prefix
	var expansions []sets.Set[string]
	for n := range len(parts) * len(parts) {
		first := parts[n/len(parts)]
		second := parts[n%len(parts)]
		prefixes = append(prefixes, newPrefix(n, "", first+":"+second+":"))
		values := []string{"a", "b", "ab", "ba", "aba"}
		expanded := sets.New[string]()
		for m := range len(values) * len(values) {
			expanded.Insert(strings.ReplaceAll(first, "{name}", values[m/len(values)]) + ":" +
				strings.ReplaceAll(second, "{name}", values[m%len(values)]))
		}
		expansions = append(expansions, expanded)
	}
	visits := map[[2]int]int{}
	eachOverlap(prefixes, prefixes, 0, func(left, right []*prefix) {
		for _, a := range left {
			for _, b := range right {
				visits[[2]int{a.rule, b.rule}]++
			}
		}
	})
	for _, a := range prefixes {
		for _, b := range prefixes {
			want := min(expansions[a.rule].Intersection(expansions[b.rule]).Len(), 1)
			if got := visits[[2]int{a.rule, b.rule}]; got != want {
				t.Errorf("%s and %s are visited %d times, want %d", a.text, b.text, got, want)
			}
		}
	}
}
