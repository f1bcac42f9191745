package fleet

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// A large fleet reads its sources less eagerly. Each read goes by the fleet's present size, so an edit leads to what a restart would.

// With more entries than this, the handshakes of the mirrors would take most of the CPU.
const largeFleet = 100

// isFrugal is as in apiserver.Config. It counts no objects, so that tenants have no say in how clusters are sampled.
func (f *Fleet) isFrugal() bool {
	return len(f.current.Load().entries) > largeFleet && !f.config.Provider.Once
}

func (o keyringOwner) RefreshInterval() time.Duration {
	return refreshInterval(o.fleet.config.RefreshInterval, o.config.Load().Sources, o.fleet.current.Load().size())
}

// refreshInterval spaces out the reads of a large fleet's key files. The watcher reports their changes, and
// reading them all every few seconds besides would cost more than the requests do.
func refreshInterval(configured time.Duration, sources []config.Source, fleetSize int) time.Duration {
	const perIssuer, longest = 10 * time.Millisecond, 5 * time.Minute
	if slices.ContainsFunc(sources, func(source config.Source) bool { return source.File == "" && source.InlineName == "" }) {
		return configured
	}
	return max(configured, min(time.Duration(fleetSize)*perIssuer, longest))
}
