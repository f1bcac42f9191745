// Package provider watches the inputs that configure a fleet. A [File] gives lists of issuers and templates,
// [Objects] replaces the templates with their objects' issuers, a [RevocationFile] gives key IDs, and a
// [PolicyFile] gives review policies. Load each once, then call its Run.
//
// An added revocation applies at once. The rest of a file applies only once its content has stopped changing.
package provider

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/input"
)

// File is the configuration file.
type File struct {
	Path string
	// Rule, if set, may refuse an entry.
	Rule config.Rule
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	// seen tells the last version from the next. Its entries and error are kept until it is stable.
	seen    string
	pending bool
	entries []config.Entry
	err     error

	list config.List
}

// Load reads the file for the first time. It also returns the entries, for a caller that checks more.
func (f *File) Load() (config.List, []config.Entry) {
	filewatch.Debounce(f.Path)
	data, err := input.ReadFile(f.Path, config.MaxFileSize)
	f.parse(filewatch.Version{Data: data, Err: err, Digest: sha256.Sum256(data)})
	entries := f.entries
	f.list = config.Admit(entries, nil, f.Rule)
	f.list.Err, f.entries, f.pending = f.err, nil, false
	return f.list, entries
}

// Run calls apply with each new list, until ctx is done.
func (f *File) Run(ctx context.Context, apply func(config.List)) {
	filewatch.Follow(ctx, f.Path, config.MaxFileSize, func(v filewatch.Version) time.Duration {
		changed := false
		if f.parse(v) {
			revoking := config.AddRevocations(f.entries, f.list.Issuers, cutLine(v.Data))
			changed = !slices.Equal(revoking, f.list.Issuers)
			f.list.Issuers = revoking
		}
		if v.Stable && f.pending {
			f.admit()
			changed = true
		}
		if changed {
			apply(f.list)
		}
		return f.Interval
	})
}

// cutLine returns the number of a last line that a writer may still be adding to, or 0 if the file ends cleanly.
func cutLine(data []byte) int {
	text, _ := input.Decode(data) // It has been parsed.
	if len(text) == 0 || bytes.ContainsAny(text[len(text)-1:], "\r\n]}") {
		return 0
	}
	return bytes.Count(text, []byte("\n")) + 1
}

// parse reports whether the version is a new one.
func (f *File) parse(v filewatch.Version) bool {
	seen := fmt.Sprint(v.Digest, v.Err)
	if seen == f.seen {
		return false
	}
	if f.seen, f.pending, f.entries, f.err = seen, true, nil, v.Err; v.Err == nil {
		f.entries, f.err = config.Parse(f.Path, v.Data)
	}
	return true
}

func (f *File) admit() {
	before := fmt.Sprint(f.list.Errors())
	if f.list.Err = f.err; f.err == nil {
		f.list = config.Admit(f.entries, f.list.Issuers, f.Rule)
	}
	if f.list.Errors() != nil {
		f.list.Issuers = config.AddRevocations(f.entries, f.list.Issuers, 0)
	}
	f.entries, f.pending = nil, false
	if err := f.list.Errors(); err != nil && err.Error() != before {
		f.Logger.Error("the edited configuration is not applied in full; invalid entries keep their last good settings", "err", err)
	}
}
