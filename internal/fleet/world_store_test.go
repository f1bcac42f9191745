package fleet

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// memoryStore spares the test a disk's delays, and the lost writes of two processes in one directory.
type memoryStore struct {
	// Store is a directory that stays empty. It gives the store its name, and the error for a version that is out of date.
	state.Store

	mu      sync.Mutex
	records map[string]state.Record
	writes  int
}

func newMemoryStore(dir string) *memoryStore {
	return &memoryStore{Store: state.Directory(dir), records: map[string]state.Record{}}
}

func (s *memoryStore) List(context.Context) (map[string]state.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.records), nil
}

func (s *memoryStore) Get(_ context.Context, name string) (state.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[name], nil
}

func (s *memoryStore) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records[name].Version != previous {
		return s.Store.Put(ctx, name, data, "out of date")
	}
	s.writes++
	s.records[name] = state.Record{Data: data, Version: strconv.Itoa(s.writes)}
	return s.records[name].Version, nil
}

func (s *memoryStore) Remove(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.records, name)
	return nil
}

// lateStore is a store as one process sees it, which can't list it for some time after its start.
type lateStore struct {
	state.Store
	from, until time.Time
	// stalls is set if a listing hangs until then. Otherwise it fails.
	stalls   bool
	answered atomic.Bool
}

func (s *lateStore) List(ctx context.Context) (map[string]state.Record, error) {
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
	return s.Store.List(ctx)
}

func (p *process) lacksAStore() bool { return p.late != nil && !p.late.answered.Load() }

// hasGivenUpOnAStore reports whether the process has waited the 30 s after which it serves what it has.
func (p *process) hasGivenUpOnAStore() bool {
	return p.lacksAStore() && time.Since(p.late.from) >= 30*time.Second
}
