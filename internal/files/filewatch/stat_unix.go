//go:build unix

package filewatch

import (
	"errors"

	"golang.org/x/sys/unix"
)

type fileID struct{ device, inode uint64 }

func (id fileID) equal(other fileID) bool { return id == other }

// stat avoids os.Stat, whose results would be most of the garbage of a large fleet at rest.
func stat(path string) stamp {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(path, &info)
	}
	if err != nil {
		return stamp{}
	}
	//nolint:unconvert // The fields' types differ between systems.
	return stamp{
		id:            fileID{device: uint64(info.Dev), inode: uint64(info.Ino)},
		size:          info.Size,
		modified:      info.Mtim.Nano(),
		statusChanged: info.Ctim.Nano(),
		mode:          uint32(info.Mode),
		exists:        true,
	}
}
