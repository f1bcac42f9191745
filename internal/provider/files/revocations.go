package files

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
)

// Revocations is the union of the lists of --revoked-keys-file. A list loses an entry only once it is stable and has no error.
type Revocations struct {
	Paths []string
	// Interval is how often each file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	lists []*revocationList

	mu sync.Mutex
	// entries and errs have what was last applied of each list.
	entries [][]revocation.Entry
	errs    []error
}

// Load reads the files for the first time. Along with an error it returns the entries that are good.
func (r *Revocations) Load() ([]revocation.Entry, error) {
	for _, path := range r.Paths {
		list := &revocationList{path: path, logger: r.Logger}
		list.accept(list.follower.load(path, input.MaxDocument))
		r.lists = append(r.lists, list)
		r.entries = append(r.entries, list.entries)
		r.errs = append(r.errs, list.err)
	}
	return r.union()
}

// Run calls revoke with all entries, and with what is wrong with the files, at each change until ctx is done. Call Load first.
func (r *Revocations) Run(ctx context.Context, revoke func([]revocation.Entry, error)) {
	var following sync.WaitGroup
	for n, list := range r.lists {
		apply := func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.entries[n] = list.entries
			r.errs[n] = list.err
			revoke(r.union())
		}
		following.Go(func() { list.follower.run(ctx, r.Interval, list, apply) })
	}
	following.Wait()
}

func (r *Revocations) union() ([]revocation.Entry, error) {
	return slices.Concat(r.entries...), errors.Join(r.errs...)
}

// revocationList is one of the files.
type revocationList struct {
	path   string
	logger *slog.Logger

	follower follower
	entries  []revocation.Entry
	err      error
}

// preview only adds entries. It reports no error, since the rest of the write may correct that.
func (l *revocationList) preview(v filewatch.Version, isNew bool) (changed bool) {
	if !isNew {
		return false
	}
	entries, _ := revocation.ParseFile(l.path, v.Data, false)
	l.entries = revocation.Union(entries, l.entries)
	return true
}

func (l *revocationList) accept(v filewatch.Version) (changed bool) {
	entries, err := revocation.ParseFile(l.path, v.Data, true)
	l.err = cmp.Or(v.Err, err)
	if l.err != nil {
		entries = revocation.Union(entries, l.entries)
	}
	l.entries = entries
	return true
}

// isHolding is false, since the fleet remembers each key that a list has matched, even if a half-written file lacks it.
func (l *revocationList) isHolding() bool { return false }

func (l *revocationList) problem() error { return l.err }

func (l *revocationList) logChange(problemChanged bool) {
	switch {
	case !problemChanged:
	case l.err != nil:
		l.logger.Error("the revocation list is bad; every key revoked so far stays revoked", "err", l.err)
	default:
		l.logger.Info("the revocation list is good again")
	}
}
