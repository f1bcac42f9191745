package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const policiesHeader = "apiVersion: issuer-discovery/v1\nkind: ReviewPolicies\npolicies:\n"

func TestPoliciesAreReadWithThePlaceOfEachRule(t *testing.T) {
	got, err := ParsePolicies("p.yaml", []byte(policiesHeader+`- name: orders
  audiences: [orders, shop]
  allow:
  - {issuer: https://a.example, namespace: shop, serviceAccount: "*", usernamePrefix: "a:"}
  - {issuer: https://b.example, namespace: "*", serviceAccount: check.out, usernamePrefix: "b:"}
`), true, nil)
	want := []Policy{{Name: "orders", Audiences: []string{"orders", "shop"}, Allow: []PolicyRule{
		{Issuer: "https://a.example", Namespace: "shop", ServiceAccount: Any, UsernamePrefix: "a:", Place: "p.yaml:7: policies[0].allow[0]"},
		{Issuer: "https://b.example", Namespace: Any, ServiceAccount: "check.out", UsernamePrefix: "b:", Place: "p.yaml:8: policies[0].allow[1]"},
	}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := ParsePolicies("p.yaml", []byte(policiesHeader+"  []"), true, nil); err != nil || len(got) != 0 {
		t.Errorf("an empty list gives %+v, %v", got, err)
	}
}

func TestAPolicyThatCouldAdmitTheWrongCallerIsRefused(t *testing.T) {
	const a, b, who = "issuer: https://a.example, ", "issuer: https://b.example, ", "namespace: n, serviceAccount: s, "
	allow := func(rules ...string) string {
		return "- {name: p, audiences: [x], allow: [{" + strings.Join(rules, "}, {") + "}]}\n"
	}
	good := allow(a + who + "usernamePrefix: ''")
	for policies, want := range map[string]string{
		"":          "policies: is required",
		good + good: "as an earlier policy does",
		strings.Replace(good, "name: p", "name: p/q", 1):                    "can't be in a path",
		strings.Replace(good, "[x]", "[]", 1):                               "audiences: is required",
		strings.Replace(good, "[x]", "['*']", 1):                            "is no audience",
		"- {name: p, audiences: [x], allow: []}":                            "allow: is required",
		allow(who + "usernamePrefix: ''"):                                   "issuer: is required",
		allow(a + who):                                                      "usernamePrefix: is required",
		allow(a + "serviceAccount: s, usernamePrefix: ''"):                  "namespace: is required",
		allow(a + "namespace: n, usernamePrefix: ''"):                       "serviceAccount: is required",
		allow(a + "namespace: 'n*', serviceAccount: s, usernamePrefix: ''"): "not a name that Kubernetes allows",
		allow(a + who + "usernamePrefix: 'a,b'"):                            "no comma",
		allow(a + who + `usernamePrefix: "a\r\nb"`):                         "no comma or space",
		allow(a + who + "usernamePrefix: '', groups: [g]"):                  "groups",
		allow(a+who+"usernamePrefix: ''", b+who+"usernamePrefix: 'b:'"):     "empty usernamePrefix",
		allow(a+who+"usernamePrefix: 'a:'", b+who+"usernamePrefix: 'a:'"):   "would pass for the other's",
		allow(a+who+"usernamePrefix: 'a:'", a+who+"usernamePrefix: 'b:'"):   "give an issuer one prefix",
	} {
		_, err := ParsePolicies("p.yaml", []byte(policiesHeader+policies), true, nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "p.yaml:") {
			t.Errorf("%s\ngives %v\nwant %s", policies, err, want)
		}
	}
	if _, err := ParsePolicies("p.yaml", []byte(policiesHeader+allow(who+"usernamePrefix: ''")), false, nil); err != nil {
		t.Errorf("without a fleet, a rule needs no issuer: %v", err)
	}
}

// policyFor is a line of the file, with a policy that allows one account.
func policyFor(name, account string) string {
	return fmt.Sprintf("- {name: %s, audiences: [x], allow: [{namespace: n, serviceAccount: %s, usernamePrefix: ''}]}\n", name, account)
}

func TestAnInvalidPolicyAffectsOnlyItself(t *testing.T) {
	running, err := ParsePolicies("p.yaml", []byte(policiesHeader+policyFor("a", "old")+policyFor("b", "old")), false, nil)
	if err != nil {
		t.Fatal(err)
	}
	edited := policyFor("b", "new")
	nameless := strings.Replace(policyFor("a", "new"), "name:", "title:", 1)
	manyFaults := strings.Replace(policyFor("a", "new"), "[x]", "["+strings.Repeat("'*',", 2*maxErrors)+"]", 1)
	for name, c := range map[string]struct{ policies, want, fault string }{
		"another is edited":        {policyFor("a", "Bad") + edited, "a=old b=new", "p.yaml:4: policies[0].allow[0].serviceAccount"},
		"another is removed":       {policyFor("a", "Bad"), "a=old", "p.yaml:4:"},
		"another is added":         {policyFor("a", "Bad") + policyFor("c", "new"), "a=old c=new", "p.yaml:4:"},
		"it is new":                {policyFor("c", "Bad") + edited, "b=new", "p.yaml:4:"},
		"it has no name":           {nameless, "", "policies[0].name: is required"},
		"its name is invalid":      {policyFor("A", "new") + edited, "b=new", "policies[0].name"},
		"it is no mapping":         {"- a\n" + edited, "b=new", "must be a mapping"},
		"it has a field twice":     {policyFor("a, audiences: [y]", "new") + edited, "a=old b=new", "already defined"},
		"two have its name":        {policyFor("a", "copy") + policyFor("a", "new") + edited, "a=old b=new", "has the name"},
		"two have a new name":      {policyFor("c", "copy") + policyFor("c", "new") + edited, "b=new", "has the name"},
		"its twin is invalid":      {policyFor("a", "Bad") + policyFor("a", "copy"), "a=old", "has the name"},
		"it has many faults":       {manyFaults + policyFor("b", "Bad"), "a=old b=old", "p.yaml:5: policies[1]"},
		"the file doesn't parse":   {edited + "- {name: a", "a=old b=old", "not valid YAML"},
		"the file's top is faulty": {edited + policyFor("a", "Bad") + "allow: []", "a=old b=old", "p.yaml:5: policies[1]"},
	} {
		policies, err := ParsePolicies("p.yaml", []byte(policiesHeader+c.policies), false, running)
		var got []string
		for _, policy := range policies {
			got = append(got, policy.Name+"="+policy.Allow[0].ServiceAccount)
		}
		slices.Sort(got)
		if strings.Join(got, " ") != c.want || !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("%s: got %q, %v; want %q, %s", name, got, err, c.want, c.fault)
		}
	}
}

func TestAValueThatIsNoSingleNameIsReported(t *testing.T) {
	const policy = "- {name: NAME, audiences: [AUDIENCE], allow: " +
		"[{issuer: ISSUER, namespace: NAMESPACE, serviceAccount: ACCOUNT, usernamePrefix: PREFIX}]}"
	parse := func(field, text string) ([]Policy, error) {
		edited := strings.Replace(policy, ": "+field, fmt.Sprintf(": %q", text), 1)
		edited = strings.Replace(edited, "["+field, fmt.Sprintf("[%q", text), 1)
		good := strings.NewReplacer("NAMESPACE", "n", "NAME", "p", "AUDIENCE", "x",
			"ISSUER", "'https://a.example'", "ACCOUNT", "s", "PREFIX", "p")
		return ParsePolicies("p.yaml", []byte(policiesHeader+good.Replace(edited)), true, nil)
	}
	for _, audience := range []string{
		"rp, other", "rp,other", "rp,", "rp other", "rp - other", "rp\nother", "rp;other", "rp|other", "rp，other", "[rp]",
		"'rp'", "“rp”", "rp\u200b", "rp-*", "$AUDIENCE_NAME", "{name}", "<audience>",
	} {
		policies, err := parse("AUDIENCE", audience)
		if err != nil || !strings.HasPrefix(fmt.Sprint(policies[0].Warnings), "[p.yaml:4: policies[0].audiences[0]: ") {
			t.Errorf("the audience %q gives %+v, %v; want a warning", audience, policies, err)
		}
	}
	for _, audience := range []string{
		"sts.amazonaws.com", "api://AzureADTokenExchange", "system:konnectivity-server",
		"https://[fd00::1]:6443/a_b?c=d", "a@b.example", "büro",
	} {
		if policies, err := parse("AUDIENCE", audience); err != nil || policies[0].Warnings != nil {
			t.Errorf("the audience %q gives %+v, %v", audience, policies, err)
		}
	}
	for field, good := range map[string]string{"NAME": "p", "ISSUER": "https://a.example", "NAMESPACE": "n", "ACCOUNT": "s", "PREFIX": "p"} {
		for _, text := range []string{good, good + "," + good, good + " " + good, " " + good, good + "\n", good + "\u200b"} {
			if _, err := parse(field, text); (err == nil) != (text == good) {
				t.Errorf("%q as %s gives %v", text, field, err)
			}
		}
	}
}
