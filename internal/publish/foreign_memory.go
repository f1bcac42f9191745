package publish

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// foreignMemory has the foreign keys that this process knows of. A copy's record has them too, but another publisher's
// version of that may replace it.
type foreignMemory struct {
	// count is what the metric gives.
	count atomic.Int64

	mu   sync.Mutex
	keys map[destination.Address][]record.ForeignKey
	// warnings are those of each destination's last pass.
	warnings map[destination.Address][]string
}

func newForeignMemory() *foreignMemory {
	return &foreignMemory{keys: map[destination.Address][]record.ForeignKey{}, warnings: map[destination.Address][]string{}}
}

// remember takes the outcome of a pass, and returns those of its warnings that the pass before didn't have.
func (m *foreignMemory) remember(d destination.Address, keys []record.ForeignKey, warnings []string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	news := record.Without(warnings, m.warnings[d])
	delete(m.keys, d)
	delete(m.warnings, d)
	if len(keys)+len(warnings) > 0 {
		m.keys[d] = keys
		m.warnings[d] = warnings
	}
	return news
}

// foreignKeys returns what the record and this process remember of a copy. A key that either has confirmed is confirmed.
func (p *Publisher) foreignKeys(saved record.Copy, d destination.Address) []record.ForeignKey {
	keys := slices.Clone(saved.Foreign)
	p.foreign.mu.Lock()
	defer p.foreign.mu.Unlock()
	for _, own := range p.foreign.keys[d] {
		n := slices.IndexFunc(keys, func(key record.ForeignKey) bool { return key.Fingerprint == own.Fingerprint })
		if n < 0 {
			keys = append(keys, own)
		} else if !own.Unconfirmed {
			keys[n].Unconfirmed = false
		}
	}
	return keys
}

// openForeignKeys reads nothing from the copy, so a destination that is down hides no problem and keeps none open.
// issuer is nil if the copy's is removed.
func (p *Publisher) openForeignKeys(issuers *fleet.Fleet, d destination.Address, issuer *fleet.Issuer) (confirmed, pending []record.ForeignKey) {
	saved, _ := issuers.Copies().Get(recordName(d))
	keys := p.foreignKeys(saved, d)
	if len(keys) == 0 {
		return nil, nil
	}
	e := evidence{remembered: keys, hasHad: everListed(issuers, issuer, saved)}
	if issuer != nil {
		e.revoked = issuer.Revoked()
	}
	if saved.Issuer != "" {
		rest := slices.DeleteFunc(slices.Clone(keys), e.isRevoked)
		e.revoked = record.Union(e.revoked, issuers.RevokedIn(saved, revocableNames(rest, nil)))
	}
	return e.open()
}

// revocableNames returns the names by which a list may revoke a copy's keys and its foreign ones. A foreign key has only
// the name that it was first given, or planting it again under a revoked ID would end its problem.
func revocableNames(foreign []record.ForeignKey, copied []jwks.Key) (names []publickey.Ref) {
	isNamed := map[string]bool{}
	for _, key := range foreign {
		if !isNamed[key.Fingerprint] {
			names = append(names, key.Ref())
		}
		isNamed[key.Fingerprint] = true
	}
	return append(names, slices.DeleteFunc(revocation.Refs(copied), func(key publickey.Ref) bool { return isNamed[key.Fingerprint] })...)
}

func describeAllForeign(d destination.Address, keys []record.ForeignKey) (messages []string) {
	for _, key := range keys {
		messages = append(messages, describeForeign(d, key))
	}
	return messages
}
