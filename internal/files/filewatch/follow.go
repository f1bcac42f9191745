package filewatch

import (
	"context"
	"crypto/sha256"
	"path/filepath"
	"time"
)

const (
	// When no write has ended with a stable version for maxWait, a Follower accepts one that was renamed into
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

// Follow runs a [Follower], for a caller that needn't know how the file has changed since its own first read.
func Follow(ctx context.Context, path string, limit int64, see func(Version) (interval time.Duration)) {
	follower := Follower{Path: path, Limit: limit}
	follower.Run(ctx, see)
}

// Follower reads one file at each change.
type Follower struct {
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
func (f *Follower) Read() Version {
	before := f.debouncer
	data, err := f.debouncer.Read(f.Path, f.Limit)
	after := f.debouncer
	dir := realDir(f.Path)

	v := Version{Err: err, Digest: after.Digest, Stable: after.Stable(), Changed: after.changed}
	v.InPlace = f.last.InPlace
	v.Write = f.last.Write
	switch {
	case after.Digest == before.Digest && after.info.equal(before.info):
	case !before.info.exists || !after.info.exists:
		// A file that was missing may have been created empty.
		v.InPlace = true
		v.Write++
	case !before.info.isSameFile(after.info):
		v.InPlace = writtenAfterNaming(after.info, dir, f.dir)
		v.Write++
	default:
		// A chmod or a touch leaves a renamed file as complete as it was.
		v.InPlace = v.InPlace || after.Digest != before.Digest
		if len(data) <= before.size || sha256.Sum256(data[:before.size]) != before.Digest {
			v.Write++
		}
	}
	f.last = v
	f.dir = dir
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
func (f *Follower) Run(ctx context.Context, see func(Version) (interval time.Duration)) {
	var last Version
	var interval time.Duration
	var read, unchanged, waiting time.Time
	for pause := time.Duration(0); sleep(ctx, pause); {
		due := !last.Stable && f.debouncer.Stable() || time.Since(read) >= interval
		if !due && stat(f.Path).equal(f.debouncer.info) {
			unchanged = time.Now()
			continue
		}
		v := f.Read()
		read = time.Now()
		if waiting.IsZero() {
			waiting = read
		} else if v.Write != last.Write {
			believable := !last.InPlace || unchanged.Sub(last.Changed) >= shortDebounce
			switch {
			case last.Stable:
				waiting = read
			case believable && read.Sub(waiting) >= maxWait:
				waiting = read
				last.Stable = true
				see(last)
			}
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
