package state

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// How long a stopping Syncer may take over its last writes.
	lastFlushTimeout = 3 * time.Second
	// The shortest pause before a store that has never answered is asked again.
	firstRetry = 100 * time.Millisecond
)

// errLater has a record written after the next listing. It is no fault.
var errLater = errors.New("another record must be stored first")

// Replica is a process's own copy of the records.
type Replica interface {
	// Observe takes in a listing of a store. It returns what is wrong with each record that it can't use.
	Observe(Listing) map[string]error
	// Merge is the [Merge] of any one record.
	Merge(into *Syncer, name string, stored []byte) (updated []byte, err error)
}

// Listing is how a store differs from when it was last read or written.
type Listing struct {
	Store string
	// First is set if the store has never answered before.
	First   bool
	Changed map[string][]byte
	Gone    []string
	// Unreadable are there, but the store couldn't give their content.
	Unreadable []string
}

// Syncer keeps one store in step with a Replica. However the store fails, the process goes on, and what couldn't be
// written is written later.
type Syncer struct {
	store    Store
	replica  Replica
	interval time.Duration
	logger   *slog.Logger

	wake, relist chan struct{}
	// answered is closed once the replica has had the first listing.
	answered chan struct{}

	mu sync.Mutex
	// versions has that of each record in the store. It is nil until the store has answered.
	versions map[string]string
	// dirty are the records to be merged, or removed if they are among removals. The urgent ones go first.
	dirty, urgent, removals sets.Set[string]
	// listErr is that of the last listing. The maps have the errors of single records.
	listErr               error
	unreadable, unwritten map[string]error
}

// NewSyncer returns a Syncer that looks for other replicas' changes once every interval.
func NewSyncer(store Store, replica Replica, interval time.Duration, logger *slog.Logger) *Syncer {
	return &Syncer{
		store:      store,
		replica:    replica,
		interval:   interval,
		logger:     logger.With("store", store.String()),
		wake:       make(chan struct{}, 1),
		relist:     make(chan struct{}, 1),
		answered:   make(chan struct{}),
		dirty:      sets.New[string](),
		urgent:     sets.New[string](),
		removals:   sets.New[string](),
		unreadable: map[string]error{},
		unwritten:  map[string]error{},
	}
}

// Connect lists the store until it has answered or ctx is done. It calls tried after the first attempt.
func (s *Syncer) Connect(ctx context.Context, tried func()) {
	start := time.Now()
	s.List(ctx)
	tried()
	for !s.hasAnswered() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(time.Since(start)/30, firstRetry), s.interval)):
			s.List(ctx)
		}
	}
}

// Run writes each change, and takes in other replicas' changes, from the first answer until ctx is done.
func (s *Syncer) Run(ctx context.Context) {
	select {
	case <-s.answered:
	case <-ctx.Done():
	}
	poll := time.NewTimer(s.interval)
	defer poll.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-s.relist:
			poll.Reset(0)
		case <-poll.C:
			poll.Reset(s.look(ctx))
		}
		s.Flush(ctx)
	}
	// Another replica may have marked as removed what this one has, and is about to start with again.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	s.Flush(last)
	if s.isUsable() {
		s.List(last)
		s.Flush(last)
	}
}

// look lists the store, and returns the time until the next look. However many records there are, listing them takes
// at most a tenth of the time.
func (s *Syncer) look(ctx context.Context) time.Duration {
	start := time.Now()
	s.List(ctx)
	if !s.isUsable() {
		return s.interval
	}
	return max(s.interval, 10*time.Since(start))
}

// List gives the replica what has changed in the store. It writes no record.
func (s *Syncer) List(ctx context.Context) {
	records, err := list(ctx, s.store)
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.setListErr(err)
		return
	}
	listing, unreadable := s.compare(records)
	maps.Copy(unreadable, s.replica.Observe(listing))
	s.setUnreadable(unreadable)
	if listing.First {
		close(s.answered)
	}
	signal(s.wake)
}

// compare notes a listing's versions, and has each write that failed tried again.
func (s *Syncer) compare(records map[string]Record) (listing Listing, unreadable map[string]error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setListErr(nil)
	listing = Listing{Store: s.store.String(), First: s.versions == nil, Changed: map[string][]byte{}}
	unreadable = map[string]error{}
	versions := make(map[string]string, len(records))
	for name, r := range records {
		versions[name] = r.Version
		switch {
		case s.removals.Has(name):
		case r.Err != nil:
			unreadable[name] = r.Err
			listing.Unreadable = append(listing.Unreadable, name)
		case r.Unsaved:
			listing.Changed[name] = r.Data
			s.dirty.Insert(name)
		case r.Version != s.versions[name] || s.unreadable[name] != nil:
			listing.Changed[name] = r.Data
		}
	}
	for name := range s.versions {
		if _, listed := records[name]; !listed {
			listing.Gone = append(listing.Gone, name)
		}
	}
	s.versions = versions
	s.dirty.Insert(slices.Collect(maps.Keys(s.unwritten))...)
	return listing, unreadable
}

// Flush stores what has changed. While the store can't be read, changes wait for a listing that works.
func (s *Syncer) Flush(ctx context.Context) {
	s.mu.Lock()
	names := sets.List(s.dirty)
	s.mu.Unlock()
	// A removal goes first, since the issuer's own record may be about to lose the URL, or to be deleted.
	removals := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, RemovalSuffix) })
	for _, name := range append(removals, names...) {
		s.flushUrgent(ctx)
		s.write(ctx, name)
	}
}

func (s *Syncer) flushUrgent(ctx context.Context) {
	s.mu.Lock()
	names := sets.List(s.urgent.Intersection(s.dirty))
	s.mu.Unlock()
	for _, name := range names {
		s.write(ctx, name)
	}
}

// write merges or removes one record, if that is still to be done.
func (s *Syncer) write(ctx context.Context, name string) {
	if ctx.Err() != nil || !s.isUsable() {
		return
	}
	s.mu.Lock()
	dirty := s.dirty.Has(name)
	removing := s.removals.Has(name)
	s.dirty.Delete(name)
	s.mu.Unlock()
	if !dirty {
		return
	}

	var version string
	var err error
	if removing {
		err = removeUnlessLasting(ctx, s.store, name)
	} else {
		version, err = Update(ctx, s.store, name, func(stored []byte) ([]byte, error) { return s.replica.Merge(s, name, stored) })
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && ctx.Err() != nil {
		s.dirty.Insert(name)
		return
	}
	s.setUnwritten(name, err)
	if err != nil {
		return
	}
	if !s.dirty.Has(name) {
		s.urgent.Delete(name)
		s.removals.Delete(name)
	}
	s.versions[name] = version
	if version == "" {
		delete(s.versions, name)
	}
}

// mergeNow merges a record outside of Run. It fails only if the record can't be read.
func (s *Syncer) mergeNow(ctx context.Context, name string) error {
	read := false
	_, err := Update(ctx, s.store, name, func(stored []byte) ([]byte, error) {
		updated, err := s.replica.Merge(s, name, stored)
		read = err == nil
		return updated, err
	})
	if read {
		return nil
	}
	return err
}

// changed says that there may be something to store in a record.
func (s *Syncer) changed(name string, urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removals.Delete(name)
	s.dirty.Insert(name)
	if urgent {
		s.urgent.Insert(name)
	}
	signal(s.wake)
}

func (s *Syncer) remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removals.Insert(name)
	s.dirty.Insert(name)
	signal(s.wake)
}

// has reports whether the store had a record when it was last read or written.
func (s *Syncer) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.versions[name]
	return ok
}

// isPending reports whether the replica may know more of a record than the store does.
func (s *Syncer) isPending(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dirty.Has(name) || s.unwritten[name] != nil
}

func (s *Syncer) hasAnswered() bool {
	select {
	case <-s.answered:
		return true
	default:
		return false
	}
}

func (s *Syncer) isUsable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasAnswered() && s.listErr == nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
