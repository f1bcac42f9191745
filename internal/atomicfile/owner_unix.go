//go:build unix

package atomicfile

import (
	"os"
	"syscall"
)

// keepOwner gives a file the owner of the one at path. Otherwise a file that root replaces would be closed to the
// service that has to read it. Only root may do that, and no other user has the need.
func keepOwner(file *os.File, path string) {
	info, err := os.Stat(path)
	if err != nil || os.Geteuid() != 0 {
		return
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid)) // A root without CAP_CHOWN, as in a container, owns the file itself.
	}
}
