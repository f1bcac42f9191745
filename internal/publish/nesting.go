package publish

import (
	"path"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// isAnothersFile reports whether a running issuer with another destination keeps a document in the file. Destinations may
// nest, so a file that was this copy's may have become that one's.
func (c *copier) isAnothersFile(name string) bool {
	d := c.destination.Join(name)
	var relative string
	for {
		parent, base, ok := d.Split()
		if !ok {
			return false
		}
		d = parent
		relative = path.Join(base, relative)
		issuer := c.issuerAt(d)
		if issuer != nil && d != c.destination && slices.Contains(c.documentNames(d, issuer), relative) {
			return true
		}
	}
}

func (c *copier) documentNames(d destination.Address, issuer *fleet.Issuer) []string {
	names := []string{configurationName, standardJWKSName}
	saved, _ := c.fleet.Copies().Get(recordName(d))
	for _, uri := range []string{issuer.Config().JWKSURI, saved.JWKSURI} {
		name, err := jwksName(issuer.URL(), uri)
		if err == nil {
			names = append(names, name)
		}
	}
	return names
}
