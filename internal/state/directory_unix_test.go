//go:build unix

package state

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFileIsReadUntilItsStatusHasSettledAndAgainWhenThatChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := Directory(t.TempDir())
		// As on a file server whose clock is behind.
		dated := time.Now().Add(-time.Hour)
		put := func(content string) {
			write(t, store.Locate("a"), content)
			if err := os.Chtimes(store.Locate("a"), dated, dated); err != nil {
				t.Fatal(err)
			}
		}
		var last Record
		// A version that is unlike the file's shows a read, and stands for a write that has left the status as it was.
		isReadAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			records, err := store.List(t.Context(), func(string) Record { return Record{Version: "other", stamp: last.stamp} })
			if err != nil {
				t.Fatal(err)
			}
			last = records["a"]
			return !last.IsLeftOut()
		}
		for _, content := range []string{"first", "the second"} {
			put(content)
			for _, wait := range []time.Duration{0, time.Second, time.Second, time.Minute} {
				if !isReadAfter(wait) || string(last.Data) != content {
					t.Fatalf("%q is listed as %+v", content, last)
				}
			}
			if isReadAfter(time.Minute) {
				t.Errorf("%q is read at rest", content)
			}
		}
	})
}
