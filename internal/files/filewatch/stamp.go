package filewatch

import "time"

// Two writes within one tick of the file system's clock leave the same time.
const clockTick = 20 * time.Millisecond

// stamp is the part of a file's metadata that tells its versions apart. It is a fifth of the size of an fs.FileInfo.
// The zero value is a file that stat has failed for. That is one more state here, and the file's reader reports the error.
type stamp struct {
	id   fileID
	size int64
	// modified is in Unix nanoseconds.
	modified int64
	mode     uint32
	exists   bool
}

func (s stamp) modTime() time.Time { return time.Unix(0, s.modified) }

func (s stamp) isSameFile(other stamp) bool { return s.exists && other.exists && s.id.equal(other.id) }

func (s stamp) equal(other stamp) bool {
	if !s.exists {
		return !other.exists
	}
	return s.isSameFile(other) && s.size == other.size && s.mode == other.mode && s.modified == other.modified
}

// Sight is a file's metadata at one moment. The zero value differs from every file.
type Sight struct {
	stamp stamp
	// settled is set if any later write will change the stamp.
	settled bool
}

// Look returns how a file stands now, for [Watcher.WatchSince]. Call it before reading the file.
func Look(path string) Sight { return sightOf(stat(path)) }

func sightOf(s stamp) Sight {
	return Sight{stamp: s, settled: !s.exists || time.Since(s.modTime()).Abs() > clockTick}
}
