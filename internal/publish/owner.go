package publish

import (
	"cmp"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// label is what a copy's discovery document says of whose the copy is.
type label struct {
	metadata
	// url is what the copy stands for. That is its Issuer, unless that is a tokenIssuer.
	url string
	// advertised is the name of its JWKS, or empty if that isn't in the copy.
	advertised string
}

func (w *wanted) readLabel(configuration *destination.Object) label {
	m := parseMetadata(configuration)
	l := label{metadata: m, url: cmp.Or(m.Address, m.Issuer), advertised: standardJWKSName}
	if !w.inConfigMap {
		l.advertised, _ = jwksName(l.url, m.JWKSURI)
	}
	return l
}

// validURL returns nothing unless the copy stands for an issuer's URL.
func (l label) validURL() string {
	if issuerurl.Check(l.url) != nil {
		return ""
	}
	return l.url
}
