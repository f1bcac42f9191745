//go:build unix

package filewatch

import (
	"os"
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

func TestAChownIsNoWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policies")
	write(t, path, "a")
	poller := Poller{Path: path, Limit: 100}
	before := poller.Read()
	sight := Look(path)
	for deadline := time.Now().Add(time.Minute); stat(path).equal(sight.stamp); check(t, os.Chown(path, os.Getuid(), -1)) {
		if time.Now().After(deadline) {
			t.Fatal("the file's ctime stands still")
		}
	}
	after := poller.Read()
	if after.Write != before.Write || !after.Changed.Equal(before.Changed) || sight.WasWritten(path) {
		t.Errorf("%+v has become %+v, and WasWritten is %t", before, after, sight.WasWritten(path))
	}
	write(t, path, "ab")
	if !sight.WasWritten(path) {
		t.Error("a write isn't seen")
	}
}
