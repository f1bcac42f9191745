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

// writeUnnamed fills a file that has no name, so that nobody can see it half-written, and a crash leaves nothing behind. A rename
// needs a name, so the complete file gets one beside path for an instant.
func writeUnnamed(ctx context.Context, path string, mode fs.FileMode, prepare func(*os.File) error) error {
	dir := filepath.Dir(path)
	file, err := os.OpenFile(dir, unix.O_TMPFILE|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := prepare(file); err != nil {
		return err
	}
	descriptor := fmt.Sprint("/proc/self/fd/", file.Fd())
	temp := filepath.Join(dir, TempPrefix+rand.Text())
	if err := unix.Linkat(unix.AT_FDCWD, descriptor, unix.AT_FDCWD, temp, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	return renameOrRemove(ctx, temp, path)
}
