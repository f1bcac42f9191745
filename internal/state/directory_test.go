package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// hookedContext runs a function when a listing first asks whether it is cancelled, which is after it has read the names.
type hookedContext struct {
	context.Context
	hook func()
}

func (c hookedContext) Err() error {
	c.hook()
	return c.Context.Err()
}

func TestADirectoryThatBreaksDuringAListingHasNotLostItsRecords(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows reports a path through a file as missing")
	}
	path := filepath.Join(t.TempDir(), "state")
	store := Directory(path)
	if _, err := store.Put(t.Context(), "a", []byte("{}"), ""); err != nil {
		t.Fatal(err)
	}
	replaceByFile := sync.OnceFunc(func() {
		if err := errors.Join(os.Rename(path, path+".aside"), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Error(err)
		}
	})
	if records, err := store.List(hookedContext{t.Context(), replaceByFile}, nil); err == nil {
		t.Errorf("the listing is taken for complete, with %d records", len(records))
	}
}
