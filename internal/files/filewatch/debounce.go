package filewatch

import (
	"crypto/sha256"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

const (
	// DebounceTime is how long a file must stand still before what it leaves out is believed. A file
	// that is being rewritten in place can end cleanly after any line.
	DebounceTime = 500 * time.Millisecond
	// PollInterval is how often to look at a file that has just changed.
	PollInterval = 10 * time.Millisecond
)

// Debouncer reads one file, and notes when it changes. The zero value is ready for use.
type Debouncer struct {
	// Digest is that of the content last read.
	Digest [sha256.Size]byte
	// Restarted is when a new write was last seen to begin. One write, however slow, only makes a file longer.
	Restarted time.Time

	stamp   stamp
	size    int
	changed time.Time
}

// Read is input.ReadFile.
func (d *Debouncer) Read(path string, limit int64) ([]byte, error) {
	current := stat(path)
	data, err := input.ReadFile(path, limit)
	digest := sha256.Sum256(data)
	if digest != d.Digest || !current.isSameWrite(d.stamp) {
		d.changed = time.Now()
		if len(data) <= d.size {
			d.Restarted = d.changed
		}
		d.Digest = digest
		d.size = len(data)
	}
	d.stamp = current
	return data, err
}

// Stable reports whether the content last read was first seen DebounceTime ago or more.
func (d *Debouncer) Stable() bool { return time.Since(d.changed) >= DebounceTime }

// Debounce waits until the last change of a file is DebounceTime ago. It is for a first read, which has
// no earlier version to go on with. It doesn't wait for a second change.
func Debounce(path string) {
	if current := stat(path); current.exists && !current.modTime().After(time.Now()) {
		time.Sleep(time.Until(current.modTime().Add(DebounceTime)))
	}
}
