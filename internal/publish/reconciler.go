package publish

import (
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// reconciler keeps the copies of one fleet, for a single run or for a [Watcher].
type reconciler struct {
	*Publisher
	fleet *fleet.Fleet
	// issuerAt returns the running issuer that has a destination, or nil.
	issuerAt func(destination.Address) *fleet.Issuer
	// isWatching is set if a later pass can decide what one leaves open.
	isWatching bool
}

// singleRun returns a reconciler of the issuers that a fleet has now.
func (p *Publisher) singleRun(issuers *fleet.Fleet) *reconciler {
	byDestination := map[destination.Address]*fleet.Issuer{}
	for _, issuer := range issuers.Issuers() {
		if d, err := destination.Parse(issuer.Config().PublishTo); err == nil {
			byDestination[d] = issuer
		}
	}
	issuerAt := func(d destination.Address) *fleet.Issuer { return byDestination[d] }
	return &reconciler{Publisher: p, fleet: issuers, issuerAt: issuerAt}
}
