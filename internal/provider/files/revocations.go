package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
)

// revocationFile is the list of --revoked-keys-file.
type revocationFile struct {
	Path string
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	// seen tells the last version from the next.
	seen    string
	entries []revocation.Entry
	err     error
}

// Load reads the file for the first time. Along with an error it returns the entries that are good.
func (f *revocationFile) Load() ([]revocation.Entry, error) {
	filewatch.Debounce(f.Path)
	data, err := input.ReadFile(f.Path, input.MaxDocument)
	f.read(filewatch.Version{Data: data, Err: err, Stable: true})
	return f.entries, f.err
}

// Run calls revoke with the entries, and with what is wrong with the file, at each change until ctx is done.
func (f *revocationFile) Run(ctx context.Context, revoke func([]revocation.Entry, error)) {
	filewatch.Follow(ctx, f.Path, input.MaxDocument, func(v filewatch.Version) time.Duration {
		seen := fmt.Sprint(v.Digest, v.Err, v.Stable)
		if seen == f.seen {
			return f.Interval
		}
		f.seen = seen
		before := fmt.Sprint(f.err)
		f.read(v)
		revoke(f.entries, f.err)
		switch {
		case fmt.Sprint(f.err) == before:
		case f.err != nil:
			f.Logger.Error("the revocation list is bad; every key revoked so far stays revoked", "err", f.err)
		default:
			f.Logger.Info("the revocation list is good again")
		}
		return f.Interval
	})
}

// read takes an entry away only for a version that is whole and good.
func (f *revocationFile) read(v filewatch.Version) {
	entries, err := revocation.ParseFile(f.Path, v.Data, v.Stable)
	err = cmp.Or(v.Err, err)
	if v.Stable {
		f.err = err
	}
	if err != nil || !v.Stable {
		entries = revocation.Union(entries, f.entries)
	}
	f.entries = entries
}

// Revocations is the union of several lists.
type Revocations struct {
	Paths []string
	// Interval is how often each file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	files []*revocationFile

	mu sync.Mutex
	// These parallel files.
	entries [][]revocation.Entry
	errs    []error
}

// Load is as for one file.
func (all *Revocations) Load() ([]revocation.Entry, error) {
	for _, path := range all.Paths {
		file := &revocationFile{Path: path, Interval: all.Interval, Logger: all.Logger}
		entries, err := file.Load()
		all.files = append(all.files, file)
		all.entries = append(all.entries, entries)
		all.errs = append(all.errs, err)
	}
	return slices.Concat(all.entries...), errors.Join(all.errs...)
}

// Run is as for one file.
func (all *Revocations) Run(ctx context.Context, revoke func([]revocation.Entry, error)) {
	var following sync.WaitGroup
	for n, file := range all.files {
		following.Go(func() {
			file.Run(ctx, func(entries []revocation.Entry, err error) {
				all.mu.Lock()
				defer all.mu.Unlock()
				all.entries[n] = entries
				all.errs[n] = err
				revoke(slices.Concat(all.entries...), errors.Join(all.errs...))
			})
		})
	}
	following.Wait()
}
