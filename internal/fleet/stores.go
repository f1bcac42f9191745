package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/migrate"
)

const (
	// startPatience is how long Start waits for the stores' first answers, so that most starts refuse no request.
	startPatience = 3 * time.Second
	// storePatience is how long no key is served without the retained keys and the revocations that a store may hold.
	storePatience = 30 * time.Second
	// provisionalMaxAge bounds the caching of keys for as long as a store has never answered.
	provisionalMaxAge = 10 * time.Second
)

var errAwaitsStores = fmt.Errorf("waiting up to %s for the state, which holds retained keys and revocations", storePatience)

func (f *Fleet) openStores() {
	process := migrate.Process{Command: f.config.Provider.Command, URLs: f.ownerURLs}
	for _, store := range f.config.Stores {
		store = migrate.Store(store, process)
		f.stores = append(f.stores, store)
		f.syncers = append(f.syncers, state.NewSyncer(store, replica{f}, f.config.RefreshInterval, f.config.Logger))
	}
	f.records = state.NewCollection(f.syncers, f.config.Provider.Command)
	f.revocations = state.NewRevocations(f.syncers)
	f.unanswered = len(f.stores)
	f.provisional.Store(len(f.stores) > 0)
}

func (f *Fleet) ownerURLs() (urls []string) {
	for _, issuer := range f.Issuers() {
		if issuer.owner.Object == nil {
			urls = append(urls, issuer.owner.URLs...)
		}
	}
	return urls
}

// Stores returns the stores, for records that the fleet doesn't keep itself.
func (f *Fleet) Stores() []state.Store { return f.stores }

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
	timeout := time.AfterFunc(storePatience, f.goOnWithoutStores)
	context.AfterFunc(ctx, func() { timeout.Stop() })

	attempted := make(chan struct{})
	go func() {
		attempts.Wait()
		close(attempted)
	}()
	select {
	case <-attempted:
	case <-time.After(startPatience):
	}
}

func (f *Fleet) goOnWithoutStores() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unanswered > 0 {
		f.unanswered = 0
		f.config.Logger.Error("going on without the state, so retained keys may be missing and revoked ones may be back", "waited", storePatience)
		f.restore()
	}
}

// restore gives the issuers what the stores have had at their first answers.
func (f *Fleet) restore() {
	f.reassign()
	f.markMissing()
	f.revokeInRemoved()
	f.provisional.Store(!f.syncers.HaveAnswered())
	if f.AwaitsStores() {
		close(f.restored)
	}
	for _, issuer := range f.Issuers() {
		f.subscriber(issuer)
	}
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
		return min(f.config.MaxAge, provisionalMaxAge)
	}
	return f.config.MaxAge
}

// Flush stores what has changed, for a caller that doesn't call Run.
func (f *Fleet) Flush(ctx context.Context) {
	f.mu.Lock()
	f.pruneEnded()
	f.mu.Unlock()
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

// RecordProblems says why the issuer's keys or revocations can't be stored.
func (i *Issuer) RecordProblems() []error {
	return slices.Concat(i.fleet.records.Problems(i.record), i.fleet.revocations.Problems(i.scope()))
}

// replica is a Fleet as a state.Replica.
type replica struct{ *Fleet }

// news is what some stored records have changed.
type news struct {
	// reassign is set if a record may have to change hands.
	reassign bool
	// urls have other revocations now.
	urls sets.Set[string]
}

func (f replica) Observe(listing state.Listing) map[string]error {
	f.mu.Lock()
	defer f.mu.Unlock()
	problems := map[string]error{}
	n := news{urls: sets.New[string]()}
	for name, data := range listing.Changed {
		_, err := f.observe(name, data, &n)
		f.setUnreadable(listing.Store, name, err != nil, &n)
		if err != nil {
			problems[name] = err
		} else {
			f.records.Recheck(name)
			f.revocations.Recheck(name)
		}
	}
	for _, name := range listing.Unreadable {
		f.setUnreadable(listing.Store, name, true, &n)
	}
	for _, name := range listing.Gone {
		f.setUnreadable(listing.Store, name, false, &n)
		f.records.Deleted(name)
		f.revocations.Recheck(name)
	}
	f.decideFor(n.urls)
	switch {
	case listing.First && f.unanswered > 0:
		f.unanswered--
		if f.unanswered == 0 {
			f.restore()
		}
	case listing.First:
		for _, issuer := range f.Issuers() {
			if listing.Changed[issuer.record.Name()] == nil {
				issuer.reclaim()
			}
		}
		f.restore()
	case n.reassign:
		f.reassign()
	}
	return problems
}

func (f replica) Merge(into *state.Syncer, name string, data []byte) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := news{urls: sets.New[string]()}
	stored, err := f.observe(name, data, &n)
	if err != nil {
		return nil, err
	}
	f.decideFor(n.urls)
	if n.reassign {
		f.reassignSoon()
	}
	if strings.HasSuffix(name, state.RevocationsSuffix) {
		return f.revocations.Encode(name, data), nil
	}
	return f.records.Encode(into, name, stored)
}

// observe takes in one record, if there is one. It returns that of an issuer decoded.
func (f replica) observe(name string, data []byte, n *news) (*record.Issuer, error) {
	switch {
	case data == nil:
	case strings.HasSuffix(name, state.RevocationsSuffix):
		url, err := f.revocations.Observe(name, data)
		if url != "" {
			n.urls.Insert(url)
		}
		return nil, err
	case strings.HasSuffix(name, state.IssuerSuffix):
		stored, err := record.DecodeIssuer(data)
		if err != nil {
			return nil, err
		}
		n.reassign = f.records.Observe(name, stored) || n.reassign
		return &stored, nil
	}
	return nil, nil
}

func (f replica) setUnreadable(store, name string, unreadable bool, n *news) {
	if !f.revocations.SetUnreadable(store, name, unreadable) {
		return
	}
	// A name doesn't tell whose record it is.
	for _, issuer := range f.Issuers() {
		n.urls.Insert(issuer.scope().URLs...)
	}
}
