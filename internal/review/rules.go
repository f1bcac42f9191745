package review

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
)

// rules are one policy's, in a form that takes a few lookups however many there are.
type rules struct {
	// byURL has the rules that name one issuer. Under "" are those that name none, which are for the issuer given in flags.
	byURL, byPattern map[issuerurl.Address]*callers
}

// callers are those whom the rules for one URL or URL pattern allow.
type callers struct {
	usernamePrefix string
	accounts       sets.Set[serviceAccount]
}

// serviceAccount may have config.Any for either part.
type serviceAccount struct{ namespace, name string }

func newRules(all []config.PolicyRule) rules {
	r := rules{byURL: map[issuerurl.Address]*callers{}, byPattern: map[issuerurl.Address]*callers{}}
	for _, rule := range all {
		index := r.byURL
		if config.IsPattern(rule.Issuer) {
			index = r.byPattern
		}
		if index[rule.Issuer] == nil {
			index[rule.Issuer] = &callers{usernamePrefix: rule.UsernamePrefix, accounts: sets.New[serviceAccount]()}
		}
		index[rule.Issuer].accounts.Insert(serviceAccount{rule.Namespace, rule.ServiceAccount})
	}
	return r
}

// grant is how the rules name an allowed caller's cluster.
type grant struct {
	issuer         issuerurl.Address
	usernamePrefix string
}

// find returns the grant of the narrowest rule for an issuer whose callers pass a test.
func (r rules) find(signer fleet.Signer, test func(*callers) bool) (_ grant, found bool) {
	urls := signer.URLs
	if signer.Sole {
		urls = append(slices.Clip(urls), "")
	}
	for _, url := range urls {
		if c := r.byURL[url]; c != nil && test(c) {
			return grant{issuer: cmp.Or(url, signer.URLs[0]), usernamePrefix: c.usernamePrefix}, true
		}
	}
	if signer.Origin == nil || len(r.byPattern) == 0 {
		return grant{}, false
	}
	for _, pattern := range signer.Origin.Patterns() {
		if c := r.byPattern[pattern]; c != nil && test(c) {
			return grant{issuer: signer.URLs[0], usernamePrefix: signer.Origin.Expand(c.usernamePrefix)}, true
		}
	}
	return grant{}, false
}

// allow looks for a rule that allows one of an issuer's accounts.
func (r rules) allow(signer fleet.Signer, caller serviceAccount) (_ grant, allowed bool) {
	return r.find(signer, func(c *callers) bool {
		return c.accounts.HasAny(
			caller,
			serviceAccount{caller.namespace, config.Any},
			serviceAccount{config.Any, caller.name},
			serviceAccount{config.Any, config.Any},
		)
	})
}

// mayAllow reports whether a rule may be for an issuer that has no keys yet, or isn't known yet.
func (r rules) mayAllow(signer fleet.Signer) bool {
	_, hasRule := r.find(signer, func(*callers) bool { return true })
	return hasRule || len(signer.URLs) == 0 || signer.Unlisted && len(r.byPattern) > 0
}
