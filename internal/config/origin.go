package config

import (
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// A review rule names many issuers by a URL pattern: a template's URL, in which values may replace some of the placeholders.

// IsPattern reports whether a URL or a usernamePrefix has a placeholder.
func IsPattern[T ~string](text T) bool {
	return slices.ContainsFunc(placeholders, func(placeholder string) bool { return strings.Contains(string(text), placeholder) })
}

// Origin is how a template has made an issuer's URL.
type Origin struct {
	// url is the template's.
	url string
	// values are the object's, in the order of the placeholders.
	values [3]string
}

// Patterns returns each URL pattern that names the issuer. A pattern comes before any that has more of its placeholders.
func (o *Origin) Patterns() []issuerurl.Address {
	patterns := []issuerurl.Address{issuerurl.Address(o.url)}
	for n, placeholder := range placeholders {
		if !strings.Contains(o.url, placeholder) {
			continue
		}
		var narrower []issuerurl.Address
		for _, pattern := range patterns {
			narrower = append(narrower, issuerurl.Address(strings.ReplaceAll(string(pattern), placeholder, o.values[n])))
		}
		patterns = append(narrower, patterns...)
	}
	// The first has no placeholder left.
	return patterns[1:]
}

// Expand replaces the placeholders in a usernamePrefix.
func (o *Origin) Expand(prefix string) string {
	for n, placeholder := range placeholders {
		prefix = strings.ReplaceAll(prefix, placeholder, o.values[n])
	}
	return prefix
}

// HasPattern reports whether a URL pattern names some of the issuers that a template can make.
func (i *Issuer) HasPattern(pattern issuerurl.Address) bool {
	origin, ok := narrow(string(i.URLs[0]), string(pattern))
	if !ok {
		return false
	}
	for n, allowed := range newUnknowns(i.Objects.Namespaces, i.Objects.Name) {
		if value := origin.values[n]; value != placeholders[n] && !allowed.allows(value) {
			return false
		}
	}
	return true
}

// HasTokenIssuer reports whether a template can give an issuer an iss as its tokenIssuer.
func (i *Issuer) HasTokenIssuer(iss issuerurl.Iss) bool {
	pattern := string(i.TokenIssuer)
	if !IsPattern(pattern) {
		return iss != "" && iss == i.TokenIssuer
	}
	_, ok := narrow(pattern, string(iss))
	return ok
}

// narrow returns the values that turn one URL pattern into a narrower one, or into a URL. A placeholder that stays is its own value.
func narrow(pattern, narrower string) (origin Origin, ok bool) {
	origin = Origin{url: pattern, values: [3]string(placeholders)}
	parts := slices.Concat(splitAddress(pattern))
	narrowerParts := slices.Concat(splitAddress(narrower))
	for at, part := range parts[:min(len(parts), len(narrowerParts))] {
		n := slices.Index(placeholders, part)
		if n >= 0 && isDNSSubdomain(narrowerParts[at]) {
			origin.values[n] = narrowerParts[at]
		}
	}
	return origin, origin.Expand(pattern) == narrower
}
