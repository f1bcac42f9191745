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

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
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
	URLs func() []issuerurl.Address
}

// Store returns a store that converts the old records in another.
func Store(inner state.Store, process Process) state.Store {
	return &store{Store: inner, process: process}
}

type store struct {
	state.Store
	process Process

	mu sync.Mutex
	// old and urls are the input of the last conversion, which was made at convertedAt. The records have no data.
	old         map[string]state.Record
	urls        [sha256.Size]byte
	convertedAt time.Time
	last        conversion
}

// List marks each record as unsaved that old ones add to.
func (s *store) List(ctx context.Context, known state.Known) (map[string]state.Record, error) {
	records, err := s.Store.List(ctx, func(name string) state.Record { return s.known(name, known) })
	if err != nil {
		return nil, err
	}
	old := takeOld(records)
	urls, isOutdated := s.isOutdated(old)
	if isOutdated && (leavesOut(old) || leavesOut(records)) {
		// A conversion needs every old record, and may add to any new one.
		records, err = s.Store.List(ctx, nil)
		if err != nil {
			return nil, err
		}
		old = takeOld(records)
	}
	if isOutdated {
		s.convert(old, urls)
	}
	s.removeSpent(ctx, s.present(records, old))
	return records, nil
}

// known has the records read that are yet to be completed, and spares the old ones that have been converted.
func (s *store) known(name string, toCaller state.Known) state.Record {
	s.mu.Lock()
	old := s.old[name]
	isPending := s.last.pending[name] != nil
	s.mu.Unlock()
	switch {
	case toCaller == nil, isPending, old.Err != nil:
		return state.Record{}
	case isOld(name):
		return old
	}
	return toCaller(name)
}

// takeOld moves the old records out of a listing.
func takeOld(records map[string]state.Record) map[string]state.Record {
	old := map[string]state.Record{}
	for name, r := range records {
		if isOld(name) {
			old[name] = r
			delete(records, name)
		}
	}
	return old
}

func leavesOut(records map[string]state.Record) bool {
	for _, r := range records {
		if r.IsLeftOut() {
			return true
		}
	}
	return false
}

// Watch ends at a change of an old record, since only a listing converts those, or goes on deleting them.
func (s *store) Watch(ctx context.Context, interval time.Duration, changed func(name, version string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return s.Store.Watch(ctx, interval, func(name, version string) {
		if isOld(name) {
			cancel()
		} else {
			changed(name, version)
		}
	})
}

// present adds the old records' content to the others. It returns the old records that can be deleted.
func (s *store) present(records, old map[string]state.Record) (spent []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, r := range old {
		r.Data = nil
		old[name] = r
	}
	s.old = old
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
	return slices.DeleteFunc(slices.Clone(s.last.spent), func(name string) bool { return old[name].Version == "" })
}

// isOutdated reports whether the old records must be converted again, and returns the process's URLs for that.
func (s *store) isOutdated(old map[string]state.Record) (urls []issuerurl.Address, _ bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := false
	for name, r := range old {
		changed = changed || r.Err != nil || r.Version != s.old[name].Version
	}
	if !changed && !s.last.lacksURLs {
		return nil, false
	}
	urls = s.process.URLs()
	return urls, changed || digestOf(urls) != s.urls
}

func digestOf(urls []issuerurl.Address) [sha256.Size]byte {
	return sha256.Sum256(fmt.Append(nil, urls))
}

func (s *store) convert(old map[string]state.Record, urls []issuerurl.Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	flag, _ := s.Flag()
	s.urls = digestOf(urls)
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

func (s *store) Recall(name string) (state.Record, bool) {
	stored, kept := s.Store.Recall(name)
	if !kept {
		return stored, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.complete(name, stored), true
}

func (s *store) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	version, err := s.Store.Put(ctx, name, data, previous)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The data has come from Get or Recall, and lacks only what its writer has chosen to forget.
	delete(s.last.pending, name)
	return version, nil
}

// Remove also deletes the old records, which would otherwise be converted again.
func (s *store) Remove(ctx context.Context, name string) error {
	s.mu.Lock()
	delete(s.last.pending, name)
	names := slices.DeleteFunc(slices.Clone(s.last.madeFrom[name]), func(old string) bool { return s.old[old].Version == "" })
	s.mu.Unlock()
	for _, name := range append(names, name) {
		if err := s.Store.Remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
