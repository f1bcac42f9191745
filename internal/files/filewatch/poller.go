package filewatch

import (
	"context"
	"crypto/sha256"
	"path/filepath"
	"time"
)

const (
	// When no write has ended with a stable version for maxWait, a Poller accepts one that was renamed into
	// place or stood still for shortDebounce.
	maxWait       = 2 * time.Second
	shortDebounce = 200 * time.Millisecond
)

// Version is a file at one moment.
type Version struct {
	Data   []byte
	Err    error
	Digest [sha256.Size]byte
	// Stable is false until the content has stood still for a moment. A writer may pause for longer than that.
	Stable bool
	// InPlace is false if the content was complete when it got the file's name, by a rename or a swapped symlink.
	InPlace bool
	// Changed is when the version was first seen.
	Changed time.Time
	// Write numbers the writes, from 1. A version that only adds to the end of the one before is part of the same write.
	Write int
}

// Poller reads one file at each change.
type Poller struct {
	Path string
	// Limit is the largest size to read.
	Limit int64

	debouncer Debouncer
	// last has no data.
	last Version
	// dir is the directory that held the file at the last read, behind any symlinks.
	dir stamp
}

// Read returns the file as it is now.
func (p *Poller) Read() Version {
	before := p.debouncer
	data, err := p.debouncer.Read(p.Path, p.Limit)
	after := p.debouncer
	dir := realDir(p.Path)

	v := Version{
		Err:     err,
		Digest:  after.Digest,
		Stable:  after.Stable(),
		InPlace: p.last.InPlace,
		Changed: after.changed,
		Write:   p.last.Write,
	}
	switch {
	case after.Digest == before.Digest && after.stamp.isSameWrite(before.stamp):
	case !before.stamp.exists || !after.stamp.exists:
		// A file that was missing may have been created empty.
		v.InPlace = true
		v.Write++
	case !before.stamp.isSameFile(after.stamp):
		v.InPlace = writtenAfterNaming(after.stamp, dir, p.dir)
		v.Write++
	default:
		// A touch leaves a renamed file as complete as it was.
		v.InPlace = v.InPlace || after.Digest != before.Digest
		isAppended := len(data) > before.size && sha256.Sum256(data[:before.size]) == before.Digest
		if !isAppended {
			v.Write++
		}
	}
	p.last = v
	p.dir = dir
	v.Data = data
	return v
}

func realDir(path string) stamp {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return stamp{}
	}
	return stat(filepath.Dir(resolved))
}

// writtenAfterNaming recognizes "rm f; generate > f" where the file was never seen missing. Both that and a rename
// change the directory, but a rename does so after the file's last write.
func writtenAfterNaming(file, dir, dirBefore stamp) bool {
	return dir.isSameFile(dirBefore) && dir.modified > dirBefore.modified && file.modified > dir.modified
}

// Run calls see when the file changes, again when it is stable, and after the interval that see returns,
// until ctx is done. A file that is rewritten too often to be stable still has a stable version every few
// seconds: one whose write is known to have ended, because the next write has begun.
func (p *Poller) Run(ctx context.Context, see func(Version) (interval time.Duration)) {
	var last Version
	var interval time.Duration
	// readAt is when last was read, and unchangedAt when stat last found no change.
	var readAt, unchangedAt time.Time
	// waitingSince is when a write last ended with a stable version.
	var waitingSince time.Time
	for pause := time.Duration(0); sleep(ctx, pause); {
		hasSettled := !last.Stable && p.debouncer.Stable()
		isDue := hasSettled || time.Since(readAt) >= interval
		if !isDue && stat(p.Path).equal(p.debouncer.stamp) {
			unchangedAt = time.Now()
			continue
		}
		v := p.Read()
		readAt = time.Now()
		isBelievable := !last.InPlace || unchangedAt.Sub(last.Changed) >= shortDebounce
		switch {
		case waitingSince.IsZero():
			waitingSince = readAt
		case v.Write == last.Write:
		case last.Stable:
			waitingSince = readAt
		case isBelievable && readAt.Sub(waitingSince) >= maxWait:
			waitingSince = readAt
			last.Stable = true
			see(last)
		}
		last = v
		pause = PollInterval
		interval = see(v)
		if v.Stable {
			last.Data = nil
			pause = sweepInterval
		}
	}
}
