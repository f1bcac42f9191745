//go:build unix

package atomicfile

import (
	"os"
	"syscall"
)

// giveToOwnerOf does nothing unless the process is root, since no other user may.
func giveToOwnerOf(dir string, file *os.File) {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid)) // A root without CAP_CHOWN, as in a container, keeps the file.
	}
}
