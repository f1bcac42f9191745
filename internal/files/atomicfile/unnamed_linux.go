package atomicfile

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// writeUnnamed fills a file that has no name, and that has the group, ACL and label of path's directory. A rename
// needs a name, so it gets one for an instant: outside that directory, which may be public, where it can.
func writeUnnamed(ctx context.Context, path string, mode fs.FileMode, prepare func(*os.File) error) error {
	file, err := os.OpenFile(filepath.Dir(path), unix.O_TMPFILE|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := prepare(file); err != nil {
		return err
	}
	for _, dir := range []string{os.TempDir(), filepath.Dir(path)} {
		temp := filepath.Join(dir, TempPrefix+rand.Text())
		err = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, temp, unix.AT_SYMLINK_FOLLOW)
		if err == nil {
			err = rename(ctx, temp, path)
			if err != nil {
				_ = os.Remove(temp)
			}
			break
		}
	}
	return err
}
