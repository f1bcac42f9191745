//go:build !linux

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

func writeUnnamed(string, fs.FileMode, func(*os.File) error) error { return errors.ErrUnsupported }
