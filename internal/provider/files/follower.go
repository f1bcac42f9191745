// Package files follows the three files that configure a server. [Configuration] gives lists of issuers and templates,
// [Revocations] gives key IDs, and [Policies] gives review policies. Load each once, then call its Run.
//
// One follower reads them all, and takes a change in up to three steps:
//
//  1. An added revocation applies at once, even from a half-written file.
//  2. The rest applies once the content has stopped changing. Whatever is invalid keeps its last good value.
//  3. If the file was rewritten in place, what a half-written file could get wrong is held back for 10 s.
package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
)

// holdTime is how long a file that is written in place must stand still before its writer is taken to have finished.
const holdTime = 10 * time.Second

// isWhole reports whether a version's writer is taken to have finished.
func isWhole(v filewatch.Version) bool { return !v.InPlace || time.Since(v.Changed) >= holdTime }

// parser is what differs among the files. It keeps the last good value of one.
type parser interface {
	// preview is given every version, which may be half written. isNew is set if the content differs from the last one's.
	preview(v filewatch.Version, isNew bool) (changed bool)
	// accept is given new content once that is stable.
	accept(v filewatch.Version) (changed bool)
	// isHolding reports whether accept has held something back. It is then called again once the version is whole.
	isHolding() bool
	// problem returns what is wrong with the content last accepted.
	problem() error
	// logChange is called once a change has been applied.
	logChange(problemChanged bool)
}

// contentID tells one content of a file, or one failure to read it, from another.
type contentID struct {
	digest  [sha256.Size]byte
	readErr string
}

func contentIDOf(v filewatch.Version) contentID {
	return contentID{digest: v.Digest, readErr: fmt.Sprint(v.Err)}
}

// follower reads one file at each change, and decides when its parser gets the content.
type follower struct {
	poller filewatch.Poller
	// seen is the content last read. It is pending until the parser has been asked to accept it.
	seen    contentID
	pending bool
}

// load reads the file for the first time. There is no earlier value to go on with, so the version counts as stable and whole.
func (f *follower) load(path string, limit int64) filewatch.Version {
	filewatch.Debounce(path)
	f.poller = filewatch.Poller{Path: path, Limit: limit}
	v := f.poller.Read()
	v.Stable = true
	v.InPlace = false
	f.seen = contentIDOf(v)
	return v
}

// run calls apply each time that the parser's value has changed, until ctx is done.
// It reads the file at each interval even if that seems unchanged.
func (f *follower) run(ctx context.Context, interval time.Duration, p parser, apply func()) {
	lastProblem := fmt.Sprint(p.problem())
	f.poller.Run(ctx, func(v filewatch.Version) time.Duration {
		if f.step(p, v) {
			apply()
			problem := fmt.Sprint(p.problem())
			p.logChange(problem != lastProblem)
			lastProblem = problem
		}
		if v.Stable && p.isHolding() {
			return min(interval, time.Until(v.Changed.Add(holdTime)))
		}
		return interval
	})
}

// step gives one version to the parser, and reports whether its value has changed.
func (f *follower) step(p parser, v filewatch.Version) (changed bool) {
	content := contentIDOf(v)
	isNew := content != f.seen
	if isNew {
		f.seen = content
		f.pending = true
	}
	changed = p.preview(v, isNew)

	holdIsOver := p.isHolding() && isWhole(v)
	if v.Stable && (f.pending || holdIsOver) {
		f.pending = false
		if p.accept(v) {
			changed = true
		}
	}
	return changed
}
