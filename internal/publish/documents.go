package publish

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// The documents' standard names in a copy.
var (
	configurationName = route.ConfigurationPath[1:]
	standardJWKSName  = route.JWKSPath[1:]
)

// layout is how an issuer's documents are rendered, and where in a copy its JWKS is.
type layout struct {
	render.Renderer
	jwksName string
}

func newLayout(issuer *config.Issuer) (l layout, err error) {
	l.Renderer, err = render.New(issuer.Documents())
	if err != nil {
		return l, err
	}
	if config.IsConfigMap(issuer.PublishTo) {
		// A ConfigMap isn't served at any URL.
		l.jwksName = standardJWKSName
		return l, nil
	}
	l.jwksName, err = jwksName(issuerurl.Address(l.Issuers[0].URL), l.Issuers[0].JWKSURI)
	return l, err
}

// metadata is what a discovery document says of its own copy.
type metadata struct {
	Issuer  issuerurl.Iss `json:"issuer"`
	JWKSURI string        `json:"jwks_uri"`
	// Address is the issuer's URL, if Issuer is a tokenIssuer.
	Address issuerurl.Address `json:"issuer_address"`
}

// parseMetadata returns nothing for a document that is missing or corrupt.
func parseMetadata(o *destination.Object) (m metadata) {
	decode(o, &m)
	return m
}

// decode takes what it can from a document that anyone may have written.
func decode[T any](o *destination.Object, into *T) {
	if o != nil {
		body, _ := input.Decode(o.Body)
		_ = json.Unmarshal(body, into)
	}
}

// jwksName returns where the JWKS is in a copy that stands for the issuer's URL.
func jwksName(url issuerurl.Address, jwksURI string) (string, error) {
	issuer, err := issuerurl.Parse(string(url))
	if err != nil {
		return "", err
	}
	address, err := issuerurl.ParseDocument(jwksURI)
	if err != nil {
		return "", err
	}
	name, below := strings.CutPrefix(address.Path, strings.TrimSuffix(issuer.Path, "/")+"/")
	if !below || route.Hostname(issuer.Host) != route.Hostname(address.Host) || route.Port(issuer.Host) != route.Port(address.Host) {
		return "", fmt.Errorf("the jwks_uri %q is outside the destination, which stands for %q; "+
			"put it below that URL, or leave it to the default", jwksURI, url)
	}
	if !destination.ValidName(name) || overlap(name, configurationName) {
		return "", fmt.Errorf("the jwks_uri %q names no file that a copy can hold; end it in a plain name, such as keys.json", jwksURI)
	}
	return name, nil
}

// overlap reports whether two names can't be two files: they are the same, or one is a directory of the other.
func overlap(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b, a+"/")
}

// parseKeys reads a copy's JWKS key by key, so that one bad entry hides no other. unusable has the IDs of
// entries that no cluster signs with.
func parseKeys(o *destination.Object) (keys []jwks.Key, unusable []string) {
	var document struct{ Keys []json.RawMessage }
	decode(o, &document)
	if o != nil && document.Keys == nil {
		// A template serves the keys of a ConfigMap in any form, such as PEM.
		reading, _ := jwks.Parse(o.Body)
		return reading.Keys.Keys(), nil
	}
	for _, entry := range document.Keys {
		if reading, err := jwks.Parse(fmt.Appendf(nil, `{"keys":[%s]}`, entry)); err == nil {
			keys = append(keys, reading.Keys.Keys()...)
			continue
		}
		var named struct{ Kid string }
		if json.Unmarshal(entry, &named) == nil && named.Kid != "" {
			unusable = append(unusable, named.Kid)
		}
	}
	return keys, unusable
}

// scanKeys is the lenient reading that [foreign.ScanKeys] makes, and includes all that parseKeys finds.
func scanKeys(o *destination.Object) (keys []publickey.Ref, isOpaque bool) {
	parsed, _ := parseKeys(o)
	return foreign.ScanKeys(o, parsed)
}
