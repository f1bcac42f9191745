package status

import (
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Signers has, by fingerprint, the issuers that publish each key.
type Signers map[string][]issuerurl.Address

// Add notes an issuer's keys.
func (s Signers) Add(url issuerurl.Address, keys jwks.Set) {
	for _, key := range keys.Keys() {
		s[key.Fingerprint()] = append(s[key.Fingerprint()], url)
	}
}

// Warnings names each of an issuer's keys that another issuer has too.
func (s Signers) Warnings(url issuerurl.Address, keys jwks.Set) (warnings []string) {
	for _, key := range keys.Keys() {
		urls := s[key.Fingerprint()]
		if n := slices.IndexFunc(urls, func(other issuerurl.Address) bool { return other != url }); n >= 0 {
			warnings = append(warnings, fmt.Sprintf("the key %s is also a key of %s, so either cluster can sign for the other; "+
				"check that each has its own cluster's key", key.ID(), urls[n]))
		}
	}
	return warnings
}
