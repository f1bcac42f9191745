package status

import (
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// CheckRevoked returns the URLs of the issuers that hold a key as revoked. It fails if none does, or if any publishes the key.
func (r Report) CheckRevoked(kid string) (urls []string, _ error) {
	named := revocation.Named(kid)
	var errs []error
	for _, issuer := range r.Issuers {
		revoked, published := issuer.refs()
		matches := named.Match(slices.Concat(revoked, published))
		if n := slices.IndexFunc(matches, func(key publickey.Ref) bool { return slices.Contains(published, key) }); n >= 0 {
			errs = append(errs, fmt.Errorf("not revoked: %s publishes the key %s", issuer.URL, matches[n].ID))
		} else if len(matches) > 0 {
			urls = append(urls, issuer.URL)
		}
	}
	if len(urls)+len(errs) == 0 {
		return nil, fmt.Errorf("not revoked: the server knows no key %.100q; check the ID against those that issuer-discovery keys shows", kid)
	}
	return urls, errors.Join(errs...)
}

// refs sorts all keys that the report has for the issuer into the revoked and the published.
func (i Issuer) refs() (revoked, published []publickey.Ref) {
	for _, key := range i.Revocations {
		revoked = append(revoked, publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint})
	}
	for _, key := range i.Keys {
		ref := publickey.Ref{ID: key.ID, Fingerprint: key.Fingerprint}
		if key.State == string(jwks.Revoked) {
			revoked = append(revoked, ref)
		} else {
			published = append(published, ref)
		}
	}
	return revoked, published
}
