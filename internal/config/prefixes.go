package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// A user name doesn't say which cluster it is from. These checks keep two clusters' accounts from having one name in a policy.

// checkPrefixPlaceholders has a rule's prefix tell apart the issuers that the rule names. No value has a colon.
func checkPrefixPlaceholders(rule PolicyRule) error {
	var example string
	for _, placeholder := range placeholders {
		if strings.Contains(string(rule.Issuer), placeholder) {
			example += placeholder + ":"
		}
	}
	for _, placeholder := range placeholders {
		inIssuer := strings.Contains(string(rule.Issuer), placeholder)
		uses := strings.Count(rule.UsernamePrefix, placeholder)
		switch {
		case !inIssuer && uses > 0:
			return fmt.Errorf("%q has %s, which the rule's issuer lacks; write its value instead", rule.UsernamePrefix, placeholder)
		case inIssuer && (uses == 0 || uses != strings.Count(rule.UsernamePrefix, placeholder+":")):
			return fmt.Errorf("%q must have %s and a colon after it, or one cluster's accounts would pass for another's; write it as in %q",
				rule.UsernamePrefix, placeholder, example)
		}
	}
	return nil
}

// checkPrefixes returns an error or nil for each rule of a policy. A rule with no issuer counts as one for the first that is
// named, since there is only one.
func checkPrefixes(rules []PolicyRule) []error {
	var first issuerurl.Address
	for _, rule := range rules {
		first = cmp.Or(first, rule.Issuer)
	}
	several := slices.ContainsFunc(rules, func(r PolicyRule) bool { return cmp.Or(r.Issuer, first) != first })
	errs := make([]error, len(rules))
	prefixOf := map[issuerurl.Address]string{}
	// Only prefixes with the same number of parts can be equal.
	byLength := map[int][]*prefix{}
	for n, rule := range rules {
		issuer := cmp.Or(rule.Issuer, first)
		earlier, hasPrefix := prefixOf[issuer]
		switch {
		case several && rule.Issuer == "":
			errs[n] = errors.New("has no issuer, and the other rules have several; name its issuer")
		case several && rule.UsernamePrefix == "":
			errs[n] = errors.New(`has an empty usernamePrefix in a policy with several issuers; give each issuer its own, as in "blue:"`)
		case !hasPrefix:
			prefixOf[issuer] = rule.UsernamePrefix
			p := newPrefix(n, issuer, rule.UsernamePrefix)
			byLength[len(p.parts)] = append(byLength[len(p.parts)], p)
		case earlier != rule.UsernamePrefix:
			errs[n] = fmt.Errorf("has the usernamePrefix %q, and an earlier rule for its issuer has %q; give an issuer one prefix",
				rule.UsernamePrefix, earlier)
		}
	}
	for _, prefixes := range byLength {
		for later, earlier := range firstClashes(prefixes) {
			errs[later.rule] = sharedPrefixError(earlier, later)
		}
	}
	return errs
}

// firstClashes gives, for each prefix, the first earlier one that can be the same for another cluster.
// The prefixes are in the order of their rules, and have one number of parts.
func firstClashes(prefixes []*prefix) map[*prefix]*prefix {
	clashes := map[*prefix]*prefix{}
	eachOverlap(prefixes, prefixes, 0, func(left, right []*prefix) {
		for _, later := range right {
			for _, earlier := range left {
				if earlier.rule >= cmp.Or(clashes[later], later).rule {
					break
				}
				if !earlier.includes(later) && !later.includes(earlier) {
					clashes[later] = earlier
				}
			}
		}
	})
	return clashes
}

func sharedPrefixError(earlier, later *prefix) error {
	const harm = "so one cluster's accounts would pass for the other's; give each issuer its own"
	if earlier.text == later.text {
		return fmt.Errorf("has the usernamePrefix %q, as %s does, %s", later.text, earlier.issuer, harm)
	}
	return fmt.Errorf("has the usernamePrefix %q, which can be the same as the %q of %s, %s", later.text, earlier.text, earlier.issuer, harm)
}

// prefix is the usernamePrefix of one URL or URL pattern.
type prefix struct {
	// rule is the position of the first that has it.
	rule   int
	issuer issuerurl.Address
	text   string
	parts  []prefixPart
}

// prefixPart is what comes between two colons: fixed text, and then perhaps a placeholder.
type prefixPart struct {
	fixed          string
	hasPlaceholder bool
}

func newPrefix(rule int, issuer issuerurl.Address, text string) *prefix {
	p := &prefix{rule: rule, issuer: issuer, text: text}
	for part := range strings.SplitSeq(text, ":") {
		fixed := part
		for _, placeholder := range placeholders {
			fixed = strings.TrimSuffix(fixed, placeholder)
		}
		p.parts = append(p.parts, prefixPart{fixed: fixed, hasPlaceholder: fixed != part})
	}
	return p
}

// eachOverlap visits groups in which some values of the placeholders make any prefix on the left the same as any on the right.
// It finds every such pair without trying them all, by splitting both sides at one part after another. The groups keep their order.
func eachOverlap(left, right []*prefix, at int, visit func(left, right []*prefix)) {
	if len(left) == 0 || len(right) == 0 {
		return
	}
	if at == len(left[0].parts) {
		visit(left, right)
		return
	}
	leftGroups := groupByPart(left, at)
	rightGroups := groupByPart(right, at)
	for part, group := range leftGroups {
		eachOverlap(group, rightGroups[part], at+1, visit)
	}
	for part, narrower := range groupByWiderPart(right, at, leftGroups) {
		eachOverlap(leftGroups[part], narrower, at+1, visit)
	}
	for part, narrower := range groupByWiderPart(left, at, rightGroups) {
		eachOverlap(narrower, rightGroups[part], at+1, visit)
	}
}

func groupByPart(prefixes []*prefix, at int) map[prefixPart][]*prefix {
	groups := map[prefixPart][]*prefix{}
	for _, p := range prefixes {
		groups[p.parts[at]] = append(groups[p.parts[at]], p)
	}
	return groups
}

// groupByWiderPart lists each prefix under those parts of others whose placeholder can turn them into its own.
// So "ab" is under "{name}" and "a{name}", but not under "ab{name}", since no value is empty.
func groupByWiderPart(prefixes []*prefix, at int, others map[prefixPart][]*prefix) map[prefixPart][]*prefix {
	groups := map[prefixPart][]*prefix{}
	for _, p := range prefixes {
		fixed := p.parts[at].fixed
		for length := range len(fixed) {
			wider := prefixPart{fixed: fixed[:length], hasPlaceholder: true}
			if others[wider] != nil {
				groups[wider] = append(groups[wider], p)
			}
		}
	}
	return groups
}

// includes reports whether other is for some of the same issuers, and gives them the same prefix.
func (p *prefix) includes(other *prefix) bool {
	origin, ok := narrow(string(p.issuer), string(other.issuer))
	return ok && origin.Expand(p.text) == other.text
}
