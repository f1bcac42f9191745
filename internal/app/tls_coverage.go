package app

import (
	"log/slog"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
)

// maxCoverageWarnings keeps a large fleet from flooding the log.
const maxCoverageWarnings = 20

// coverageCheck warns once of each jwks_uri's host that the server has no certificate for.
type coverageCheck struct {
	tls    tlsPlan
	logger *slog.Logger

	mu     sync.Mutex
	warned sets.Set[string]
}

func newCoverageCheck(plan tlsPlan, logger *slog.Logger) *coverageCheck {
	return &coverageCheck{tls: plan, logger: logger, warned: sets.New[string]()}
}

// check is for Fleet.Subscribe.
func (c *coverageCheck) check(issuer *fleet.Issuer) {
	described := issuer.Config()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, host := range described.JWKSHostnames() {
		if !issuer.Active() || c.warned.Len() >= maxCoverageWarnings {
			return
		}
		// ACME orders nothing for a host that an object has chosen.
		ordered := c.tls.acme != nil && certificates.CanOrder(host) && !slices.Contains(described.ObjectHosts, host)
		if c.warned.Has(host) || ordered || c.tls.files.Covers(host) {
			continue
		}
		c.warned.Insert(host)
		c.logger.Warn("no certificate covers the host of a jwks_uri, "+
			"so relying parties can't fetch the keys unless something else serves that host", "host", host)
	}
}
