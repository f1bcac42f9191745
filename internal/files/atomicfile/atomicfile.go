// Package atomicfile replaces files so that a reader, or a crash, sees the old content or the new.
package atomicfile

import (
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
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return withPath(path, err)
	}
	err = errors.Join(prepare(temp), temp.Close())
	if err == nil {
		err = rename(ctx, temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return withPath(path, err)
	}
	return nil
}

func rename(ctx context.Context, temp, path string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return os.Rename(temp, path)
}

func fill(file *os.File, data []byte, mode fs.FileMode) error {
	_, err := file.Write(data)
	return errors.Join(err, file.Chmod(mode), file.Sync())
}

// RemoveAbandoned removes an entry of dir if it is a temporary file of at least the given age.
func RemoveAbandoned(dir string, entry fs.DirEntry, age time.Duration) {
	if info, err := entry.Info(); strings.HasPrefix(entry.Name(), TempPrefix) && err == nil && time.Since(info.ModTime()) >= age {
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
