package destination

import (
	"cmp"
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// Clients has what the destinations of one process share. A cloud's settings aren't read until a destination needs them.
type Clients struct {
	// openers has one for each of buckets.
	openers map[string]opener
	files   *fileSystem
	paths   pathChecker
}

// NewClients returns Clients.
func NewClients(options Options) *Clients {
	openers := map[string]opener{}
	for scheme, kind := range buckets {
		openers[scheme] = kind.newOpener(options)
	}
	return &Clients{openers: openers, files: newFileSystem(), paths: newPathChecker()}
}

// Open returns the store of a directory or a bucket. It connects to nothing.
func (c *Clients) Open(d Address) (Store, error) {
	switch {
	case d.isDirectory():
		return directory{Address: d, files: c.files}, nil
	case d.IsBucket():
		store, err := c.openers[d.scheme](d)
		return remote{Address: d, store: store}, err
	}
	return nil, fmt.Errorf("%s is not a directory or a bucket", d)
}

// CheckClient fails if the settings for a destination's cloud can't be used. It connects to nothing.
func (c *Clients) CheckClient(d Address) error {
	if d.IsConfigMap() {
		return nil
	}
	_, err := c.Open(d)
	return err
}

// Check is CheckClient, and also refuses a directory that is a file.
func (c *Clients) Check(d Address) error {
	return cmp.Or(c.CheckClient(d), c.paths.checkDirectory(d))
}

// Claims returns what a writer of some files needs, so that no two entries of a configuration write to one place.
func (c *Clients) Claims(d Address, names ...string) (claims []config.Claim) {
	if d.IsConfigMap() {
		return []config.Claim{{Field: "publishTo", Kind: "ConfigMap", Name: d.bucket + "/" + d.path}}
	}
	for _, name := range names {
		claims = append(claims, c.paths.claims(d, name)...)
	}
	return claims
}
