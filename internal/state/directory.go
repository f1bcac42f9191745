package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// maxRecordSize is several times what the most keys that an issuer may have take up.
const maxRecordSize = 16 << 20

// Directory returns the store that keeps each record in a file. It makes the directory when it first writes.
func Directory(path string) Store { return directory(path) }

type directory string

func (d directory) String() string { return "directory " + string(d) }

func (d directory) Locate(name string) string { return filepath.Join(string(d), name+".json") }

func (d directory) Flag() (name, value string) {
	path, err := filepath.Abs(string(d))
	if err != nil {
		path = string(d)
	}
	return "state-dir", path
}

func (d directory) List(ctx context.Context, known Known) (map[string]Record, error) {
	// Opening the directory has an NFS client ask the server whether a file has been replaced, which a stat alone may not.
	entries, err := os.ReadDir(string(d))
	records := make(map[string]Record, len(entries))
	if errors.Is(err, fs.ErrNotExist) {
		return records, nil
	}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		name, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord {
			atomicfile.RemoveAbandoned(string(d), entry, time.Minute)
			continue
		}
		var before Record
		if known != nil {
			before = known(name)
		}
		stored, err := d.readIfChanged(name, before)
		if errors.Is(err, syscall.ENOTDIR) {
			// The directory has been replaced since its names were read. The other records would pass for deleted.
			return nil, err
		}
		stored.Err = err
		if stored.Version != "" {
			records[name] = stored
		}
	}
	return records, err
}

// readIfChanged takes the stamp first, so that a change during the read is found the next time.
func (d directory) readIfChanged(name string, before Record) (Record, error) {
	now, unchanged := before.stamp.Recheck(d.Locate(name))
	if unchanged {
		return before, nil
	}
	stored, err := d.read(name)
	stored.stamp = now
	if err == nil && stored.Version == before.Version {
		stored.Data = nil
	}
	return stored, err
}

// Watch returns at once, since no notice comes of what another machine writes.
func (d directory) Watch(context.Context, time.Duration, func(name, version string)) error {
	return nil
}

// Recall keeps nothing, since a file is cheap to read again.
func (d directory) Recall(string) (Record, bool) { return Record{}, false }

func (d directory) Get(_ context.Context, name string) (Record, error) {
	stored, err := d.read(name)
	if errors.Is(err, syscall.ENOTDIR) {
		return Record{}, nil
	}
	return stored, err
}

func (d directory) read(name string) (Record, error) {
	data, err := input.ReadFile(d.Locate(name), maxRecordSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, nil
	}
	return Record{Data: data, Version: contentVersion(data)}, err
}

// Put takes a lock only for revocations, whose writer may be about to exit. If two processes write another record in
// the same instant, the one that lost sees so at its next look, and writes again.
func (d directory) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	// Whoever can write here can add a trusted key.
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	if strings.HasSuffix(name, RevocationsSuffix) {
		defer lockDirectory(string(d))()
	}
	current, err := d.Get(ctx, name)
	if err != nil {
		return "", err
	}
	if current.Version != previous {
		return "", errChanged
	}
	return contentVersion(data), atomicfile.WriteForOwner(d.Locate(name), data, 0o600)
}

func (d directory) Remove(_ context.Context, name string) error {
	if err := os.Remove(d.Locate(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func contentVersion(data []byte) string {
	digest := sha256.Sum256(data)
	return string(digest[:16])
}
