package destination

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// Clients has what the destinations of one process share. A cloud's settings aren't read until a destination needs them.
type Clients struct {
	s3    func() (*s3.Client, error)
	gcs   func() *gcsClient
	azure func() (azcore.TokenCredential, error)
	files *fileSystem
	paths pathChecker
}

// NewClients returns Clients. With s3PathStyle, a bucket's name is in the path of requests, not in the host name.
func NewClients(s3PathStyle bool) *Clients {
	return &Clients{
		s3:    sync.OnceValues(func() (*s3.Client, error) { return newS3Client(s3PathStyle) }),
		gcs:   sync.OnceValue(newGCSClient),
		azure: sync.OnceValues(newAzureCredential),
		files: newFileSystem(),
		paths: newPathChecker(),
	}
}

// Open returns the store of a directory or a bucket. It connects to nothing.
func (c *Clients) Open(d Address) (Store, error) {
	switch d.scheme {
	case schemeS3:
		client, err := c.s3()
		return remote{d, s3Store{d, client}}, err
	case schemeGCS:
		return remote{d, gcsStore{d, c.gcs()}}, nil
	case schemeAzure:
		s, err := newAzureStore(d, c.azure)
		return remote{d, s}, err
	case schemeConfigMap:
		return nil, fmt.Errorf("%s is not a directory or a bucket", d)
	}
	return directory{d, c.files}, nil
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
