package destination

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/blocking"
)

// directory keeps a copy in files. Their headers are up to the web server.
type directory struct {
	Address
	files *fileSystem
}

func (d directory) Get(ctx context.Context, name string) (*Object, error) {
	found, err := callDirectory(ctx, d.files, d.path, func(context.Context) (*Object, error) { return d.read(name) })
	return found, d.explain("reading", name, err)
}

func (d directory) Put(ctx context.Context, name string, o Object, c Condition) error {
	return d.explain("writing", name, d.change(ctx, func(ctx context.Context) error { return d.write(ctx, name, o, c) }))
}

// Sweep removes what a writer that was killed has left beside a file. Reading or writing the file reports what is wrong.
func (d directory) Sweep(ctx context.Context, name string) {
	_ = d.change(ctx, func(ctx context.Context) error {
		dir := filepath.Dir(d.Locate(name))
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			// By now a temporary file may be the next writer's.
			if ctx.Err() != nil {
				break
			}
			atomicfile.RemoveAbandoned(dir, entry, 0)
		}
		return err
	})
}

// change is callDirectory for a call that returns only an error.
func (d directory) change(ctx context.Context, call func(context.Context) error) error {
	_, err := callDirectory(ctx, d.files, d.path, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// explain names the file that didn't answer. The file system's own errors do that already.
func (d directory) explain(doing, name string, err error) error {
	_, unanswered := errors.AsType[blocking.NotAnswered](err)
	if !unanswered {
		return err
	}
	return fmt.Errorf("%s %s: %w; check for a mount that has stopped answering", doing, d.Locate(name), err)
}

func (d directory) read(name string) (*Object, error) {
	info, err := os.Stat(d.Locate(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New(d.Locate(name) + ": is a directory, where a document belongs; remove it")
	case info.Size() > MaxObjectSize:
		return &Object{Version: fmt.Sprint("too large at ", info.ModTime().UnixNano())}, nil
	}
	body, err := input.ReadFile(d.Locate(name), MaxObjectSize)
	return &Object{Body: body, Version: fmt.Sprintf("%x", sha256.Sum256(body))}, err
}

// write looks again just before it writes, since a file system has no conditional write. Once ctx is done it replaces
// nothing, because a key in the document may have been revoked since.
func (d directory) write(ctx context.Context, name string, o Object, c Condition) error {
	found, err := d.read(name)
	if err == nil && c != (Condition{}) && Unchanged(found) != c {
		return fmt.Errorf("%s: %w; %s", d.Locate(name), ErrChanged, oneWriter)
	}
	if err := makePublicDirectory(filepath.Dir(d.Locate(name))); err != nil {
		return err
	}
	return atomicfile.WriteContext(ctx, d.Locate(name), o.Body, 0o644)
}

// makePublicDirectory is os.MkdirAll whatever the umask, since the web server is usually another user.
func makePublicDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := makePublicDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	const mode = 0o755
	if err := os.MkdirAll(path, mode); err != nil {
		return err
	}
	// Setting bits alone keeps an inherited setgid.
	info, err := os.Stat(path)
	if err != nil || info.Mode()&mode == mode {
		return err
	}
	return os.Chmod(path, info.Mode()|mode)
}
