package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/migrate"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// startTimeout is how long Start waits for the stores' first answers, so that most starts refuse no request.
	startTimeout = 3 * time.Second
	// storeTimeout is how long no key is served without the retained keys and the revocations that a store may hold.
	storeTimeout = 30 * time.Second
)

var errAwaitsStores = fmt.Errorf("waiting up to %s for the state, which holds retained keys and revocations", storeTimeout)

// storedState has the stores, and each kind of record but the issuers' own. Every part is safe for concurrent use.
type storedState struct {
	// syncers parallels stores.
	stores      []state.Store
	syncers     state.Stores
	revocations *state.Revocations
	removals    *state.Table[record.Removal]
	copies      *state.Table[record.Copy]
	fleets      *state.Table[record.Fleet]
	seniority   *seniority
	histories   *state.Histories
	// restored is closed once every store has answered, or has been waited for long enough.
	restored chan struct{}
	// provisional is set while a store has never answered.
	provisional atomic.Bool
}

func (f *Fleet) openStores() {
	f.restored = make(chan struct{})
	process := migrate.Process{Command: f.config.Provider.Command, URLs: f.ownerURLs}
	for _, store := range f.config.Stores {
		store = migrate.Store(store, process)
		f.stores = append(f.stores, store)
		f.syncers = append(f.syncers, state.NewSyncer(store, replica{f}, f.config.RefreshInterval, f.config.Logger))
	}
	f.records = state.NewCollection(f.syncers, f.config.Provider.Command, f.noteEdited)
	f.revocations = state.NewRevocations(f.syncers)
	f.removals = state.NewTable[record.Removal](f.syncers, state.RemovalSuffix)
	f.removals.Subscribe(f.checkRemoval)
	f.copies = state.NewTable[record.Copy](f.syncers, state.CopySuffix)
	f.fleets = state.NewTable[record.Fleet](f.syncers, state.FleetSuffix)
	f.seniority = &seniority{Table: state.NewTable[record.Seniority](f.syncers, state.SenioritySuffix), fleet: f}
	f.histories = state.NewHistories(f.syncers, f.config.Provider.Command)
	f.awaitedStores = len(f.stores)
	f.provisional.Store(len(f.stores) > 0)
}

func (f *Fleet) ownerURLs() (urls []issuerurl.Address) {
	for _, issuer := range f.current.Load().entries {
		urls = append(urls, issuer.owner.URLs...)
	}
	return urls
}

// HasStores reports whether what the fleet remembers outlasts the process.
func (f *Fleet) HasStores() bool { return len(f.stores) > 0 }

// connect asks each store until it has answered or ctx is done. It returns after the first attempts.
func (f *Fleet) connect(ctx context.Context) {
	if len(f.syncers) == 0 {
		return
	}
	var attempts sync.WaitGroup
	attempts.Add(len(f.syncers))
	for _, s := range f.syncers {
		// Nothing waits for it to end, since a directory may hang.
		go s.Connect(ctx, attempts.Done)
	}
	timeout := time.AfterFunc(storeTimeout, f.stopWaitingForStores)
	context.AfterFunc(ctx, func() { timeout.Stop() })

	attempted := make(chan struct{})
	go func() {
		attempts.Wait()
		close(attempted)
	}()
	select {
	case <-attempted:
	case <-time.After(startTimeout):
	}
}

func (f *Fleet) stopWaitingForStores() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.awaitedStores > 0 {
		f.awaitedStores = 0
		f.config.Logger.Error("going on without the state, so retained keys may be missing and revoked ones may be back", "waited", storeTimeout)
		f.restore()
	}
}

// restore gives the issuers what the stores have had at their first answers.
func (f *Fleet) restore() {
	f.findOwnID()
	f.noteStored()
	f.assign(f.Issuers(), nil)
	for _, issuer := range f.Issuers() {
		f.noteEdited(issuer.record)
	}
	f.reindex()
	f.markMissing()
	f.revokeInRemoved()
	f.sweep()
	f.provisional.Store(!f.syncers.HaveAnswered())
	if f.AwaitsStores() {
		close(f.restored)
	}
	for _, issuer := range f.Issuers() {
		f.onChange(issuer)
	}
	f.histories.Restart()
	f.recordAll()
	f.onRemovals()
}

// AwaitsStores reports whether the fleet is still without what a store may hold, and so must offer no key.
func (f *Fleet) AwaitsStores() bool {
	select {
	case <-f.restored:
		return false
	default:
		return len(f.stores) > 0
	}
}

// AwaitStores returns once that is over, which takes 30 s at most, or ctx is done.
func (f *Fleet) AwaitStores(ctx context.Context) {
	if f.AwaitsStores() {
		select {
		case <-f.restored:
		case <-ctx.Done():
		}
	}
}

// MaxAge is how long the documents may be cached now.
func (f *Fleet) MaxAge() time.Duration {
	if f.provisional.Load() {
		return min(f.config.MaxAge, render.ShortMaxAge)
	}
	return f.config.MaxAge
}

// Flush stores what has changed, for a caller that doesn't call Run.
func (f *Fleet) Flush(ctx context.Context) {
	f.mu.Lock()
	f.sweep()
	f.mu.Unlock()
	f.startRecording()
	f.syncers.Flush(ctx)
}

// FlushRevocations is Flush for a caller whose list may be incomplete, or that has been interrupted. It stores nothing else.
func (f *Fleet) FlushRevocations(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetch.Timeout)
	defer cancel()
	f.syncers.FlushRevocations(ctx)
}

// SyncRevocations stores the issuer's revocations, and takes in those that other processes have stored since the last look.
func (i *Issuer) SyncRevocations(ctx context.Context) error {
	return i.fleet.syncers.SyncRevocations(ctx, i.scope().URLs)
}

// StoreProblems says why a store, or a record in it, can't be read.
func (f *Fleet) StoreProblems() []error { return f.syncers.Problems() }

// RecordProblems says why the issuer's keys, revocations or history can't be stored.
func (i *Issuer) RecordProblems() []error {
	problems := slices.Concat(i.fleet.records.Problems(i.record), i.fleet.revocations.Problems(i.scope()))
	if i.sharesIssuer.Load() {
		problems = append(problems, i.fleet.seniority.Problems(state.RecordName(i.URL()))...)
	}
	for _, url := range i.urls() {
		problems = append(problems, i.fleet.histories.Problems(url)...)
	}
	return problems
}
