//go:build !linux

package atomicfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

func writeUnnamed(context.Context, string, fs.FileMode, func(*os.File) error) error {
	return errors.ErrUnsupported
}
