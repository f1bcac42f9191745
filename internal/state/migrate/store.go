// Package migrate opens what older releases have stored. [Store] wraps a store so that it seems to hold only records of
// the current format. No other package knows the old formats.
//
// An old record is converted under a new name, and merged with whatever is stored there. So a conversion can be
// interrupted or repeated, and replicas of the old release can go on writing their records meanwhile.
package migrate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

const (
	// Old records that nothing has written for this long have no old replica left, and are deleted.
	keepOldRecords = time.Hour
	// deleteTime is how long one listing may spend on that.
	deleteTime = time.Second
)

// Process is what a conversion has to know of the process, since format 1 doesn't say whose a record is.
type Process struct {
	Command string
	// URLs returns those of the issuers that it runs.
	URLs func() []string
}

// Store returns a store that converts the old records in another.
func Store(inner state.Store, process Process) state.Store {
	return &store{Store: inner, process: process}
}

type store struct {
	state.Store
	process Process

	mu sync.Mutex
	// versions and urls are the input of the last conversion, which was made at convertedAt.
	versions    map[string]string
	urls        [sha256.Size]byte
	convertedAt time.Time
	last        conversion
}

// List marks each record as unsaved that old ones add to.
func (s *store) List(ctx context.Context) (map[string]state.Record, error) {
	records, err := s.Store.List(ctx)
	if err != nil {
		return nil, err
	}
	old := map[string]state.Record{}
	for name, r := range records {
		if isOld(name) {
			old[name] = r
			delete(records, name)
		}
	}
	s.removeSpent(ctx, s.present(records, old))
	return records, nil
}

// present adds the old records' content to the others. It returns the old records that can be deleted.
func (s *store) present(records, old map[string]state.Record) (spent []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.convertIfChanged(old)
	for name := range s.last.pending {
		records[name] = s.complete(name, records[name])
	}
	for name, err := range s.last.unreadable {
		if _, listed := old[name]; listed {
			records[name] = state.Record{Err: err}
		}
	}
	if len(s.last.pending) > 0 || time.Since(s.convertedAt) < keepOldRecords {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.last.spent), func(name string) bool { return old[name].Data == nil })
}

func (s *store) convertIfChanged(old map[string]state.Record) {
	versions := make(map[string]string, len(old))
	changed := false
	for name, r := range old {
		versions[name] = r.Version
		changed = changed || r.Err != nil || r.Version != s.versions[name]
	}
	s.versions = versions
	if !changed && !s.last.lacksURLs {
		return
	}
	urls := s.process.URLs()
	digest := sha256.Sum256(fmt.Append(nil, urls))
	if !changed && digest == s.urls {
		return
	}
	flag, _ := s.Flag()
	s.urls = digest
	s.convertedAt = time.Now()
	s.last = convert(old, origin{store: flag, command: s.process.Command, urls: urls, now: time.Now().UTC()})
}

// complete adds to a record what its old ones have. Once it has all that, they are no longer looked at.
func (s *store) complete(name string, stored state.Record) state.Record {
	converted := s.last.pending[name]
	if converted == nil || stored.Err != nil {
		return stored
	}
	completed, err := converted.addTo(stored.Data)
	if err != nil {
		return stored // Whoever reads it reports that.
	}
	if completed == nil {
		delete(s.last.pending, name)
		return stored
	}
	return state.Record{Data: completed, Version: stored.Version, Unsaved: true}
}

// removeSpent gives up at the first failure. Old records do no harm, and the process may lack the permission.
func (s *store) removeSpent(ctx context.Context, names []string) {
	start := time.Now()
	for _, name := range names {
		if time.Since(start) > deleteTime || s.Store.Remove(ctx, name) != nil {
			return
		}
	}
}

func (s *store) Get(ctx context.Context, name string) (state.Record, error) {
	stored, err := s.Store.Get(ctx, name)
	if err != nil {
		return stored, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.complete(name, stored), nil
}

func (s *store) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	version, err := s.Store.Put(ctx, name, data, previous)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The data has come from Get, and lacks only what its writer has chosen to forget.
	delete(s.last.pending, name)
	return version, nil
}

// Remove also deletes the old records, which would otherwise be converted again.
func (s *store) Remove(ctx context.Context, name string) error {
	s.mu.Lock()
	delete(s.last.pending, name)
	names := slices.DeleteFunc(slices.Clone(s.last.madeFrom[name]), func(old string) bool { return s.versions[old] == "" })
	s.mu.Unlock()
	for _, name := range append(names, name) {
		if err := s.Store.Remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
