package discovery

import (
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

// Header values are shared between responses, to spare each one an allocation. None has spare
// capacity, so middleware that appends to one gets a copy.
var (
	anyValue   = []string{"*"}
	varyAccept = []string{"Accept"}
	jsonType   = []string{render.ConfigurationType}
	jwksType   = []string{render.JWKSType}
)

// addVary keeps what a host's filters have put in Vary.
func addVary(existing []string) []string {
	if len(existing) == 0 {
		return varyAccept
	}
	return slices.Concat(existing, varyAccept)
}

// jwksMediaType returns the JWKS type, unless the client accepts plain JSON and not that.
func jwksMediaType(accept []string) []string {
	if !accepts(accept, jwksType[0]) && accepts(accept, jsonType[0]) {
		return jsonType
	}
	return jwksType
}

// accepts goes by the most specific range that covers an application/ type (RFC 9110, section 12.5.1).
func accepts(accept []string, mediaType string) bool {
	accepted := false
	best := 0
	for _, line := range accept {
		for item := range strings.SplitSeq(line, ",") {
			name, parameters, _ := strings.Cut(item, ";")
			specificity := 0
			name = strings.TrimSpace(name)
			switch {
			case name == "*/*":
				specificity = 1
			case strings.EqualFold(name, "application/*"):
				specificity = 2
			case strings.EqualFold(name, mediaType):
				specificity = 3
			}
			if specificity > best {
				accepted = !hasZeroWeight(parameters)
				best = specificity
			}
		}
	}
	return accepted
}

func hasZeroWeight(parameters string) bool {
	for parameter := range strings.SplitSeq(parameters, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); strings.EqualFold(name, "q") {
			return strings.Trim(value, "0.") == ""
		}
	}
	return false
}

// matchesETag is the weak comparison of If-None-Match (RFC 9110, section 13.1.2).
func matchesETag(ifNoneMatch []string, etag string) bool {
	for _, line := range ifNoneMatch {
		for tag := range strings.SplitSeq(line, ",") {
			tag = strings.TrimSpace(tag)
			if tag == "*" || strings.TrimPrefix(tag, "W/") == etag {
				return true
			}
		}
	}
	return false
}
