package jwks

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// churnTime is how long a key must be missing from a file that is written over and over, and never stands still.
const churnTime = 5 * time.Second

// File returns the source that reads a key file in any form that [Parse] accepts. A running
// [Keyring] publishes a change within a second, whether the file was rewritten, renamed into place
// or reached through a swapped symlink.
func File(path string) Source {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return &fileSource{path: path, name: "file:" + sanitize.Name(path)}
}

type fileSource struct {
	path, name string

	mu        sync.Mutex
	debouncer filewatch.Debouncer
	// keys, warnings and err are the outcome of parsing the content last read.
	keys     Set
	warnings []string
	err      error
	// missing says since when each key that is held back has been absent from every look.
	missing map[Key]time.Time
}

func (f *fileSource) Name() string { return f.name }

// Read believes at once in a key that the file has. One that it lacks may be yet to be written.
func (f *fileSource) Read(ctx context.Context, previous Set) (Reading, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	start := time.Now()
	reading, err := f.look()
	good := reading
	goodErr := err
	for !reading.Keys.containsAll(previous) && !f.debouncer.Stable() {
		if time.Since(start) > filewatch.DebounceTime*6/5 {
			if goodErr != nil {
				return Reading{}, goodErr
			}
			return f.holdBack(good, previous, start)
		}
		select {
		case <-ctx.Done():
			return Reading{}, ctx.Err()
		case <-time.After(filewatch.PollInterval):
		}
		reading, err = f.look()
		if err == nil {
			good = reading
			goodErr = nil
		}
	}
	if err == nil {
		f.missing = nil
	}
	return reading, err
}

// holdBack answers for a file that is still changing: its new keys count, and its removals wait.
func (f *fileSource) holdBack(good Reading, previous Set, start time.Time) (Reading, error) {
	keys := good.Keys.Keys()
	missing := map[Key]time.Time{}
	for _, key := range previous.keys {
		since := cmp.Or(f.missing[key], start)
		if _, listed := good.Keys.Lookup(key.ID()); !listed && f.debouncer.Restarted.Sub(since) < churnTime {
			keys = append(keys, key)
			missing[key] = since
		}
	}
	f.missing = missing
	set, err := NewSet(keys...)
	if err != nil {
		return Reading{}, fmt.Errorf("%s: keeps changing, and with its earlier keys %w", f.path, err)
	}
	return Reading{Keys: set, Warnings: good.Warnings}, nil
}

func (f *fileSource) look() (Reading, error) {
	parsed := f.debouncer.Digest
	data, err := f.debouncer.Read(f.path, input.MaxDocument)
	if f.debouncer.Digest != parsed {
		f.parse(data)
	}
	if err != nil {
		return Reading{}, err
	}
	for _, key := range f.keys.keys {
		delete(f.missing, key)
	}
	return Reading{Keys: f.keys, Warnings: f.warnings}, f.err
}

func (f *fileSource) parse(data []byte) {
	reading, err := Parse(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", f.path, err)
	}
	f.keys = reading.Keys
	f.warnings = reading.Warnings
	f.err = err
}

func (f *fileSource) Notify(changed func()) (stop func()) {
	var watcher filewatch.Watcher
	watcher.Watch(f.path, changed)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { watcher.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
