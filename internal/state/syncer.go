package state

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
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
	First bool
	// Changed is the replica's to keep or to clear.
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
	// isWatched is set while a watch runs.
	isWatched atomic.Bool
	// advice is given once, if the store refuses a watch.
	advice sync.Once

	mu sync.Mutex
	// versions has that of each record in the store. It is nil until the store has answered.
	versions map[string]version
	// hints has the last version that the watch has told of, for each record that is yet to be looked at.
	hints map[string]string
	// readLately have been read for a hint in this interval, and heldHints has any hints for them since.
	readLately sets.Set[string]
	heldHints  map[string]string
	// listedAt is when the last listing that worked was taken in. skippedListing is set if one has been left out since.
	listedAt       time.Time
	skippedListing bool
	// dirty are the records to be merged, or removed if they are among removals. The urgent ones go first.
	dirty, urgent, removals sets.Set[string]
	// listErr is that of the last listing, or of a read since. The maps have the errors of single records.
	listErr               error
	unreadable, unwritten map[string]error
}

// version is what a Syncer keeps of a record.
type version struct {
	id    string
	stamp filewatch.Sight
}

// NewSyncer returns a Syncer that lists the store once every interval, unless a watch tells it of other replicas' changes.
func NewSyncer(store Store, replica Replica, interval time.Duration, logger *slog.Logger) *Syncer {
	return &Syncer{
		store:      store,
		replica:    replica,
		interval:   interval,
		logger:     logger.With("store", store.String()),
		wake:       make(chan struct{}, 1),
		relist:     make(chan struct{}, 1),
		answered:   make(chan struct{}),
		readLately: sets.New[string](),
		heldHints:  map[string]string{},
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
	var pacing sync.WaitGroup
	defer pacing.Wait()
	pacing.Go(func() { s.paceHints(ctx) })
	stopWatch := s.startWatch(ctx)
	mustList := false
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-s.relist:
			mustList = true
			poll.Reset(0)
		case <-poll.C:
			if !mustList && s.skipListing() {
				poll.Reset(s.interval)
				break
			}
			mustList = false
			stopWatch()
			poll.Reset(s.poll(ctx))
			stopWatch = s.startWatch(ctx)
		}
		s.Flush(ctx)
	}
	stopWatch()
	// Another replica may have marked as removed what this one has, and is about to start with again.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	s.Flush(last)
	if s.isUsable() {
		s.List(last)
		s.Flush(last)
	}
}

// Flush stores what has changed. While the store can't be read, changes wait for a listing that works.
func (s *Syncer) Flush(ctx context.Context) {
	s.readHinted(ctx)
	s.mu.Lock()
	names := sets.List(s.dirty)
	s.mu.Unlock()
	// A removal goes first, since the issuer's own record may be about to lose the URL, or to be deleted.
	removals := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, RemovalSuffix) })
	for _, name := range append(removals, names...) {
		s.flushUrgent(ctx)
		s.readHinted(ctx)
		s.write(ctx, name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A map keeps the room of its largest size, and a pass over it takes as long as it did then.
	if len(names) > 0 && s.dirty.Len() == 0 {
		s.dirty = sets.New[string]()
		s.urgent = s.urgent.Clone()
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

	var id, spared string
	var err error
	if removing {
		spared, err = removeUnlessLasting(ctx, s.store, name)
	} else {
		id, err = s.update(ctx, name)
	}
	if spared != "" {
		s.hint(name, spared)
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
	if id == "" {
		delete(s.versions, name)
	} else if id != s.versions[name].id {
		s.versions[name] = version{id: id}
	}
}

// update reads a record only if it has to. If it starts from one that is out of date, the write fails, or else the watch
// is about to tell of the newer one.
func (s *Syncer) update(ctx context.Context, name string) (string, error) {
	merge := func(stored []byte) ([]byte, error) { return s.replica.Merge(s, name, stored) }
	stored, kept := s.store.Recall(name)
	if kept && s.isWatched.Load() && stored.Version == s.known(name).Version {
		id, err := replace(ctx, s.store, name, stored, merge)
		if !errors.Is(err, errChanged) {
			return id, locate(s.store, name, err)
		}
	}
	return Update(ctx, s.store, name, merge)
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
