package files

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Configuration is the file of --config. If it is rewritten in place, whatever the edit takes away is held back.
type Configuration struct {
	Path string
	// Rule, if set, may refuse an entry.
	Rule config.Rule
	// Interval is how often the file is read even if it seems unchanged.
	Interval time.Duration
	Logger   *slog.Logger

	follower follower
	// last is the version last seen, without its data.
	last filewatch.Version
	// entries and parseErr come from the content last seen. The entries are kept only until all of it is applied.
	entries  []config.Entry
	parseErr error

	list config.List
	hold hold
}

// Load reads the file for the first time. It also returns the entries, for a caller that checks more.
func (c *Configuration) Load() (config.List, []config.Entry) {
	c.parse(c.follower.load(c.Path, config.MaxFileSize))
	c.list = c.admitEntries()
	c.list.Err = c.parseErr
	entries := c.entries
	c.entries = nil
	return c.list, entries
}

// Run calls apply with each new list, until ctx is done. Call Load first.
func (c *Configuration) Run(ctx context.Context, apply func(config.List)) {
	c.follower.run(ctx, c.Interval, c, func() { apply(c.list) })
}

// preview notes where one write ends and the next begins, and adds new revocations to the running issuers.
func (c *Configuration) preview(v filewatch.Version, isNew bool) (changed bool) {
	// A write has ended if the next one has begun.
	writeEnded := v.Write != c.last.Write
	if writeEnded && c.last.Stable && c.parseErr == nil {
		changed = c.admitOverdue()
	}
	addsToWholeFile := isWhole(c.last) && !v.Changed.Equal(c.last.Changed)
	if writeEnded || addsToWholeFile {
		c.hold.before = c.list.Issuers
	}
	c.last = v
	c.last.Data = nil
	if !isNew {
		return changed
	}

	c.parse(v)
	revoking := config.AddRevocations(c.entries, c.list.Issuers, unfinishedLine(v.Data))
	changed = changed || !slices.Equal(revoking, c.list.Issuers)
	c.list.Issuers = revoking
	return changed
}

// accept needs no version, since preview has just parsed it.
func (c *Configuration) accept(filewatch.Version) (changed bool) {
	c.admit(nil)
	return true
}

func (c *Configuration) isHolding() bool { return len(c.hold.losses) > 0 }

func (c *Configuration) problem() error { return c.list.Errors() }

func (c *Configuration) logChange(problemChanged bool) {
	if err := c.problem(); err != nil && problemChanged {
		c.Logger.Error("the edited configuration is not applied in full; invalid entries keep their last good settings", "err", err)
	}
}

func (c *Configuration) parse(v filewatch.Version) {
	// The old entries go first, since those of a large file take much memory.
	c.entries = nil
	c.parseErr = v.Err
	if v.Err == nil {
		c.entries, c.parseErr = config.Parse(c.Path, v.Data)
	}
}

// unfinishedLine returns the number of a last line that a writer may still be adding to, or 0 if the file ends cleanly.
func unfinishedLine(data []byte) int {
	text, _ := input.Decode(data) // It has been parsed.
	if len(text) == 0 || bytes.ContainsAny(text[len(text)-1:], "\r\n]}") {
		return 0
	}
	return bytes.Count(text, []byte("\n")) + 1
}

// admitOverdue applies the losses that have waited long enough, in a file that is rewritten too often to stand still.
// It takes the version with which a write has ended, since any other may lack more than its writer means it to.
func (c *Configuration) admitOverdue() (changed bool) {
	overdue := c.hold.overdue(c.last.Changed)
	if len(overdue) == 0 {
		return false
	}
	c.admit(overdue)
	c.hold.keepClocks(c.last.Changed)
	return true
}

// admit makes the list of the last version. If that may be half written, only the overdue losses apply.
func (c *Configuration) admit(overdue map[config.Loss]bool) {
	c.list.Err = c.parseErr
	c.hold.losses = nil
	if c.parseErr == nil {
		c.list = c.admitEntries()
		if isWhole(c.last) {
			c.hold.since = nil
		} else {
			c.list, c.hold.losses = config.Hold(c.list, c.hold.before, overdue, c.Rule)
		}
		c.hold.log(c.Logger)
	}
	// An entry that is held back or invalid still revokes.
	if c.isHolding() || c.problem() != nil {
		c.list.Issuers = config.AddRevocations(c.entries, c.list.Issuers, 0)
	}
	if !c.isHolding() {
		c.entries = nil
	}
}

func (c *Configuration) admitEntries() config.List {
	list := config.Admit(c.entries, c.list.Issuers, c.Rule)
	path, _ := filepath.Abs(c.Path) // The command has reported a failure.
	list.Members = config.Members(path, list.Issuers)
	return list
}
