package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/memorystore"
)

func newMemoryStore(dir string) *memorystore.Store { return memorystore.New(dir) }

// lateStore is a store as one process sees it, which can't list it for some time after its start.
type lateStore struct {
	state.Store
	from, until time.Time
	// stalls is set if a listing hangs until then. Otherwise it fails.
	stalls   bool
	answered atomic.Bool
}

func (s *lateStore) List(ctx context.Context, known state.Known) (map[string]state.Record, error) {
	if s.stalls && time.Now().Before(s.until) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(s.until)):
		}
	}
	if time.Now().Before(s.until) {
		return nil, errors.New("the store is down")
	}
	s.answered.Store(true)
	return s.Store.List(ctx, known)
}

func (p *process) lacksAStore() bool { return p.late != nil && !p.late.answered.Load() }

// hasGivenUpOnAStore reports whether the process has waited the 30 s after which it serves what it has.
func (p *process) hasGivenUpOnAStore() bool {
	return p.lacksAStore() && time.Since(p.late.from) >= 30*time.Second
}
