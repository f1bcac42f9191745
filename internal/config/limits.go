package config

import (
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// The limits of one issuer. Each is on something whose cost is a product.
const (
	// Each URL's history is made from the revocations of all of the issuer's URLs.
	maxURLs = 2000
	// An entry has a route for each of its paths under each of its hosts.
	maxRoutes = 100_000
	// Each route of a template is compared with each of every template's.
	maxTemplateRoutes = 500
	// After each read of one source, the keyring decides from the answers of all.
	maxSources = 1000
)

// CheckURLCount refuses too many URLs for one issuer.
func CheckURLCount(urls []issuerurl.Address) error {
	if len(urls) > maxURLs {
		return fmt.Errorf("%d URLs are over the limit of %d for one issuer; list fewer, or split it in two", len(urls), maxURLs)
	}
	return nil
}

// CheckSources refuses too many sources for one issuer.
func CheckSources(sources []Source) error {
	if len(sources) > maxSources {
		return fmt.Errorf("%d sources are over the limit of %d for one issuer; put several keys in one file", len(sources), maxSources)
	}
	return nil
}

// checkRoutes refuses an issuer with too many routes, without making them.
func (i *Issuer) checkRoutes(limit int) error {
	// Most entries are far below the limit even if no two of their URLs have anything in common.
	if most := 2*len(i.URLs) + 1; most < limit/(most+len(i.Hosts)) {
		return nil
	}
	own, paths := hostsAndPaths(i.advertisedRoutes())
	hosts := len(own) + len(i.Hosts)
	if len(paths) > 0 && hosts > limit/len(paths) {
		return fmt.Errorf("would answer at %d paths under each of %d host names, over the limit of %d routes; "+
			"list fewer URLs or hosts, or split it in two", len(paths), hosts, limit)
	}
	return nil
}
