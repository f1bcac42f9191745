// Package files follows the three files that configure a fleet. A [Configuration] gives lists of issuers and templates, a
// [Revocations] gives key IDs, and a [Policies] gives review policies. Load each once, then call its Run.
//
// An added revocation applies at once. The rest of a file applies only once its content has stopped changing,
// and what a configuration that is rewritten in place takes away applies later still.
package files

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Configuration is the configuration file.
type Configuration struct {
	Path string
	// Rule, if set, may refuse an entry.
	Rule config.Rule
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	follower filewatch.Follower
	// last is the version last seen, without its data.
	last filewatch.Version
	// seen tells the last content from the next. Its entries and error are kept until all of it is applied.
	seen    string
	pending bool
	entries []config.Entry
	err     error

	list config.List
	hold hold
}

// Load reads the file for the first time. It also returns the entries, for a caller that checks more.
func (f *Configuration) Load() (config.List, []config.Entry) {
	filewatch.Debounce(f.Path)
	f.follower = filewatch.Follower{Path: f.Path, Limit: config.MaxFileSize}
	f.parse(f.follower.Read())
	entries := f.entries
	f.list = f.admitEntries()
	f.list.Err = f.err
	f.entries = nil
	f.pending = false
	return f.list, entries
}

// Run calls apply with each new list, until ctx is done. Call Load first.
func (f *Configuration) Run(ctx context.Context, apply func(config.List)) {
	f.follower.Run(ctx, func(v filewatch.Version) time.Duration {
		if f.see(v) {
			apply(f.list)
		}
		if v.Stable && len(f.hold.losses) > 0 {
			return min(f.Interval, time.Until(v.Changed.Add(holdTime)))
		}
		return f.Interval
	})
}

// see reports whether the version has changed the list.
func (f *Configuration) see(v filewatch.Version) (changed bool) {
	// A write has ended if the next one has begun.
	ended := v.Write != f.last.Write
	if ended && f.last.Stable && f.err == nil {
		changed = f.applyOverdue()
	}
	if ended || isWhole(f.last) && !v.Changed.Equal(f.last.Changed) {
		f.hold.before = f.list.Issuers
	}
	f.last = v
	f.last.Data = nil

	if f.parse(v) {
		revoking := config.AddRevocations(f.entries, f.list.Issuers, cutLine(v.Data))
		changed = changed || !slices.Equal(revoking, f.list.Issuers)
		f.list.Issuers = revoking
	}
	waitIsOver := len(f.hold.losses) > 0 && isWhole(v)
	if v.Stable && (f.pending || waitIsOver) {
		f.admit(nil)
		changed = true
	}
	return changed
}

// applyOverdue applies the losses that have waited long enough, in a file that is rewritten too often to stand still.
// It takes the version with which a write has ended, since any other may lack more than its writer means it to.
func (f *Configuration) applyOverdue() (changed bool) {
	overdue := f.hold.overdue(f.last.Changed)
	if len(overdue) == 0 {
		return false
	}
	f.admit(overdue)
	f.hold.keepClocks(f.last.Changed)
	return true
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
func (f *Configuration) parse(v filewatch.Version) bool {
	seen := fmt.Sprint(v.Digest, v.Err)
	if seen == f.seen {
		return false
	}
	f.seen = seen
	f.pending = true
	f.entries = nil
	f.err = v.Err
	if v.Err == nil {
		f.entries, f.err = config.Parse(f.Path, v.Data)
	}
	return true
}

func (f *Configuration) admitEntries() config.List {
	list := config.Admit(f.entries, f.list.Issuers, f.Rule)
	path, _ := filepath.Abs(f.Path) // The command has reported a failure.
	list.Members = config.Members(path, list.Issuers)
	return list
}

// admit makes the list of the last version. If that may be half written, only the overdue losses apply.
func (f *Configuration) admit(overdue map[config.Loss]bool) {
	before := fmt.Sprint(f.list.Errors())
	f.list.Err = f.err
	f.hold.losses = nil
	if f.err == nil {
		f.list = f.admitEntries()
		if isWhole(f.last) {
			f.hold.since = nil
		} else {
			f.list, f.hold.losses = config.Hold(f.list, f.hold.before, overdue, f.Rule)
		}
		f.hold.log(f.Logger)
	}
	holding := len(f.hold.losses) > 0
	if holding || f.list.Errors() != nil {
		f.list.Issuers = config.AddRevocations(f.entries, f.list.Issuers, 0)
	}
	f.pending = false
	if !holding {
		f.entries = nil
	}
	if err := f.list.Errors(); err != nil && err.Error() != before {
		f.Logger.Error("the edited configuration is not applied in full; invalid entries keep their last good settings", "err", err)
	}
}
