package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Describe reports on a keyring whose documents may be cached for maxAge, and that first had keys at firstSet.
func Describe(keyring jwks.Status, maxAge time.Duration, firstSet time.Time) Issuer {
	issuer := Issuer{
		Ready:    keyring.Ready,
		Keys:     describeKeys(keyring, maxAge),
		Problems: Messages(keyring.Conflicts...),
	}
	for _, source := range keyring.Sources {
		issuer.Sources = append(issuer.Sources, describeSource(source))
		for _, fingerprint := range source.Reading.Leaked {
			issuer.Problems = append(issuer.Problems, fmt.Sprintf("%s serves the private half of the key %s, so it isn't published; "+
				"revoke it, and replace it at that source", source.Name, fingerprint))
		}
	}
	markFirstKeys(issuer.Keys, firstSet)
	issuer.Warnings = slices.Concat(keyring.Warnings, newAlgorithms(issuer.Keys))
	return issuer
}

func describeSource(s jwks.SourceStatus) Source {
	source := Source{Name: s.Name, Keys: s.Reading.Keys.Len(), LastSuccess: s.LastSuccess, Warnings: s.Reading.Warnings}
	if s.Err != nil {
		source.Error = sanitize.Redact(s.Err.Error())
	}
	return source
}

// describeKeys returns the keys oldest first, which is the order of a rotation.
func describeKeys(keyring jwks.Status, maxAge time.Duration) []Key {
	var disputedIDs, unreadClusters []string
	for _, source := range keyring.Sources {
		disputedIDs = append(disputedIDs, source.Reading.Disputed...)
		// The state holds a cluster's keys, but not whether its replicas agreed on them. That takes a read.
		if source.Reading.Issuer != "" && source.LastSuccess.IsZero() {
			unreadClusters = append(unreadClusters, source.Name)
		}
	}
	keys := []Key{}
	for _, k := range keyring.Keys {
		key := Key{
			ID:             k.Key.ID(),
			Fingerprint:    k.Key.Fingerprint(),
			Algorithm:      k.Key.Algorithm(),
			State:          string(k.State),
			Sources:        append([]string{}, k.Sources...),
			PublishedSince: k.PublishedSince,
			DroppedAt:      k.DroppedAt,
			RetainedUntil:  k.RetainedUntil,
			Disputed:       slices.Contains(disputedIDs, k.Key.ID()),
		}
		mayBeDisputed := slices.ContainsFunc(k.Sources, func(name string) bool { return slices.Contains(unreadClusters, name) })
		if k.State == jwks.Active && !key.Disputed && !mayBeDisputed {
			key.SafeToSignFrom = k.PublishedSince.Add(max(maxAge, 0) + RelyingPartyLag)
		}
		keys = append(keys, key)
	}
	slices.SortStableFunc(keys, func(a, b Key) int { return a.PublishedSince.Compare(b.PublishedSince) })
	return keys
}

// markFirstKeys sets MayBeOlder on the oldest published keys, if they were in the first set that the server had.
func markFirstKeys(oldestFirst []Key, firstSet time.Time) {
	first := slices.IndexFunc(oldestFirst, func(key Key) bool { return !key.PublishedSince.IsZero() })
	if first < 0 {
		return
	}
	oldest := oldestFirst[first].PublishedSince
	if oldest.After(firstSet) {
		return
	}
	for n, key := range oldestFirst {
		oldestFirst[n].MayBeOlder = key.PublishedSince.Equal(oldest)
	}
}

// newAlgorithms warns of each algorithm that the oldest published key doesn't have.
func newAlgorithms(oldestFirst []Key) (warnings []string) {
	const advice = "go-oidc reads the list of algorithms once, so restart its users before it signs"
	var oldest Key
	var seen []string
	for _, key := range oldestFirst {
		if key.PublishedSince.IsZero() || slices.Contains(seen, key.Algorithm) {
			continue
		}
		switch {
		case len(seen) == 0:
			oldest = key
		case key.PublishedSince.After(oldest.PublishedSince):
			warnings = append(warnings, fmt.Sprintf("key %s brings a new algorithm, %s; %s", key.ID, key.Algorithm, advice))
		default:
			// Both were there at start, so which came later isn't known.
			warnings = append(warnings, fmt.Sprintf("one of %s and %s may be a new algorithm; %s", oldest.Algorithm, key.Algorithm, advice))
		}
		seen = append(seen, key.Algorithm)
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
