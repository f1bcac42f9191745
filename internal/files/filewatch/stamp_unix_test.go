//go:build unix

package filewatch

import (
	"path/filepath"
	"testing"
	"time"
)

func TestAWriteThatKeepsTheSizeAndTheModificationTimeIsAChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	write(t, path, "a")
	before := stat(path)
	// A write shows only once the file system's clock has ticked.
	for deadline := time.Now().Add(time.Minute); stat(path).equal(before); write(t, path, "b") {
		if time.Now().After(deadline) {
			t.Fatal("the file passes for unchanged")
		}
	}
}
