package filewatch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write dates the file long ago, so that only a real change is reported.
func write(t *testing.T, path, data string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(data), 0o600))
	check(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
}

func link(t *testing.T, target, path string) {
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege")
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.Symlink(target, path+".new"))
	check(t, os.Rename(path+".new", path))
}

func run(t *testing.T, w *Watcher) {
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

// changes each make the file at keys/key hold data, the first time and again.
var changes = map[string]func(t *testing.T, root, data string){
	"in place": func(t *testing.T, root, data string) { write(t, root+"/keys/key", data) },
	"rename": func(t *testing.T, root, data string) {
		write(t, root+"/keys/new", data)
		check(t, os.Rename(root+"/keys/new", root+"/keys/key"))
	},
	"the directory made anew": func(t *testing.T, root, data string) {
		check(t, os.RemoveAll(root+"/keys"))
		write(t, root+"/keys/key", data)
	},
	"the kubelet's swap": func(t *testing.T, root, data string) {
		write(t, root+"/keys/.."+data+"/key", data)
		link(t, ".."+data, root+"/keys/..data")
		if _, err := os.Lstat(root + "/keys/key"); err != nil {
			link(t, "..data/key", root+"/keys/key")
		}
	},
	"behind a symlink": func(t *testing.T, root, data string) {
		write(t, root+"/elsewhere/key", data)
		if _, err := os.Lstat(root + "/keys/key"); err != nil {
			link(t, "../elsewhere/key", root+"/keys/key")
		}
	},
	"a symlink to the directory": func(t *testing.T, root, data string) {
		write(t, root+"/"+data+"/key", data)
		link(t, data, root+"/keys")
	},
}

// follow reads path at each report, and returns a function that waits until it has read want.
func follow(w *Watcher, path string) func(t *testing.T, want string) {
	var read atomic.Value
	w.Watch(path, func() {
		data, _ := os.ReadFile(path)
		read.Store(string(data))
	})
	return func(t *testing.T, want string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); read.Load() != want; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s was last read as %q, want %q", path, read.Load(), want)
			}
		}
	}
}

func TestEveryKindOfChangeIsReported(t *testing.T) {
	for _, others := range []int{0, 500} {
		for name, change := range changes {
			t.Run(fmt.Sprintf("%s beside %d files", name, others), func(t *testing.T) {
				t.Parallel()
				var w Watcher
				root := t.TempDir()
				crowd := t.TempDir()
				for n := range others {
					w.Watch(filepath.Join(crowd, fmt.Sprint(n)), func() {})
				}
				await := follow(&w, filepath.Join(root, "keys", "key"))
				run(t, &w)
				await(t, "")
				for _, data := range []string{"a", "bb", "ccc", "dddd"} {
					change(t, root, data)
					await(t, data)
				}
				check(t, os.Remove(root+"/keys/key"))
				await(t, "")
			})
		}
	}
}

func TestOnlyWhatMayHaveChangedSinceALookIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		age         time.Duration
		after       string
		wantReports int32
	}{
		"no change":                            {age: time.Hour},
		"a write":                              {age: time.Hour, after: "longer", wantReports: 1},
		"a look in the tick of the last write": {wantReports: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "key")
				write(t, path, "a")
				check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-c.age)))
				seen := Look(path)
				if c.after != "" {
					write(t, path, c.after)
				}
				time.Sleep(time.Second)
				var w Watcher
				var reports atomic.Int32
				w.WatchSince(path, seen, func() { reports.Add(1) })
				run(t, &w)
				time.Sleep(time.Second)
				if got := reports.Load(); got != c.wantReports {
					t.Errorf("%d reports, want %d", got, c.wantReports)
				}
			})
		})
	}
}

func TestReportsComeOnceAChangeAndEndWithStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watcher
		var reports atomic.Int32
		want := func(after string, want int32) {
			t.Helper()
			time.Sleep(sweepInterval * 5 / 2)
			synctest.Wait()
			if got := reports.Swap(0); got != want {
				t.Errorf("%d reports after %s, want %d", got, after, want)
			}
		}
		path := filepath.Join(t.TempDir(), "key")
		write(t, path, "a")
		stop := w.Watch(path, func() { reports.Add(1) })
		run(t, &w)
		want("the start", 1)
		want("no change", 0)
		write(t, path+".new", "b")
		check(t, os.Rename(path+".new", path))
		want("a replacement of the same size and time", 1)

		// A second write might leave the same time as this one, which is that of the next sweep.
		next := time.Now().Add(sweepInterval / 2)
		check(t, os.Chtimes(path, next, next))
		want("a write in the clock's current tick", 2)

		stop()
		stop()
		write(t, path, "longer")
		want("stop", 0)
	})
}
