//go:build unix

package state

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lockDirectory keeps other writers out, as far as it can. It goes on without the lock on a file system that has none,
// and after a second, since the holder may have been suspended.
func lockDirectory(path string) (unlock func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	deadline := time.Now().Add(time.Second)
	for errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return func() { _ = dir.Close() }
}
