package jwks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// A PEM file names no IDs.
var first, second, third = testkeys.Key(1), testkeys.Key(2), testkeys.Key(3)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write writes in place, and dates the file by the bubble's clock.
func write(t *testing.T, path, data string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(data), 0o600))
	check(t, os.Chtimes(path, time.Now(), time.Now()))
}

func rename(t *testing.T, path, data string) {
	write(t, path+".new", data)
	check(t, os.Rename(path+".new", path))
}

// swap updates a volume the way the kubelet does.
func swap(t *testing.T, path, data string) {
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege")
	}
	dir := filepath.Dir(path)
	old, _ := os.Readlink(filepath.Join(dir, "..data"))
	version := testkeys.Must(os.MkdirTemp(dir, "..version"))
	write(t, filepath.Join(version, "sa.pub"), data)
	check(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp")))
	check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	if old == "" {
		check(t, os.Symlink("..data/sa.pub", path))
	} else {
		check(t, os.RemoveAll(filepath.Join(dir, old)))
	}
}

type saver func(t *testing.T, path, data string)

var savers = map[string]saver{"in place": write, "rename": rename, "symlink swap": swap}

// watched returns a running keyring over a file. Its interval is too long to be what notices a change.
func watched(t *testing.T, save saver, keys ...jwks.Key) (*jwks.Keyring, string) {
	path := filepath.Join(t.TempDir(), "sa.pub")
	save(t, path, testkeys.PEM(keys...))
	config := jwks.KeyringConfig{Sources: []jwks.Source{jwks.File(path)}, RefreshInterval: 24 * time.Hour, Logger: discard}
	k := testkeys.Must(jwks.NewKeyring(config))
	run(t, k)
	pass(time.Second)
	wantKeys(t, k, keys...)
	return k, path
}

func neverDrops(t *testing.T, k *jwks.Keyring, key jwks.Key) {
	k.Subscribe(func(set jwks.Set) {
		if _, ok := set.Lookup(key.ID()); !ok {
			t.Errorf("a key that the writer never removed was dropped at %s", time.Now().Format(time.StampMilli))
		}
	})
}

func TestFileChangeIsPublishedWithinASecond(t *testing.T) {
	for name, save := range savers {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k, path := watched(t, save, first)
				for _, keys := range [][]jwks.Key{{first, second}, {second}, {third}} {
					save(t, path, testkeys.PEM(keys...))
					pass(time.Second)
					wantKeys(t, k, keys...)
				}
			})
		})
	}
}

func TestBadFileKeepsItsLastGoodKeys(t *testing.T) {
	for want, damage := range map[string]func(*testing.T, string){
		"is empty":       func(t *testing.T, path string) { write(t, path, "") },
		"block 2":        func(t *testing.T, path string) { write(t, path, testkeys.PEM(second, third)[:250]) },
		"limit of 1 MiB": func(t *testing.T, path string) { write(t, path, strings.Repeat(" ", 1<<20+1)) },
		"check the path": func(t *testing.T, path string) { check(t, os.Remove(path)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			k, path := watched(t, write, first)
			damage(t, path)
			pass(time.Second)
			wantKeys(t, k, first)
			wantError(t, k.Status().Sources[0].Err, path+": ", want)
			write(t, path, testkeys.PEM(second))
			pass(time.Second)
			wantKeys(t, k, second)
		})
	}
}

func TestSlowWriterDropsNoKeyAtAnyByte(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, path := watched(t, write, first, third)
		neverDrops(t, k, first)
		// The comment keeps the file valid, and without its last key, for much longer than any wait.
		file := testkeys.PEM(second) + "# " + strings.Repeat("x", 60) + "\n" + testkeys.PEM(first)
		for cut := range len(file) + 1 {
			write(t, path, file[:cut])
			pass(130 * time.Millisecond)
		}
		pass(time.Second)
		wantKeys(t, k, first, second)
	})
}

func TestWritesThatPauseAtTheSameByteDropNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, path := watched(t, write, first, second)
		neverDrops(t, k, second)
		for range 100 {
			write(t, path, testkeys.PEM(first))
			pass(135 * time.Millisecond)
			write(t, path, testkeys.PEM(first, second))
			pass(15 * time.Millisecond)
		}
	})
}

func TestFileThatNeverStandsStillStillRotates(t *testing.T) {
	for name, save := range savers {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k, path := watched(t, save, first, second)
				neverDrops(t, k, first)
				const perSecond, base = 10, 100
				for n := base; n < base+12*perSecond; n++ {
					save(t, path, testkeys.PEM(testkeys.Key(n), first))
					pass(time.Second / perSecond)
					set, _ := k.Keys()
					recent := n < base+perSecond
					for _, key := range testkeys.Range(n-perSecond+1, n+1) {
						_, ok := set.Lookup(key.ID())
						recent = recent || ok
					}
					if _, stale := set.Lookup(second.ID()); !recent || stale && n > base+7*perSecond {
						t.Fatalf("after %d rotations: has a key of the last second: %t; has the first key removed: %t", n-base, recent, stale)
					}
				}
				pass(time.Second)
				wantKeys(t, k, first, testkeys.Key(base+12*perSecond-1))
			})
		})
	}
}

func TestFileCopiedOverAndOverStillDropsAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, path := watched(t, write, first, second)
		for range 70 {
			write(t, path, testkeys.PEM(first))
			pass(100 * time.Millisecond)
		}
		wantKeys(t, k, first)
	})
}

func TestFileThatKeepsChangingAndNeverParsesIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, path := watched(t, write, first)
		for n := range 20 {
			write(t, path, fmt.Sprintln("log line", n))
			pass(50 * time.Millisecond)
		}
		wantKeys(t, k, first)
		wantError(t, k.Status().Sources[0].Err, "holds no key")
	})
}

func TestFileIsNamedByItsAbsolutePath(t *testing.T) {
	t.Chdir(t.TempDir())
	want := "file:" + filepath.Join(testkeys.Must(os.Getwd()), "sa.pub")
	if got := jwks.File("./keys/../sa.pub").Name(); got != want {
		t.Errorf("the name is %s, want %s", got, want)
	}
}
