package state

import "time"

// coarsestTick is longer than a tick of any file system's clock. That of FAT is 2 s.
const coarsestTick = 3 * time.Second

// fileStatus is what a stat says of a file. It is zero if that isn't known.
type fileStatus struct {
	inode             uint64
	size              int64
	modified, changed int64
}

// stamp lets a listing tell that a file is unchanged, without reading it. Times are in Unix nanoseconds.
//
// Two writes within one tick can leave the same status, even with a rename, because inodes are used again. So a status
// proves nothing until the file has been read once more, a tick after that status was first seen. This holds however
// far the clock of a file server is from ours.
type stamp struct {
	status    fileStatus
	firstSeen int64
	settled   bool
}

// next returns the stamp of a file that has some status now, and is about to be read unless it had settled before.
func (s stamp) next(status fileStatus, now time.Time) stamp {
	if status != s.status || status == (fileStatus{}) {
		return stamp{status: status, firstSeen: now.UnixNano()}
	}
	// A file that is dated in the future shows that our clock says little about the time that has passed for it.
	s.settled = now.Sub(time.Unix(0, max(s.firstSeen, status.modified))) > coarsestTick
	return s
}
