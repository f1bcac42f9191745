package filewatch

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyAFileThatWasCompleteWhenItGotItsNameIsNotInPlace(t *testing.T) {
	for name, inPlace := range map[string]bool{
		"in place":                   true,
		"behind a symlink":           true,
		"rename":                     false,
		"the kubelet's swap":         false,
		"a symlink to the directory": false,
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			poller := Poller{Path: filepath.Join(root, "keys", "key"), Limit: 100}
			changes[name](t, root, "a")
			poller.Read()
			for _, data := range []string{"b", "cc"} {
				changes[name](t, root, data)
				for range 2 {
					v := poller.Read()
					if string(v.Data) != data || v.InPlace != inPlace {
						t.Errorf("read %q with InPlace %t, want %q with %t", v.Data, v.InPlace, data, inPlace)
					}
				}
			}
		})
	}
}

func TestAVersionSaysHowItWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	poller := Poller{Path: path, Limit: 100}
	rename := func(data string) {
		write(t, path+".new", data)
		check(t, os.Rename(path+".new", path))
	}
	// The old file keeps its inode, which the new one could otherwise get.
	recreate := func() {
		check(t, os.Rename(path, path+".old"))
		write(t, path, "half")
		later := time.Now().Add(time.Hour)
		check(t, os.Chtimes(filepath.Dir(path), later, later))
		check(t, os.Chtimes(path, later, later.Add(time.Second)))
	}
	rename("a")
	last := poller.Read()
	for _, step := range []struct {
		name              string
		do                func()
		inPlace, newWrite bool
	}{
		{"a rename", func() { rename("ab") }, false, true},
		{"a touch", func() { check(t, os.Chtimes(path, time.Unix(2, 0), time.Unix(2, 0))) }, false, true},
		{"more at the end", func() { write(t, path, "abc") }, true, false},
		{"no change", func() {}, true, false},
		{"other content that is longer", func() { write(t, path, "xbcd") }, true, true},
		{"less content", func() { write(t, path, "x") }, true, true},
		{"a rename of the same content", func() { rename("x") }, false, true},
		{"a deletion", func() { check(t, os.Remove(path)) }, true, true},
		{"a file where there was none", func() { write(t, path, "a") }, true, true},
		{"another rename", func() { rename("b") }, false, true},
		{"a new file that is written under its name", recreate, true, true},
	} {
		step.do()
		v := poller.Read()
		newWrite := v.Write != last.Write
		if v.InPlace != step.inPlace || newWrite != step.newWrite {
			t.Errorf("after %s: in place %t, a new write %t; want %t, %t", step.name, v.InPlace, newWrite, step.inPlace, step.newWrite)
		}
		last = v
	}
}
