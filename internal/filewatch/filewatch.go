// Package filewatch notices that files have changed, and tells a finished write from one under way.
//
// A [Watcher] reports changes to any number of files. A [Follower] reads one file at each change.
// Changes are found by stat, which follows any chain of symlinks and works on any file system.
package filewatch

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	sweepInterval = 100 * time.Millisecond
	// Two writes within one tick of the file system's clock leave the same time.
	clockTick = 20 * time.Millisecond
)

// Watcher watches any number of files with one goroutine. The zero value is ready for use.
type Watcher struct {
	mu    sync.Mutex
	files map[*file]struct{}
}

type file struct {
	path    string
	changed func()
	// Only Run uses these two.
	known bool
	info  fs.FileInfo
}

// Watch has Run call changed whenever path may have changed, and once at first, so that a
// change between the caller's last read and this call isn't lost. changed must not block.
func (w *Watcher) Watch(path string, changed func()) (stop func()) {
	f := &file{path: path, changed: changed}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.files == nil {
		w.files = map[*file]struct{}{}
	}
	w.files[f] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.files, f)
	}
}

// Run reports changes until ctx is done.
func (w *Watcher) Run(ctx context.Context) {
	var files []*file
	for pause := time.Duration(0); sleep(ctx, pause); {
		start := time.Now()
		w.mu.Lock()
		files = slices.AppendSeq(files[:0], maps.Keys(w.files))
		w.mu.Unlock()
		for _, f := range files {
			f.check()
		}
		// However many files there are, sweeping takes at most a tenth of a core.
		pause = max(sweepInterval, 9*time.Since(start))
	}
}

func (f *file) check() {
	if info := stat(f.path); !f.known || !same(f.info, info) {
		f.info, f.known = info, info == nil || time.Since(info.ModTime()).Abs() > clockTick
		f.changed()
	}
}

// stat returns nil for an error, which the file's reader reports. Here it is one more state.
func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	return info
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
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
