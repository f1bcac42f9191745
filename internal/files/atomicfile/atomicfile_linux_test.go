package atomicfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// watch returns a function that gives the inotify events of dir since now. Each has the name of its file.
func watch(t *testing.T, dir string, mask uint32) func() []byte {
	t.Helper()
	queue, err := unix.InotifyInit1(unix.IN_NONBLOCK)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(queue) })
	_, err = unix.InotifyAddWatch(queue, dir, mask)
	must(t, err)
	return func() []byte {
		events := make([]byte, 4096)
		n, err := unix.Read(queue, events)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		must(t, err)
		return events[:n]
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// createAndReplace also checks that only the file is left in dir.
func createAndReplace(t *testing.T, dir string) {
	t.Helper()
	path := filepath.Join(dir, "key")
	for _, content := range []string{"created", "replaced"} {
		must(t, Write(path, []byte(content), 0o600))
		got, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if string(got) != content || len(entries) != 1 {
			t.Errorf("the file holds %q, want %q; the directory has %v", got, content, entries)
		}
	}
}

func TestNothingAppearsInTheSystemsTemporaryFolder(t *testing.T) {
	dir := t.TempDir()
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	events := watch(t, temporary, unix.IN_CREATE|unix.IN_MOVED_TO)
	createAndReplace(t, dir)
	if got := events(); got != nil {
		t.Errorf("the temporary folder's events are %q", got)
	}
}

func TestAFileHasNoNameUntilItIsComplete(t *testing.T) {
	dir := t.TempDir()
	unnamed, err := os.OpenFile(dir, unix.O_TMPFILE|os.O_WRONLY, 0o600)
	if err != nil {
		harness.Unavailable(t, "the file system has no O_TMPFILE")
	}
	must(t, unnamed.Close())
	events := watch(t, dir, unix.IN_MODIFY)
	createAndReplace(t, dir)
	if got := events(); bytes.Contains(got, []byte(TempPrefix)) || bytes.Contains(got, []byte("key")) {
		t.Errorf("a file with a name was written to: %q", got)
	}
}

func TestRootCanWriteForADirectorysOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Unavailable(t, "only root can give a file away")
	}
	const service = 61234
	path := filepath.Join(t.TempDir(), "record")
	must(t, os.Chown(filepath.Dir(path), service, service))
	must(t, WriteForOwner(path, []byte("new"), 0o600))
	var stat syscall.Stat_t
	must(t, syscall.Stat(path, &stat))
	if stat.Uid != service {
		t.Errorf("the owner is %d", stat.Uid)
	}
}
