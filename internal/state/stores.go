package state

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
)

// Stores are a process's stores, of which it may have none. The one that is most widely shared comes last.
// Only the methods that take a context block.
type Stores []*Syncer

// HaveAnswered reports whether each has been listed at least once.
func (all Stores) HaveAnswered() bool {
	return !slices.ContainsFunc(all, func(s *Syncer) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.versions == nil
	})
}

// AreUsable reports whether each answered when it was last listed.
func (all Stores) AreUsable() bool {
	return !slices.ContainsFunc(all, func(s *Syncer) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.versions == nil || s.listErr != nil
	})
}

// ConfirmListed reports whether each has been listed lately, and has that done if not. It is for a caller that is about to
// destroy something, since a watch can lag behind the store without a sign.
func (all Stores) ConfirmListed() bool {
	confirmed := true
	for _, s := range all {
		if s.reliesOnWatch() {
			signal(s.relist)
			confirmed = false
		}
	}
	return confirmed
}

// ListSoon has each listed ahead of its turn.
func (all Stores) ListSoon() {
	for _, s := range all {
		signal(s.relist)
	}
}

// Flush stores what has changed, for a caller that doesn't run the syncers.
func (all Stores) Flush(ctx context.Context) {
	for _, s := range all {
		s.Flush(ctx)
	}
}

// FlushRevocations is Flush for the revocations alone.
func (all Stores) FlushRevocations(ctx context.Context) {
	for _, s := range all {
		s.flushUrgent(ctx)
	}
}

// SyncRevocations reads and writes some URLs' revocations now, in each store that isn't known to be down. It fails if one
// can't be read. A write that fails is left to the syncer, which tries again and reports it.
func (all Stores) SyncRevocations(ctx context.Context, urls []issuerurl.Address) error {
	names := make([]string, len(urls))
	for n, url := range urls {
		names[n] = revocationsName(url)
	}
	return all.sync(ctx, names...)
}

func (all Stores) sync(ctx context.Context, names ...string) error {
	var group errgroup.Group
	for _, s := range all {
		for _, name := range names {
			if s.isUsable() {
				group.Go(func() error { return s.mergeNow(ctx, name) })
			}
		}
	}
	return group.Wait()
}

// Problems says why a store, or a record in it, can't be read or removed.
func (all Stores) Problems() (problems []error) {
	for _, s := range all {
		problems = append(problems, s.problems()...)
	}
	return problems
}

func (all Stores) writeProblems(name string) (problems []error) {
	for _, s := range all {
		if err := s.writeProblem(name); err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

func (all Stores) changed(name string) {
	for _, s := range all {
		s.changed(name, false)
	}
}

func (all Stores) changedUrgently(name string) {
	for _, s := range all {
		s.changed(name, true)
	}
}

func (all Stores) remove(name string) {
	for _, s := range all {
		s.remove(name)
	}
}

// reach is 0 for a record that no store has, and greater the more widely one is shared.
func (all Stores) reach(name string) (reach int) {
	for n, s := range all {
		if s.has(name) {
			reach = n + 1
		}
	}
	return reach
}

func (all Stores) isRemoving(name string) bool {
	return slices.ContainsFunc(all, func(s *Syncer) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.removals.Has(name)
	})
}

// isAbandoned reports whether no store has a record, or is about to.
func (all Stores) isAbandoned(name string) bool {
	return !slices.ContainsFunc(all, func(s *Syncer) bool { return s.has(name) || s.isPending(name) })
}
