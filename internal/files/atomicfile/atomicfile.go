// Package atomicfile replaces files so that a reader, or a crash, sees the old content or the new.
//
// Call [Write]. It creates nothing outside the file's own directory. A process that is killed may leave a hidden temporary file
// there, which [RemoveAbandoned] clears away.
package atomicfile

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// TempPrefix starts the name of a file that is being written, or that a killed process left behind.
const TempPrefix = ".issuer-discovery-tmp-"

// Write replaces the file at path, whose directory must exist.
func Write(path string, data []byte, mode fs.FileMode) error {
	return WriteContext(context.Background(), path, data, mode)
}

// WriteContext is Write, but leaves the file as it was if ctx is done before the last step, which is a rename.
// It doesn't return early from a step that blocks.
func WriteContext(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	return write(ctx, path, mode, func(file *os.File) error { return fill(file, data, mode) })
}

// WriteForOwner is Write for a file that the directory's owner must be able to read, even if root has written it.
func WriteForOwner(path string, data []byte, mode fs.FileMode) error {
	return write(context.Background(), path, mode, func(file *os.File) error {
		err := fill(file, data, mode)
		giveToOwnerOf(filepath.Dir(path), file)
		return err
	})
}

func write(ctx context.Context, path string, mode fs.FileMode, prepare func(*os.File) error) error {
	if writeUnnamed(ctx, path, mode, prepare) == nil {
		return nil
	}
	if err := writeNamed(ctx, path, prepare); err != nil {
		return withPath(path, err)
	}
	return nil
}

// writeNamed is for a system or a file system without unnamed files, such as NFS. Only its owner can read the temporary file
// until that is complete.
func writeNamed(ctx context.Context, path string, prepare func(*os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return err
	}
	prepareErr := prepare(temp)
	closeErr := temp.Close()
	if err := cmp.Or(prepareErr, closeErr); err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	return renameOrRemove(ctx, temp.Name(), path)
}

// renameOrRemove gives temp the name path, unless ctx is done. It leaves no file at temp.
func renameOrRemove(ctx context.Context, temp, path string) error {
	err := context.Cause(ctx)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func fill(file *os.File, data []byte, mode fs.FileMode) error {
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.Chmod(mode); err != nil {
		return err
	}
	return file.Sync()
}

// RemoveAbandoned removes an entry of dir if it is a temporary file of at least the given age.
func RemoveAbandoned(dir string, entry fs.DirEntry, age time.Duration) {
	if !strings.HasPrefix(entry.Name(), TempPrefix) {
		return
	}
	info, err := entry.Info()
	if err == nil && time.Since(info.ModTime()) >= age {
		_ = os.Remove(filepath.Join(dir, entry.Name()))
	}
}

// withPath takes the random temporary name out of err, so that a lasting fault stays one message.
func withPath(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
