// Package publish keeps copies of issuers' documents in directories, buckets and ConfigMaps.
//
// Call [New], check the input with [Publisher.Rule], and give a fleet to [Publisher.Once] or [Publisher.Watch].
package publish

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
)

// Config describes how copies are written.
type Config struct {
	// PathStyle puts a bucket's name in the path of requests, not in the host name.
	PathStyle bool
	// Replace overwrites a copy that seems to be another issuer's.
	Replace bool
	// CheckInput, if set, fails once a file that may hold revocations has changed since it was read.
	CheckInput func() error
	// Cluster has the ConfigMaps. ClusterIsRemote is set if it isn't the command's own.
	Cluster         kube.Options
	ClusterIsRemote bool
	// Heartbeat has a ConfigMap say when it was last found current. Without it, that annotation is removed.
	Heartbeat bool
	// RefreshInterval is how often the sources are read.
	RefreshInterval time.Duration
}

// Publisher writes each issuer's documents to its PublishTo.
type Publisher struct {
	Config
	// A cloud's settings aren't read until a destination needs them.
	s3           func() (*s3.Client, error)
	gcs          func() *gcsClient
	azure        func() (azcore.TokenCredential, error)
	cluster      *cluster
	limiter      *worklimit.Limiter
	files        *fileSystem
	paths        pathChecker
	destinations destinations
	foreign      *foreignMemory
	// watcher is nil in a single run, where no later pass can decide what one leaves open.
	watcher *Watcher
	// stateCalls has a slot for each call to the state that is under way.
	stateCalls chan struct{}
}

// New returns a Publisher.
func New(c Config) *Publisher {
	return &Publisher{
		Config:     c,
		s3:         sync.OnceValues(func() (*s3.Client, error) { return newS3Client(c.PathStyle) }),
		gcs:        sync.OnceValue(newGCSClient),
		azure:      sync.OnceValues(newAzureCredential),
		cluster:    &cluster{options: c.Cluster},
		limiter:    worklimit.ForPasses(),
		files:      newFileSystem(),
		paths:      newPathChecker(),
		foreign:    newForeignMemory(),
		stateCalls: make(chan struct{}, maxStateCalls),
	}
}

// open chooses the store by the destination's scheme. It connects to nothing.
func (p *Publisher) open(d destination) (store, error) {
	switch d.scheme {
	case schemeS3:
		client, err := p.s3()
		return remote{d, s3Store{d, client}}, err
	case schemeGCS:
		return remote{d, gcsStore{d, p.gcs()}}, nil
	case schemeAzure:
		s, err := newAzureStore(d, p.azure)
		return remote{d, s}, err
	case schemeConfigMap:
		return &configMap{destination: d, cluster: p.cluster}, nil
	}
	return directory{d, p.files}, nil
}

// CheckDestination checks that a value is one of [Forms]. It connects to nothing.
func (p *Publisher) CheckDestination(value string) error {
	d, err := parseDestination(value)
	if err == nil {
		_, err = p.open(d)
	}
	return cmp.Or(err, p.paths.checkDirectory(d))
}

// CheckIssuer refuses a jwks_uri that a copy can't hold. The issuer must have a URL.
func CheckIssuer(issuer *config.Issuer) error {
	_, err := newLayout(issuer)
	return err
}

// Rule is the config.Rule that also needs the client of each destination to be set up.
func (p *Publisher) Rule(e config.Entry) ([]config.Claim, error) {
	claims, err := p.Claims(e)
	if d, _ := parseDestination(e.PublishTo); err == nil {
		_, err = p.open(d)
		err = e.Locate("publishTo", err)
	}
	return claims, err
}

// Claims checks an entry's publishTo, and claims the files that it would write. Destinations may nest, as
// issuers' URLs do.
func (p *Publisher) Claims(e config.Entry) (claims []config.Claim, _ error) {
	if e.PublishTo == "" {
		return nil, nil
	}
	d, err := parseDestination(e.PublishTo)
	l, layoutErr := newLayout(e.Issuer)
	if err := errors.Join(e.Locate("jwksURI", layoutErr), e.Locate("publishTo", err)); err != nil {
		return nil, err
	}
	if d.scheme == schemeConfigMap {
		return []config.Claim{{Field: "publishTo", Kind: "ConfigMap", Name: d.bucket + "/" + d.path}}, nil
	}
	names := []string{configurationName, l.jwksName}
	// A JWKS that is found at the standard name is kept current too.
	if !overlap(standardJWKSName, l.jwksName) {
		names = append(names, standardJWKSName)
	}
	for _, name := range names {
		claims = append(claims, p.paths.claims(d, name)...)
	}
	return claims, nil
}
