package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Describe reports on a keyring whose documents may be cached for maxAge, and that first had keys at firstSet.
func Describe(keyring jwks.Status, maxAge time.Duration, firstSet time.Time) Issuer {
	issuer := Issuer{Ready: keyring.Ready, Keys: []Key{}, Problems: Messages(keyring.Conflicts...), Warnings: keyring.Warnings}
	var disputed, unconfirmed []string
	for _, s := range keyring.Sources {
		source := Source{Name: s.Name, Keys: s.Reading.Keys.Len(), LastSuccess: s.LastSuccess, Warnings: s.Reading.Warnings}
		if s.Err != nil {
			source.Error = sanitize.Redact(s.Err.Error())
		}
		for _, fingerprint := range s.Reading.Leaked {
			issuer.Problems = append(issuer.Problems, fmt.Sprintf("%s serves the private half of the key %s, so it isn't published; "+
				"revoke it, and replace it at that source", s.Name, fingerprint))
		}
		// Whether a cluster's replicas agreed isn't remembered along with its keys.
		if s.Reading.Issuer != "" && s.LastSuccess.IsZero() {
			unconfirmed = append(unconfirmed, s.Name)
		}
		issuer.Sources = append(issuer.Sources, source)
		disputed = append(disputed, s.Reading.Disputed...)
	}
	for _, k := range keyring.Keys {
		key := Key{
			ID: k.Key.ID(), Fingerprint: k.Key.Fingerprint(), Algorithm: k.Key.Algorithm(), State: string(k.State),
			Sources: append([]string{}, k.Sources...), PublishedSince: k.PublishedSince, DroppedAt: k.DroppedAt, RetainedUntil: k.RetainedUntil,
			Disputed: slices.Contains(disputed, k.Key.ID()),
		}
		onlyRemembered := slices.ContainsFunc(k.Sources, func(name string) bool { return slices.Contains(unconfirmed, name) })
		if k.State == jwks.Active && !key.Disputed && !onlyRemembered {
			key.SafeToSignFrom = k.PublishedSince.Add(max(maxAge, 0) + RelyingPartyLag)
		}
		issuer.Keys = append(issuer.Keys, key)
	}
	// Oldest first, which is the order of a rotation.
	slices.SortStableFunc(issuer.Keys, func(a, b Key) int { return a.PublishedSince.Compare(b.PublishedSince) })
	var oldest time.Time
	for n, key := range issuer.Keys {
		oldest = cmp.Or(oldest, key.PublishedSince)
		issuer.Keys[n].MayBeOlder = !oldest.IsZero() && key.PublishedSince.Equal(oldest) && !oldest.After(firstSet)
	}
	issuer.Warnings = append(issuer.Warnings, newAlgorithms(issuer.Keys)...)
	return issuer
}

// newAlgorithms warns of each algorithm that the oldest published key doesn't have.
func newAlgorithms(oldestFirst []Key) (warnings []string) {
	const advice = "go-oidc reads the list of algorithms once, so restart its users before it signs"
	var firsts []Key
	for _, key := range oldestFirst {
		if key.PublishedSince.IsZero() || slices.ContainsFunc(firsts, func(first Key) bool { return first.Algorithm == key.Algorithm }) {
			continue
		}
		firsts = append(firsts, key)
		switch oldest := firsts[0]; {
		case len(firsts) == 1:
		case key.PublishedSince.After(oldest.PublishedSince):
			warnings = append(warnings, fmt.Sprintf("key %s brings a new algorithm, %s; %s", key.ID, key.Algorithm, advice))
		default:
			// Both were there at start, so which came later isn't known.
			warnings = append(warnings, fmt.Sprintf("one of %s and %s may be a new algorithm; %s", oldest.Algorithm, key.Algorithm, advice))
		}
	}
	return warnings
}

// Messages returns the text of each error that isn't nil.
func Messages(errs ...error) []string {
	var messages []string
	for _, err := range errs {
		if err != nil {
			messages = append(messages, sanitize.Redact(err.Error()))
		}
	}
	return messages
}
