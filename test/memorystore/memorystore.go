// Package memorystore holds state in memory, for tests that run on a fake clock. It spares them a disk's delays, and the lost
// writes of two processes in one directory.
//
// Give the result of [New] to several fleets, and call [Store.SetDown] for an outage.
package memorystore

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

var errDown = errors.New("the store is down")

// Store is a state.Store that can be taken down.
type Store struct {
	// Store is a directory that stays empty. It gives the store its name, and the error for a version that is out of date.
	state.Store

	mu      sync.Mutex
	down    bool
	records map[string]state.Record
	writes  int
	// nextChange is closed at each change, and replaced.
	nextChange chan struct{}
}

// New returns an empty store that is named after a directory.
func New(dir string) *Store {
	return &Store{Store: state.Directory(dir), records: map[string]state.Record{}, nextChange: make(chan struct{})}
}

func (s *Store) announce() {
	close(s.nextChange)
	s.nextChange = make(chan struct{})
}

// SetDown has every call fail, or work again.
func (s *Store) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	s.announce()
}

// List implements state.Store.
func (s *Store) List(context.Context, state.Known) (map[string]state.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, errDown
	}
	return maps.Clone(s.records), nil
}

// Get implements state.Store.
func (s *Store) Get(_ context.Context, name string) (state.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return state.Record{}, errDown
	}
	return s.records[name], nil
}

// Put implements state.Store.
func (s *Store) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return "", errDown
	}
	if s.records[name].Version != previous {
		return s.Store.Put(ctx, name, data, "out of date")
	}
	s.writes++
	s.announce()
	s.records[name] = state.Record{Data: data, Version: strconv.Itoa(s.writes)}
	return s.records[name].Version, nil
}

// Remove implements state.Store.
func (s *Store) Remove(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return errDown
	}
	delete(s.records, name)
	s.announce()
	return nil
}
