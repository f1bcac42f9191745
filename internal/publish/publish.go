// Package publish keeps copies of issuers' documents in directories, buckets and ConfigMaps.
//
// Call [New], check the input with [Publisher.Rule], and give a fleet to [Publisher.Once] or [Publisher.Watch].
//
// Either makes passes over each copy (pass.go). A pass reads the copy, makes a plan, and writes. The plan is a pure function:
// plan.go says what the copy gets, takeover.go whether it is this issuer's, and stray_plan.go what becomes of a copy that is no
// issuer's any more. Package destination does the reading and writing, and says how to add a kind of destination.
package publish

import (
	"errors"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/foreign"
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
	clients *destination.Clients
	// openStore is clients.Open, except in tests.
	openStore func(destination.Address) (destination.Store, error)
	cluster   cluster
	limiter   *worklimit.Limiter
	foreign   *foreign.Tracker
	// stateCalls has a slot for each call to the state that is under way.
	stateCalls chan struct{}
}

// New returns a Publisher.
func New(c Config) *Publisher {
	clients := destination.NewClients(destination.Options{S3PathStyle: c.PathStyle})
	return &Publisher{
		Config:     c,
		clients:    clients,
		openStore:  clients.Open,
		cluster:    destination.NewCluster(c.Cluster),
		limiter:    worklimit.ForPasses(),
		foreign:    foreign.NewTracker(),
		stateCalls: make(chan struct{}, maxStateCalls),
	}
}

// CheckDestination checks that a value is one of [destination.Forms]. It connects to nothing.
func (p *Publisher) CheckDestination(value string) error {
	d, err := destination.Parse(value)
	if err != nil {
		return err
	}
	return p.clients.Check(d)
}

// CheckIssuer refuses a jwks_uri that a copy can't hold. The issuer must have a URL.
func CheckIssuer(issuer *config.Issuer) error {
	_, err := newLayout(issuer)
	return err
}

// Rule is the config.Rule that also needs the client of each destination to be set up.
func (p *Publisher) Rule(e config.Entry) ([]config.Claim, error) {
	claims, err := p.Claims(e)
	if err != nil || e.PublishTo == "" {
		return claims, err
	}
	d, _ := destination.Parse(e.PublishTo) // Claims has checked it.
	return claims, e.Locate("publishTo", p.clients.CheckClient(d))
}

// Claims checks an entry's publishTo, and claims the files that it would write. Destinations may nest, as
// issuers' URLs do.
func (p *Publisher) Claims(e config.Entry) ([]config.Claim, error) {
	if e.PublishTo == "" {
		return nil, nil
	}
	d, err := destination.Parse(e.PublishTo)
	l, layoutErr := newLayout(e.Issuer)
	if err := errors.Join(e.Locate("jwksURI", layoutErr), e.Locate("publishTo", err)); err != nil {
		return nil, err
	}
	names := []string{configurationName, l.jwksName}
	// A JWKS that is found at the standard name is kept current too.
	if !overlap(standardJWKSName, l.jwksName) {
		names = append(names, standardJWKSName)
	}
	return p.clients.Claims(d, names...), nil
}
