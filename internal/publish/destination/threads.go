package destination

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/blocking"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// Each call to a directory holds a thread, and Go ends a process that has 10,000. So there may be 2,000 calls below /,
// 1,900 below /mnt, 1,800 below /mnt/nfs, and so on. A dead mount then leaves room for the destinations outside it, and
// nobody has to know where it is mounted.
const (
	maxThreads      = 2000
	threadsPerLevel = 100
	// minThreads is more than the passes that a single run has under way.
	minThreads = 1100
)

// fileSystem makes the calls to all directory destinations, one at a time for each.
type fileSystem struct {
	calls *blocking.Calls

	mu sync.Mutex
	// threads counts the calls below each directory that haven't returned.
	threads map[string]int
}

func newFileSystem() *fileSystem {
	return &fileSystem{calls: blocking.NewCalls(fetch.Timeout, maxThreads), threads: map[string]int{}}
}

// callDirectory is blocking.CallInOrder for the destination at an absolute path.
func callDirectory[T any](ctx context.Context, f *fileSystem, path string, call func(context.Context) (T, error)) (T, error) {
	return blocking.CallInOrder(ctx, f.calls, path, func(ctx context.Context) (none T, _ error) {
		dirs := ancestors(path)
		if err := f.takeThread(dirs); err != nil {
			return none, blocking.NotAnswered{Err: err}
		}
		defer f.returnThread(dirs)
		return call(ctx)
	})
}

// ancestors returns the directories above a path, from the root down.
func ancestors(path string) (dirs []string) {
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		dirs = append(dirs, path)
	}
	slices.Reverse(dirs)
	return dirs
}

func (f *fileSystem) takeThread(dirs []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for depth, dir := range slices.Backward(dirs) {
		limit := max(maxThreads-depth*threadsPerLevel, minThreads)
		if f.threads[dir] >= limit {
			return fmt.Errorf("not tried, because %d other destinations in %s haven't answered", limit, dir)
		}
	}
	for _, dir := range dirs {
		f.threads[dir]++
	}
	return nil
}

func (f *fileSystem) returnThread(dirs []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dir := range dirs {
		f.threads[dir]--
		if f.threads[dir] == 0 {
			delete(f.threads, dir)
		}
	}
}
