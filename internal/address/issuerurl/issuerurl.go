// Package issuerurl checks the URLs and host names that an issuer may have. Each error says how to correct the value.
//
// Most callers need [Check] or [Parse] for an issuer, and [Warnings] for one that is valid but can't work.
// [Address] and [Iss] keep apart the two things that such a URL can be.
package issuerurl

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// Parse checks an issuer URL. Its error starts with the quoted value.
func Parse(issuer string) (*url.URL, error) {
	parsed, err := ParseDocument(issuer)
	if err == nil && strings.Contains(issuer, "?") {
		return nil, fmt.Errorf("%q has a query; remove everything from the ?", issuer)
	}
	return parsed, err
}

// ParseDocument checks the address of a document: an issuer's rules, but a query is allowed.
func ParseDocument(address string) (*url.URL, error) {
	parsed, err := parseHTTPS(address)
	if err != nil {
		return nil, fmt.Errorf("%q %w", sanitize.Redact(address), err)
	}
	return parsed, nil
}

// Check returns the error of Parse.
func Check(issuer string) error {
	_, err := Parse(issuer)
	return err
}

// CheckDocument returns the error of ParseDocument.
func CheckDocument(address string) error {
	_, err := ParseDocument(address)
	return err
}

func parseHTTPS(address string) (*url.URL, error) {
	invisible := func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }
	host, _, _ := strings.Cut(strings.TrimPrefix(address, "https://"), "/")
	switch {
	case address == "":
		return nil, errors.New("is empty; give a URL such as https://oidc.example.com")
	case strings.ContainsFunc(address, invisible):
		return nil, errors.New("contains whitespace or an invisible character; remove it")
	case strings.TrimLeft(address, "\"'“") != address:
		return nil, errors.New("has quotes around it, as when a manifest passes a flag without a shell; remove them")
	case variable.MatchString(host):
		return nil, errors.New(unexpanded)
	case !strings.HasPrefix(address, "https://"):
		return nil, errors.New("is not an https URL, as OpenID Connect requires; start it with https://")
	case strings.Contains(address, "#"):
		return nil, errors.New("has a fragment; remove everything from the #")
	case strings.Contains(address, ",https://"):
		return nil, errors.New("is a list; give each URL separately")
	}
	parsed, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("is not a valid URL; write it as https://HOST[:PORT][/PATH]")
	case parsed.User != nil:
		return nil, errors.New("has a user name or password; remove it")
	case !validHost(parsed):
		return nil, errors.New("has no valid host and port; write it as https://HOST[:PORT][/PATH]")
	case slices.ContainsFunc(strings.Split(parsed.Path, "/"), func(s string) bool { return s == "." || s == ".." }):
		return nil, errors.New("has a . or .. segment, which clients rewrite; remove it")
	}
	return parsed, nil
}

// CheckHost checks a HOST[:PORT] value. Its error starts with the quoted value.
func CheckHost(host string) error {
	if parsed, err := parseHTTPS("https://" + host); err != nil || parsed.Host != host {
		return fmt.Errorf("%q is not HOST or HOST:PORT; leave out the scheme and path, and put an IPv6 address in brackets",
			sanitize.Redact(host))
	}
	return nil
}

// validHost is looser than the rules for DNS names, since clients accept more, such as an underscore.
func validHost(u *url.URL) bool {
	if port := u.Port(); port != "" || strings.HasSuffix(u.Host, ":") {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return false
		}
	}
	if strings.HasPrefix(u.Host, "[") {
		_, err := netip.ParseAddr(u.Hostname())
		return err == nil
	}
	return u.Hostname() != "" && !strings.ContainsAny(u.Hostname(), `:*,;"'<>$(){}`)
}
