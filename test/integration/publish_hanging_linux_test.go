package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// holdLease makes every open of a file block, until release is called or the kernel ends the lease. It does that
// 45 s after the first open.
func holdLease(t *testing.T, path string) (release func()) {
	t.Helper()
	file, err := os.Open(path)
	publishMust(t, err)
	release = func() { _ = file.Close() }
	t.Cleanup(release)
	harness.Eventually(t, "a lease on "+path, func() error {
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		if err != nil && err != unix.EAGAIN {
			harness.Unavailable(t, "the file system has no leases: "+err.Error())
		}
		return err
	})
	return release
}

func TestDirectoriesThatHangAreReportedAndHoldUpNeitherOtherCopiesNorTheExit(t *testing.T) {
	t.Parallel()
	const hanging = 300
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	keys := harness.KeyFile(t, kept, leaked)
	root := t.TempDir()
	var dirs, entries []string
	for i := range hanging + 2 {
		dirs = append(dirs, filepath.Join(root, fmt.Sprint(i)))
		entries = append(entries, publishEntry(fmt.Sprint("/", i), keys, fmt.Sprintf("publishTo: %q", dirs[i])))
	}
	configure := func(healthy string) string {
		return "--config=" + harness.TempFile(t, "issuers.yaml", publishConfiguration(append(entries[:hanging:hanging], healthy)...))
	}
	all := harness.TempFile(t, "issuers.yaml", publishConfiguration(entries...))
	publishRun(t, harness.Command{Args: []string{"publish", "--config=" + all, publishStoreFlag(t)}}, 0)

	revoked := harness.TempFile(t, "revoked", nil)
	flags := []string{"publish", "--revoked-keys-file=" + revoked}
	watching := []string{configure(entries[hanging]), "--watch", "--refresh-interval=1s", publishStoreFlag(t)}
	watcher := harness.Command{Args: append(flags, watching...)}.Listen(t)
	watcher.WaitReady(t)
	var releases []func()
	for _, dir := range dirs[:hanging] {
		releases = append(releases, holdLease(t, filepath.Join(dir, copiedJWKS)))
	}
	harness.ReplaceFile(t, revoked, []byte(leaked.ID))
	single := harness.Command{Args: append(flags, configure(entries[hanging+1]), publishStoreFlag(t))}.Start(t)
	namesEach := func(output string) error {
		for _, dir := range dirs[:hanging] {
			if !strings.Contains(output, filepath.Join(dir, copiedJWKS)+": no answer within the limit of 10s") {
				return fmt.Errorf("%s is not reported", dir)
			}
		}
		return nil
	}

	t.Log("a single run")
	result := single.Wait(t)
	if result.Code != 1 {
		t.Fatalf("exit %d, want 1", result.Code)
	}
	publishMust(t, namesEach(result.Stderr))
	wantCopy(t, dirs[hanging+1], kept)

	t.Log("a watcher")
	awaitCopy(t, watcher, dirs[hanging], kept)
	watcher.Await(t, "the log", func() error { return namesEach(watcher.Log()) })
	awaitPublishAdmin(t, watcher, "/status", "no answer within the limit of 10s", true)

	t.Log("a directory answers again")
	releases[0]()
	awaitCopy(t, watcher, dirs[0], kept)

	t.Log("the watcher ends while the others still hang")
	watcher.Signal(t, syscall.SIGTERM)
	if code := watcher.Wait(t).Code; code != 0 {
		t.Errorf("exit %d after SIGTERM", code)
	}
	// An open that may not block is refused as long as the lease is held.
	last, err := os.OpenFile(filepath.Join(dirs[hanging-1], copiedJWKS), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = last.Close()
		t.Error("the watcher ended only after the directories had answered")
	}
}
