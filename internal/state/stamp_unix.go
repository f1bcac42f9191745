//go:build unix

package state

import "golang.org/x/sys/unix"

func statFile(path string) fileStatus {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return fileStatus{}
	}
	return fileStatus{inode: stat.Ino, size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano()}
}
