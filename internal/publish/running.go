package publish

import (
	"path"
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// running returns a way to find the running issuer that has a destination.
func (p *Publisher) running(issuers *fleet.Fleet) func(destination.Address) *fleet.Issuer {
	if p.watcher != nil && p.watcher.fleet == issuers {
		return p.watcher.issuerAt
	}
	index := p.destinations.of(issuers)
	return func(d destination.Address) *fleet.Issuer { return index[d] }
}

// destinations is an index for a single run. It is made when it is first needed.
type destinations struct {
	mu      sync.Mutex
	issuers []*fleet.Issuer
	index   map[destination.Address]*fleet.Issuer
}

// of returns the index for a fleet's present issuers. The caller must not change it.
func (ds *destinations) of(issuers *fleet.Fleet) map[destination.Address]*fleet.Issuer {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	current := issuers.Issuers()
	if slices.Equal(current, ds.issuers) {
		return ds.index
	}
	ds.issuers = current
	ds.index = make(map[destination.Address]*fleet.Issuer, len(current))
	for _, issuer := range current {
		d, err := destination.Parse(issuer.Config().PublishTo)
		if err == nil {
			ds.index[d] = issuer
		}
	}
	return ds.index
}

// isAnothersFile reports whether a running issuer with another destination keeps a document in the file. Destinations may
// nest, so a file that was this copy's may have become that one's.
func (c *copier) isAnothersFile(name string) bool {
	running := c.running(c.fleet)
	d := c.destination.Join(name)
	var relative string
	for {
		parent, base, ok := d.Split()
		if !ok {
			return false
		}
		d = parent
		relative = path.Join(base, relative)
		issuer := running(d)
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
