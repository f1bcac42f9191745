package publish

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
)

// running returns a way to find the running issuer that has a destination.
func (p *Publisher) running(issuers *fleet.Fleet) func(destination) *fleet.Issuer {
	if p.watcher != nil && p.watcher.fleet == issuers {
		return p.watcher.issuerAt
	}
	index := p.destinations.of(issuers)
	return func(d destination) *fleet.Issuer { return index[d] }
}

// destinations is an index for a single run. It is made when it is first needed.
type destinations struct {
	mu      sync.Mutex
	issuers []*fleet.Issuer
	index   map[destination]*fleet.Issuer
}

// of returns the index for a fleet's present issuers. The caller must not change it.
func (ds *destinations) of(issuers *fleet.Fleet) map[destination]*fleet.Issuer {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	current := issuers.Issuers()
	if slices.Equal(current, ds.issuers) {
		return ds.index
	}
	ds.issuers = current
	ds.index = make(map[destination]*fleet.Issuer, len(current))
	for _, issuer := range current {
		d, err := parseDestination(issuer.Config().PublishTo)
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
	d := c.destination.join(name)
	var relative string
	for {
		parent, base, ok := d.split()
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

func (c *copier) documentNames(d destination, issuer *fleet.Issuer) []string {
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

// join returns the place of a file in the copy.
func (d destination) join(name string) destination {
	if d.bucket == "" {
		d.path = d.locate(name)
	} else {
		d.path = path.Join(d.path, name)
	}
	return d
}

// split is the reverse of join, for one segment. It fails at the root of a file system or a bucket.
func (d destination) split() (parent destination, base string, ok bool) {
	parent = d
	if d.bucket == "" {
		parent.path = filepath.Dir(d.path)
		return parent, filepath.Base(d.path), parent != d
	}
	dir, base := path.Split(d.path)
	parent.path = strings.TrimSuffix(dir, "/")
	return parent, base, parent != d
}
