package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// MaxPolicyFileSize leaves room for a rule for each of 50,000 issuers.
const MaxPolicyFileSize = 8 << 20

// Any is a rule's namespace or service account that every one matches.
const Any = "*"

// Policy says whose tokens one service accepts.
type Policy struct {
	Name      string
	Audiences []string
	Allow     []PolicyRule
	// MaxTokenLifetime is zero for the default.
	MaxTokenLifetime time.Duration
	// Warnings are about values that are valid, but unlikely to be meant.
	Warnings []error
}

// PolicyRule is one kind of caller.
type PolicyRule struct {
	// Issuer is a URL or a URL pattern. It is empty for the one issuer of flags.
	Issuer                                    issuerurl.Address
	Namespace, ServiceAccount, UsernamePrefix string
	// Place is the file, the line and the rule, for a message.
	Place string
}

// ParsePolicies reads the content of the policy file at path, and returns what is to apply in place of the running
// policies, along with every fault. In a fleet, each rule must name its issuer.
//
// An invalid policy affects only itself: the running one of its name stays. One without a readable name keeps none,
// since the wrong guess would keep a policy that was removed. A fault outside the policies changes nothing.
func ParsePolicies(path string, data []byte, fleet bool, running []Policy) ([]Policy, error) {
	entries, err := parsePolicyEntries(path, data, fleet)
	if err != nil {
		return running, err
	}
	var errs []error
	invalid := sets.New[string]()
	for _, e := range entries {
		if e.err != nil {
			errs = append(errs, e.err)
			invalid.Insert(e.Name)
		}
	}
	var policies []Policy
	for _, e := range entries {
		if !invalid.Has(e.Name) {
			policies = append(policies, e.Policy)
		}
	}
	for _, policy := range running {
		if invalid.Has(policy.Name) {
			policies = append(policies, policy)
		}
	}
	return policies, errors.Join(errs...)
}

// policyEntry is one item of the file's policies. With an err, it has only what could be read.
type policyEntry struct {
	Policy
	err error
}

// parsePolicyEntries returns an error only to refuse the file as a whole.
func parsePolicyEntries(path string, data []byte, fleet bool) ([]policyEntry, error) {
	root, err := onlyDocument(data, "policies", 4*MaxPolicyFileSize)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file := &decoder{Entry: Entry{path: path}}
	top := value{decoder: file, node: root}.mapping("apiVersion", "kind", "policies")
	top.checkKind("ReviewPolicies")
	// An empty list is how the last policy is taken away.
	if top.get("policies").isNull() {
		top.get("policies").check(errors.New("is required; add one with a name, audiences and allow"))
	}
	var entries []policyEntry
	named := sets.New[string]()
	for _, item := range top.get("policies").list() {
		item.decoder = &decoder{Entry: file.Entry}
		policy := item.policy(fleet)
		if named.Has(policy.Name) && policy.Name != "" {
			item.check(fmt.Errorf("has the name %q, as an earlier policy does; give each its own", policy.Name))
		}
		named.Insert(policy.Name)
		entries = append(entries, policyEntry{Policy: policy, err: item.err()})
	}
	if len(file.faults) == 0 {
		return entries, nil
	}
	errs := []error{file.err()}
	for _, e := range entries {
		errs = append(errs, e.err)
	}
	return nil, errors.Join(errs...)
}

func (v value) policy(fleet bool) Policy {
	o := v.mapping("name", "audiences", "allow", "maxTokenLifetime")
	var policy Policy
	policy.Name = o.get("name").required(func(name string) error {
		return unless(isDNSSubdomain(name), name, "can't be in a path; use lower-case letters, digits, dashes and dots")
	})
	for _, item := range o.get("audiences").nonEmpty("the service's name, which its callers' tokens must be for").list() {
		audience := item.required(checkAudience)
		policy.Audiences = append(policy.Audiences, audience)
		if err := suspectAudience(audience); err != nil {
			policy.Warnings = append(policy.Warnings, item.locate(item.node.Line, item.field, err))
		}
	}
	// A bound that a generator left empty must not become the default, which may be longer.
	if o.has("maxTokenLifetime") {
		o.get("maxTokenLifetime").required(func(text string) (err error) {
			policy.MaxTokenLifetime, err = time.ParseDuration(text)
			positive := err == nil && policy.MaxTokenLifetime > 0
			return unless(positive, text, "is not a positive duration; write it as in 10m, or 8760h for a year")
		})
	}
	items := o.get("allow").nonEmpty("a rule, or remove the policy").list()
	before := len(v.faults)
	for _, item := range items {
		policy.Allow = append(policy.Allow, item.rule(fleet))
	}
	if len(items) > 0 && len(v.faults) == before {
		for n, err := range checkPrefixes(policy.Allow) {
			items[n].check(err)
		}
	}
	return policy
}

func checkAudience(audience string) error {
	exact := audience != Any && audience == strings.TrimSpace(audience)
	return unless(exact, audience, "is no audience; write it exactly as tokens carry it")
}

// oddInAudience finds what a name or a URL doesn't have, but a list, a pattern, a variable or pasted text does.
var oddInAudience = regexp.MustCompile(`^\[|[^\pL\pN._~:/?#@&=+%\[\]-]`)

// suspectAudience gives only a warning, since Kubernetes allows any text as an audience.
func suspectAudience(audience string) error {
	odd := oddInAudience.FindString(audience)
	if odd == "" {
		return nil
	}
	return fmt.Errorf("%.80q has %+q, and matches only a token with that whole text as one audience; "+
		"write each audience as an item of its own, exactly as tokens carry it", sanitize.Redact(audience), odd)
}

func (v value) rule(fleet bool) PolicyRule {
	before := len(v.faults)
	o := v.mapping("issuer", "namespace", "serviceAccount", "usernamePrefix")
	rule := PolicyRule{
		Namespace:      o.get("namespace").required(anyOr(isDNSLabel)),
		ServiceAccount: o.get("serviceAccount").required(anyOr(isDNSSubdomain)),
		UsernamePrefix: o.get("usernamePrefix").text(checkUsernamePrefix),
		Place:          fmt.Sprintf("%s:%d: %s", v.path, v.node.Line, v.field),
	}
	if o.get("usernamePrefix").isNull() {
		o.get("usernamePrefix").check(errors.New(`is required, since a user name doesn't name its cluster; ` +
			`write it as in "blue:", or "" for none`))
	}
	if o.has("issuer") || fleet {
		rule.Issuer = issuerurl.Address(o.get("issuer").required(withPlaceholders(issuerurl.Check)))
	}
	if len(v.faults) == before {
		o.get("usernamePrefix").check(checkPrefixPlaceholders(rule))
	}
	return rule
}

// anyOr returns the check of a name that may also be [Any].
func anyOr(isValid func(name string) bool) checker {
	return func(name string) error {
		return unless(name == Any || isValid(name), name, `is not a name that Kubernetes allows; write one name, or "*" for any`)
	}
}

func checkUsernamePrefix(prefix string) error {
	breaksHeader := func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }
	isValid := len(prefix) <= maxIDLength && !strings.ContainsFunc(prefix, breaksHeader)
	return unless(isValid, prefix, "can't be in a list in a header; use up to 253 ASCII characters, with no comma or space")
}
