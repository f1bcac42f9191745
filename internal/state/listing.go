package state

import (
	"context"
	"errors"
	"maps"
	"time"
)

// poll lists the store, and returns the time until the next poll. However many records there are, listing them takes
// at most a tenth of the time.
func (s *Syncer) poll(ctx context.Context) time.Duration {
	start := time.Now()
	s.List(ctx)
	if !s.isUsable() {
		return s.interval
	}
	return max(s.interval, 10*time.Since(start))
}

// List gives the replica what has changed in the store. It writes no record.
func (s *Syncer) List(ctx context.Context) {
	records, err := list(ctx, s.store, s.known)
	if err != nil || errors.Is(ctx.Err(), context.Canceled) {
		s.readFailed(ctx, err)
		return
	}
	s.mu.Lock()
	s.setListErr(nil)
	s.retryWrites()
	// Those that are missing have gone.
	for name := range s.versions {
		addIfMissing(records, name)
	}
	for name := range s.unreadable {
		addIfMissing(records, name)
	}
	s.mu.Unlock()

	isFirst := s.takeIn(records)
	s.mu.Lock()
	s.listedAt = time.Now()
	s.skippedListing = false
	s.mu.Unlock()
	if isFirst {
		close(s.answered)
	}
	signal(s.wake)
}

func addIfMissing(records map[string]Record, name string) {
	if _, listed := records[name]; !listed {
		records[name] = Record{}
	}
}

// known is a [Known]. A record that can't be used is read at each listing.
func (s *Syncer) known(name string) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreadable[name] != nil {
		return Record{}
	}
	return Record{Version: s.versions[name].id, stamp: s.versions[name].stamp}
}

func (s *Syncer) readFailed(ctx context.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.setListErr(err)
	}
}

// retryWrites has each write that failed tried again. It is called with mu held.
func (s *Syncer) retryWrites() {
	for name := range s.unwritten {
		s.dirty.Insert(name)
	}
}

// takeIn gives the replica those of some records that have changed. The zero record stands for one that has gone.
func (s *Syncer) takeIn(records map[string]Record) (isFirst bool) {
	listing, unreadable, rechecked := s.compare(records)
	maps.Copy(unreadable, s.replica.Observe(listing))
	s.setUnreadable(unreadable, rechecked)
	return listing.First
}

// compare notes some records' versions. rechecked are those among them that couldn't be used before.
func (s *Syncer) compare(records map[string]Record) (listing Listing, unreadable map[string]error, rechecked []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	listing = Listing{Store: s.store.String(), First: s.versions == nil, Changed: map[string][]byte{}}
	unreadable = map[string]error{}
	if listing.First {
		s.versions = make(map[string]version, len(records))
	}
	for name, r := range records {
		before, had := s.versions[name]
		if s.unreadable[name] != nil {
			rechecked = append(rechecked, name)
		}
		if r.Data == nil && r.Version == "" && r.Err == nil {
			delete(s.versions, name)
			if had {
				listing.Gone = append(listing.Gone, name)
			}
			continue
		}
		if now := (version{id: r.Version, stamp: r.stamp}); now != before || !had {
			s.versions[name] = now
		}
		switch {
		case s.removals.Has(name), r.IsLeftOut():
		case r.Err != nil:
			unreadable[name] = r.Err
			listing.Unreadable = append(listing.Unreadable, name)
		case r.Unsaved:
			listing.Changed[name] = r.Data
			s.dirty.Insert(name)
		case r.Version != before.id || s.unreadable[name] != nil:
			listing.Changed[name] = r.Data
		}
	}
	return listing, unreadable, rechecked
}
