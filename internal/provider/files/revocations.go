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

// RevocationFile is the list of --revoked-keys-file.
type RevocationFile struct {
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
func (f *RevocationFile) Load() ([]revocation.Entry, error) {
	filewatch.Debounce(f.Path)
	data, err := input.ReadFile(f.Path, input.MaxDocument)
	f.read(filewatch.Version{Data: data, Err: err, Stable: true})
	return f.entries, f.err
}

// Run calls revoke with the entries, and with what is wrong with the file, at each change until ctx is done.
func (f *RevocationFile) Run(ctx context.Context, revoke func([]revocation.Entry, error)) {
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
func (f *RevocationFile) read(v filewatch.Version) {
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

// RevocationFiles is the union of several lists.
type RevocationFiles struct {
	files []*RevocationFile

	mu sync.Mutex
	// These parallel files.
	entries [][]revocation.Entry
	errs    []error
}

// NewRevocationFiles reads nothing yet.
func NewRevocationFiles(paths []string, interval time.Duration, logger *slog.Logger) *RevocationFiles {
	all := &RevocationFiles{entries: make([][]revocation.Entry, len(paths)), errs: make([]error, len(paths))}
	for _, path := range paths {
		all.files = append(all.files, &RevocationFile{Path: path, Interval: interval, Logger: logger})
	}
	return all
}

// Load is as for one file.
func (all *RevocationFiles) Load() ([]revocation.Entry, error) {
	for n, file := range all.files {
		all.entries[n], all.errs[n] = file.Load()
	}
	return slices.Concat(all.entries...), errors.Join(all.errs...)
}

// Run is as for one file.
func (all *RevocationFiles) Run(ctx context.Context, revoke func([]revocation.Entry, error)) {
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
