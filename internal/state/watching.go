package state

import (
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A listing is cheaper than single reads of more than a twentieth of the records, and of more than some.
	singleReadShare = 20
	fewSingleReads  = 100
	// freshFor is how long a listing counts as recent, however short the interval. It outlasts a caller's pause between tries.
	freshFor = 5 * time.Second
)

// startWatch follows the store from its last listing, if that has worked. stop waits for the watch to end.
//
// An event is only a hint, which has the record read unless that version is known. So one that comes late, as that of
// the process's own write may, can't bring back an old version or make a record look deleted.
func (s *Syncer) startWatch(ctx context.Context) (stop func()) {
	if !s.isUsable() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	s.isWatched.Store(true)
	go func() {
		defer close(done)
		err := s.store.Watch(ctx, s.interval, s.hint)
		s.isWatched.Store(false)
		if errors.Is(err, errMayNotWatch) {
			s.advice.Do(func() { s.logger.Warn("the state can't be watched, so all of it is read at each refresh", "err", err) })
		} else if err != nil && ctx.Err() == nil {
			s.logger.Debug("the state's watch has ended, so it is listed again", "err", err)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// skipListing reports whether the watch stands in for the listing that is due.
func (s *Syncer) skipListing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isWatched.Load() || s.listErr != nil {
		return false
	}
	s.skippedListing = true
	s.retryWrites()
	return true
}

// reliesOnWatch reports whether only the watch says that nothing has changed lately.
func (s *Syncer) reliesOnWatch() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.skippedListing && time.Since(s.listedAt) > freshFor
}

// hint says that a record has had some version.
func (s *Syncer) hint(name, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readLately.Has(name) {
		s.heldHints[name] = id
		return
	}
	if s.hints == nil {
		s.hints = map[string]string{}
	}
	s.hints[name] = id
	signal(s.wake)
}

// paceHints has each record read for one hint at most in each interval, until ctx is done. Replicas that run different versions
// of an entry each write their own, and would otherwise answer each other as fast as the store can take it.
//
// It has a clock of its own, so that no slow listing or long flush holds up a revocation.
func (s *Syncer) paceHints(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { s.releaseHints() }, s.interval)
}

func (s *Syncer) releaseHints() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.heldHints, s.hints)
	s.hints = s.heldHints
	s.heldHints = map[string]string{}
	s.readLately = sets.New[string]()
	if len(s.hints) > 0 {
		signal(s.wake)
	}
}

// takeHints returns the records that may have changed, and whether a listing is the cheaper way to read them.
func (s *Syncer) takeHints() (names []string, areMany bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, id := range s.hints {
		// The process's own write or removal may have ended a record's fault.
		if id != s.versions[name].id || s.unreadable[name] != nil {
			names = append(names, name)
		}
	}
	s.hints = nil
	s.readLately.Insert(names...)
	return names, len(names) > max(len(s.versions)/singleReadShare, fewSingleReads)
}

// readHinted gives the replica the records that the watch has told of. After a failure, the next listing finds them.
func (s *Syncer) readHinted(ctx context.Context) {
	names, areMany := s.takeHints()
	if len(names) == 0 || !s.isUsable() {
		return
	}
	if areMany {
		s.List(ctx)
		return
	}
	records := make(map[string]Record, len(names))
	for _, name := range names {
		r, err := s.store.Get(ctx, name)
		if err != nil {
			s.readFailed(ctx, locate(s.store, name, err))
			return
		}
		records[name] = r
	}
	s.takeIn(records)
}
