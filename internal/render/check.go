package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// isStandardField ignores case because encoding/json does, so go-oidc would take "Issuer" for "issuer".
func isStandardField(name string) bool {
	fields := []string{
		"issuer", "jwks_uri", "response_types_supported", "subject_types_supported", "id_token_signing_alg_values_supported",
		"issuer_address",
	}
	return slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, name) })
}

func (d Description) issuers() ([]Issuer, error) {
	var errs []error
	if d.ExternalAddress != "" {
		if err := issuerurl.CheckHost(d.ExternalAddress); err != nil {
			errs = append(errs, fmt.Errorf("the external address %w", err))
		}
	}
	if d.TokenIssuer != "" {
		if err := issuerurl.Check(d.TokenIssuer); err != nil {
			errs = append(errs, fmt.Errorf("the token issuer %w", err))
		}
	}
	var issuers []Issuer
	// urls has the URL that each discovery document is for.
	type address struct{ hostname, port, prefix string }
	urls := map[address]string{}
	for _, name := range d.Issuers {
		parsed, err := issuerurl.Parse(name)
		if err != nil {
			errs = append(errs, fmt.Errorf("the issuer %w", err))
			continue
		}
		next := Issuer{
			URL:      name,
			JWKSURI:  d.jwksURI(name),
			Name:     name,
			Hostname: route.Hostname(parsed.Host),
			Port:     route.Port(parsed.Host),
			Prefix:   route.Prefix(parsed),
		}
		if len(issuers) == 0 {
			next.Name = cmp.Or(d.TokenIssuer, name)
		}
		at := address{next.Hostname, next.Port, next.Prefix}
		if twin, taken := urls[at]; !taken {
			urls[at] = name
			issuers = append(issuers, next)
		} else if twin != name {
			errs = append(errs, fmt.Errorf("the issuers %q and %q have one discovery URL, which can name only one of them; keep one", twin, name))
		}
	}
	return issuers, errors.Join(errs...)
}

// maxRepeated bounds the extra metadata in all of one description's documents together.
const maxRepeated = 32 << 20

// CheckSize refuses too much extra metadata for the number of URLs, since each URL's document has a copy of it.
func CheckSize(d Description) error {
	size := 0
	for name, value := range d.ExtraMetadata {
		size += len(name) + len(value)
	}
	if urls := len(d.Issuers); urls > 1 && size > maxRepeated/urls {
		return fmt.Errorf("%d bytes of extra metadata in the documents of %d URLs are over the limit of %d MiB in all; give less, or fewer URLs",
			size, urls, maxRepeated>>20)
	}
	return nil
}

func (d Description) jwksURI(issuer string) string {
	if d.JWKSURI == "" && d.ExternalAddress != "" {
		return "https://" + d.ExternalAddress + route.JWKSPath
	}
	return cmp.Or(d.JWKSURI, route.Join(issuer, route.JWKSPath))
}

func (d Description) overridePath() (route.Path, error) {
	if d.JWKSURI == "" {
		return route.Path{Suffix: route.JWKSPath}, nil
	}
	parsed, err := issuerurl.ParseDocument(d.JWKSURI)
	if err != nil {
		return route.Path{}, fmt.Errorf("the JWKS URI %w", err)
	}
	path := route.ParsePath(parsed.Path)
	if path.Suffix == route.ConfigurationPath {
		return route.Path{}, fmt.Errorf("the JWKS URI %q is the address of a discovery document; end it in %s", d.JWKSURI, route.JWKSPath)
	}
	return path, nil
}

func (d Description) extraMembers() ([]byte, error) {
	var errs []error
	var members []byte
	for _, name := range slices.Sorted(maps.Keys(d.ExtraMetadata)) {
		member, err := json.Marshal(map[string]json.RawMessage{name: d.ExtraMetadata[name]})
		switch {
		case name == "":
			errs = append(errs, errors.New("extra metadata has an empty name; give it one"))
		case isStandardField(name):
			errs = append(errs, fmt.Errorf("the extra metadata %q would replace a standard field; remove it", name))
		case err != nil:
			errs = append(errs, fmt.Errorf("the extra metadata %q is not valid JSON; correct it", name))
		case BadList(name, d.ExtraMetadata[name]):
			errs = append(errs, fmt.Errorf(`the extra metadata %q must be a list of strings; write it as in ["a","b"]`, name))
		default:
			members = append(append(members, ','), member[1:len(member)-1]...)
		}
	}
	return members, errors.Join(errs...)
}

// listField covers the lists of OpenID Connect Discovery 1.0, section 3, and RFC 8414, section 2.
// Their other *_supported fields are booleans.
var listField = regexp.MustCompile(`^(scopes|claims|.+_(types|modes|values|methods|locales))_supported$`)

// BadList reports whether a field must be a list of strings, and value isn't one.
func BadList(name string, value []byte) bool {
	var list []string
	return listField.MatchString(name) && (json.Unmarshal(value, &list) != nil || list == nil)
}
