package memorystore

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// Watched returns the store as one process sees it that has a watch and remembers the records, as with ConfigMaps.
func (s *Store) Watched() state.Store { return &watched{Store: s, kept: map[string]state.Record{}} }

type watched struct {
	*Store

	keeping      sync.Mutex
	kept, listed map[string]state.Record
}

func (w *watched) List(ctx context.Context, known state.Known) (map[string]state.Record, error) {
	records, err := w.Store.List(ctx, known)
	if err != nil {
		return nil, err
	}
	w.keeping.Lock()
	defer w.keeping.Unlock()
	w.kept = maps.Clone(records)
	w.listed = maps.Clone(records)
	return records, nil
}

func (w *watched) Watch(ctx context.Context, _ time.Duration, changed func(name, version string)) error {
	w.keeping.Lock()
	before := w.listed
	w.keeping.Unlock()
	for {
		w.mu.Lock()
		next := w.nextChange
		w.mu.Unlock()
		now, err := w.Store.List(ctx, nil)
		if err != nil {
			return err
		}
		for name := range before {
			if now[name].Version == "" {
				changed(name, "")
			}
		}
		for name, r := range now {
			if r.Version != before[name].Version {
				changed(name, r.Version)
			}
		}
		before = now
		select {
		case <-ctx.Done():
			return nil
		case <-next:
		}
	}
}

func (w *watched) Get(ctx context.Context, name string) (state.Record, error) {
	r, err := w.Store.Get(ctx, name)
	if err == nil {
		w.keep(name, r)
	}
	return r, err
}

func (w *watched) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	version, err := w.Store.Put(ctx, name, data, previous)
	if err == nil {
		w.keep(name, state.Record{Data: data, Version: version})
	}
	return version, err
}

func (w *watched) keep(name string, r state.Record) {
	w.keeping.Lock()
	defer w.keeping.Unlock()
	w.kept[name] = r
}

func (w *watched) Recall(name string) (state.Record, bool) {
	w.keeping.Lock()
	defer w.keeping.Unlock()
	return w.kept[name], true
}
