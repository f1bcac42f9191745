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

func TestNoTemporaryNameAppearsBesideTheFile(t *testing.T) {
	dir := t.TempDir()
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(events)
	if _, err := unix.InotifyAddWatch(events, dir, unix.IN_CREATE|unix.IN_MOVED_TO); err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{"created", "replaced"} {
		if err := Write(filepath.Join(dir, "jwks"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(dir, "jwks")); string(got) != content {
			t.Errorf("the file holds %q, want %q", got, content)
		}
	}
	names := make([]byte, 4096)
	if _, err := unix.Read(events, names); err != nil || !bytes.Contains(names, []byte("jwks")) || bytes.Contains(names, []byte(TempPrefix)) {
		t.Errorf("the directory's events are %q (%v)", bytes.TrimRight(names, "\x00"), err)
	}
}

func TestRootCanWriteForADirectorysOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Unavailable(t, "only root can give a file away")
	}
	const service = 61234
	path := filepath.Join(t.TempDir(), "record")
	if err := errors.Join(os.Chown(filepath.Dir(path), service, service), WriteForOwner(path, []byte("new"), 0o600)); err != nil {
		t.Fatal(err)
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil || stat.Uid != service {
		t.Errorf("the owner is %d, %v", stat.Uid, err)
	}
}
