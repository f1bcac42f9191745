// Package filewatch notices that files have changed, and tells a finished write from one under way.
//
// A [Watcher] reports changes to any number of files. A [Poller] reads one file at each change.
// [Sight.Recheck] spares a caller that polls by itself from reading a file that is unchanged.
// Changes are found by stat, which follows any chain of symlinks and works on any file system.
package filewatch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	sweepInterval = 100 * time.Millisecond
	// patientInterval leaves time to debounce a change and still publish it within a second.
	patientInterval = 400 * time.Millisecond
)

// Watcher watches any number of files with one goroutine. The zero value is ready for use.
type Watcher struct {
	mu sync.Mutex
	// files are in the order of their calls. Neighbours tend to be near each other in the kernel's caches too.
	files []*file
}

type file struct {
	path    string
	changed func()
	stopped atomic.Bool
	// Only Run uses last.
	last Sight
}

// Watch has Run call changed whenever path may have changed, and once at first, so that a
// change between the caller's last read and this call isn't lost. changed must not block.
func (w *Watcher) Watch(path string, changed func()) (stop func()) {
	return w.WatchSince(path, Sight{}, changed)
}

// WatchSince is Watch without the first call, if the file is still as it was seen before the caller's last read.
func (w *Watcher) WatchSince(path string, seen Sight, changed func()) (stop func()) {
	f := &file{path: path, changed: changed, last: seen}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files = append(w.files, f)
	return func() { f.stopped.Store(true) }
}

// Run reports changes until ctx is done. Call it once at a time.
func (w *Watcher) Run(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		start := time.Now()
		for _, f := range w.watched() {
			f.check()
		}
		pause = pauseAfter(time.Since(start))
	}
}

// pauseAfter keeps sweeping to a fiftieth of a core while changes are still noticed in time, and always to a tenth.
func pauseAfter(sweep time.Duration) time.Duration {
	return max(sweepInterval, min(49*sweep, patientInterval), 9*sweep)
}

// watched needn't copy the files, since others only append to them.
func (w *Watcher) watched() []*file {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files = slices.DeleteFunc(w.files, func(f *file) bool { return f.stopped.Load() })
	return w.files
}

func (f *file) check() {
	current := stat(f.path)
	if !f.last.settled || !f.last.stamp.equal(current) {
		f.last = sightOf(current)
		f.changed()
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
