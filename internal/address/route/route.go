// Package route maps a request's host and path to an issuer's discovery document or JWKS, and writes error responses.
//
// Compare requests by [Hostname] and [ParsePath], and turn one away with [Refuse].
package route

import (
	"net/url"
	"strings"
)

// The two standard paths.
const (
	ConfigurationPath = "/.well-known/openid-configuration"
	JWKSPath          = "/openid/v1/jwks"
)

// FirstIssuerQuery asks the root discovery path for the issuer that is in new tokens, whatever Host
// names. kube-apiserver's own handler has no other, and ignores it.
const FirstIssuerQuery = "issuer=first"

// Path is a request path in the form that all its accepted spellings share.
// Making one doesn't allocate.
type Path struct {
	Prefix string
	// Suffix is one of the standard paths, or empty.
	Suffix string
}

// ParsePath forgives a trailing slash, and the doubled slash that clients build from an
// issuer that ends in one.
func ParsePath(path string) Path {
	path = strings.TrimSuffix(path, "/")
	for _, suffix := range [...]string{ConfigurationPath, JWKSPath} {
		if prefix, ok := strings.CutSuffix(path, suffix); ok {
			return Path{Prefix: strings.TrimRight(prefix, "/"), Suffix: suffix}
		}
	}
	return Path{Prefix: path}
}

func (p Path) String() string {
	if p == (Path{}) {
		return "/"
	}
	return p.Prefix + p.Suffix
}

// Prefix returns the Prefix of the two standard paths below an issuer.
func Prefix(issuer *url.URL) string { return strings.TrimRight(issuer.Path, "/") }

// Join appends a standard path to an issuer (OpenID Connect Discovery 1.0, section 4).
func Join(issuer, path string) string {
	return strings.TrimSuffix(issuer, "/") + path
}

// Hostname returns a Host header in lower case, without its port, brackets or final dot.
func Hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// Port returns the port of a Host header, or that of https.
func Port(host string) string {
	if port := (&url.URL{Host: host}).Port(); port != "" {
		return port
	}
	return "443"
}
