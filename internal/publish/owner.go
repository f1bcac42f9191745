package publish

import (
	"cmp"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// owner is the issuer that a copy's discovery document names.
type owner struct {
	metadata
	// url is what the copy stands for. That is its Issuer, unless that is a tokenIssuer.
	url issuerurl.Address
	// advertised is the name of its JWKS, or empty if that isn't in the copy.
	advertised string
}

func (w *wanted) readOwner(configuration *destination.Object) owner {
	m := parseMetadata(configuration)
	o := owner{metadata: m, url: cmp.Or(m.Address, m.Issuer.Address()), advertised: standardJWKSName}
	if !w.inConfigMap {
		o.advertised, _ = jwksName(o.url, m.JWKSURI)
	}
	return o
}

// validURL returns nothing unless the copy stands for an issuer's URL.
func (o owner) validURL() issuerurl.Address {
	if issuerurl.Check(string(o.url)) != nil {
		return ""
	}
	return o.url
}
