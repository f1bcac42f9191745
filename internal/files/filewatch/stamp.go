package filewatch

import "time"

const (
	// usualTick is longer than a tick of a usual file system's clock. Two writes within one tick leave the same times.
	usualTick = 20 * time.Millisecond
	// coarsestTick is longer than a tick of any file system's clock. That of FAT is 2 s.
	coarsestTick = 3 * time.Second
)

// stamp is the part of a file's metadata that tells its versions apart. It is a quarter of the size of an fs.FileInfo.
// The zero value is a file that stat has failed for. That is one more state here, and the file's reader reports the error.
type stamp struct {
	id   fileID
	size int64
	// modified is the mtime, in Unix nanoseconds.
	modified int64
	// statusChanged is the ctime, or 0 on a system without one. It shows a write whose mtime was put back, as by cp -p.
	statusChanged int64
	mode          uint32
	exists        bool
}

func (s stamp) modTime() time.Time { return time.Unix(0, s.modified) }

func (s stamp) isSameFile(other stamp) bool { return s.exists && other.exists && s.id.equal(other.id) }

// isSameWrite reports whether nothing shows a write between two stamps. A chown, a chmod or a new hard link is none.
func (s stamp) isSameWrite(other stamp) bool {
	if !s.exists {
		return !other.exists
	}
	return s.isSameFile(other) && s.size == other.size && s.modified == other.modified
}

// equal is the one check of whether a file must be read again. Only its content can then show whether that has changed.
func (s stamp) equal(other stamp) bool {
	return s.isSameWrite(other) && s.statusChanged == other.statusChanged && s.mode == other.mode
}

// Sight is a file's metadata at one moment. The zero value differs from every file.
//
// Two writes within one tick of the file system's clock can leave the same metadata, even with a rename, because inodes
// are used again. So equal metadata shows that a file is unchanged only once that tick is over. [Look] and [Sight.Recheck]
// differ only in how sure of that they make.
type Sight struct {
	stamp stamp
	// firstSeen is when Recheck first saw the stamp, in Unix nanoseconds.
	firstSeen int64
	// settled is set if any later write will change the stamp.
	settled bool
}

// Look returns how a file stands now, for [Watcher.WatchSince]. Call it before reading the file.
//
// It trusts the file's mtime, so that a start needn't read every file twice. That suits a caller that also reads the file at intervals.
func Look(path string) Sight { return sightOf(stat(path)) }

// WasWritten reports whether a file has been written or replaced since [Look] saw it.
func (s Sight) WasWritten(path string) bool { return !s.stamp.isSameWrite(stat(path)) }

func sightOf(s stamp) Sight {
	return Sight{stamp: s, settled: !s.exists || time.Since(s.modTime()).Abs() > usualTick}
}

// Recheck returns how a file stands now, and whether it is certain to be unchanged since s. If it isn't, the caller must read it.
//
// It suits a caller that never reads a file otherwise. It is certain only once the file has been read a whole tick after its
// metadata was first seen, which holds however far the clock of a file server is from ours.
func (s Sight) Recheck(path string) (next Sight, unchanged bool) {
	current := stat(path)
	now := time.Now()
	if current.statusChanged == 0 {
		// The file is missing, or the system has no ctime.
		return Sight{}, false
	}
	if !current.equal(s.stamp) {
		return Sight{stamp: current, firstSeen: now.UnixNano()}, false
	}
	// A file that is dated in the future shows that our clock says little about the time that has passed for it.
	tickBegan := time.Unix(0, max(s.firstSeen, current.modified))
	next = s
	next.settled = now.Sub(tickBegan) > coarsestTick
	return next, s.settled && next.settled
}
