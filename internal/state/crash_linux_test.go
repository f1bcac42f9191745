package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/atomicfile"
)

const (
	// writerVariable makes the test binary a process that replaces one record in the directory that it names.
	writerVariable = "ISSUER_DISCOVERY_TEST_WRITE_IN"
	crashName      = "crash"
	crashSize      = 64 << 10
	noFile         = -1
)

func crashRecord(word string) []byte { return []byte(strings.Repeat(word, crashSize)[:crashSize]) }

// stage is how far a write has come, as seen from outside the writer.
type stage struct {
	// written is the size of the file that the writer has open for writing, or noFile.
	written int64
	// temporary counts the temporary files in the state's directory, and elsewhere those in TMPDIR.
	temporary, elsewhere int
	replaced             bool
}

// The writer is stepped through its system calls with ptrace, so no timing decides where a kill lands.
// It is killed once at each stage, in a new process each time.
func TestAKillAtAnyStageOfAWriteLeavesTheOldRecordOrTheNew(t *testing.T) {
	if dir := os.Getenv(writerVariable); dir != "" {
		writeWhenTold(dir)
	}
	for name, c := range map[string]struct {
		crash crash
		want  []stage
	}{
		"an ordinary write": {crash{}, []stage{
			{written: 0}, {written: crashSize}, {written: crashSize, temporary: 1}, {written: crashSize, replaced: true},
		}},
		// One call writes the whole record, unless the disk has room for only a part.
		"half of the bytes": {crash{room: crashSize / 2}, []stage{{written: crashSize / 2}, {written: crashSize / 2, temporary: 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			var killedAt []stage
			for {
				dir := t.TempDir()
				replaceRecord(t, dir, "old")
				at, killed := c.crash.killAtStage(t, dir, len(killedAt))
				if !killed {
					break
				}
				killedAt = append(killedAt, at)
				if at.elsewhere > 0 {
					t.Errorf("at %+v there is a file outside the state's directory", at)
				}
				if at.replaced {
					expectOnlyRecord(t, dir, "new", at)
				} else {
					expectOnlyRecord(t, dir, "old", at)
				}
				replaceRecord(t, dir, "next")
				expectOnlyRecord(t, dir, "next", at)
			}
			t.Logf("killed at %+v", killedAt)
			for _, want := range c.want {
				if !slices.Contains(killedAt, want) {
					t.Errorf("no kill landed at %+v", want)
				}
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func storeWord(dir, word string) error {
	_, err := Update(context.Background(), Directory(dir), crashName, func([]byte) ([]byte, error) { return crashRecord(word), nil })
	return err
}

func replaceRecord(t *testing.T, dir, word string) {
	t.Helper()
	must(t, storeWord(dir, word))
}

// expectOnlyRecord opens the store as a starting server does.
func expectOnlyRecord(t *testing.T, dir, word string, at stage) {
	t.Helper()
	records, err := Directory(dir).List(t.Context(), nil)
	got := records[crashName]
	must(t, errors.Join(err, got.Err))
	if len(records) != 1 || !slices.Equal(got.Data, crashRecord(word)) {
		t.Errorf("after a kill at %+v there are %d records, and ours has %d bytes (%.12q); want only the whole %s one",
			at, len(records), len(got.Data), got.Data, word)
	}
}

// writeWhenTold prints the ID of the thread that will write, and writes once its standard input is closed.
func writeWhenTold(dir string) {
	runtime.LockOSThread()
	fmt.Println(unix.Gettid())
	_, _ = os.Stdin.Read(make([]byte, 1))
	_ = storeWord(dir, "new") // The test looks at the directory.
	syscall.Exit(0)
}

// crash is the conditions that the writer runs in.
type crash struct {
	// room, if set, is the size that a file can grow to.
	room uint64
}

// killAtStage starts a writer, and sends it SIGKILL when its stage has changed n times. killed is false if the
// writer ends before that.
func (c crash) killAtStage(t *testing.T, dir string, n int) (at stage, killed bool) {
	t.Helper()
	// Only the thread that has attached can step the writer.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	tempDir := t.TempDir()
	test, _, _ := strings.Cut(t.Name(), "/")
	writer := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+test+"$")
	writer.Env = append(os.Environ(), writerVariable+"="+dir, "TMPDIR="+tempDir)
	writer.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, stdinErr := writer.StdinPipe()
	stdout, stdoutErr := writer.StdoutPipe()
	must(t, errors.Join(stdinErr, stdoutErr, writer.Start()))
	var traced thread
	defer func() {
		traced.kill(writer.Process)
		_ = writer.Wait() // It has been killed, and reaped already if the traced thread was its first.
	}()

	_, err := fmt.Fscan(stdout, &traced.id)
	must(t, err)
	if c.room > 0 {
		must(t, unix.Prlimit(writer.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: c.room, Max: c.room}, nil))
	}
	traced.attach(t)
	must(t, stdin.Close())

	for at = (stage{written: noFile}); n > 0; {
		if !traced.step(t) {
			must(t, ctx.Err())
			return stage{}, false
		}
		if now := stageOf(t, writer.Process.Pid, dir, tempDir); now != at {
			at = now
			n--
		}
	}
	traced.kill(writer.Process)
	if traced.status.Signal() != syscall.SIGKILL {
		t.Fatalf("at %+v the writer ended with the status %#x, not by SIGKILL", at, traced.status)
	}
	return at, true
}

func stageOf(t *testing.T, pid int, dir, tempDir string) stage {
	t.Helper()
	glob := func(dir, pattern string) []string {
		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		must(t, err)
		return paths
	}
	content, _ := os.ReadFile(Directory(dir).Locate(crashName)) // A missing record fails the test after the kill.
	at := stage{
		written: noFile, replaced: !slices.Equal(content, crashRecord("old")),
		temporary: len(glob(dir, atomicfile.TempPrefix+"*")), elsewhere: len(glob(tempDir, atomicfile.TempPrefix+"*")),
	}
	resolved, err := filepath.EvalSymlinks(dir)
	must(t, err)
	for _, descriptor := range glob(fmt.Sprint("/proc/", pid), "fd/*") {
		if target, _ := os.Readlink(descriptor); filepath.Dir(target) != resolved {
			continue
		}
		link, linkErr := os.Lstat(descriptor)
		file, fileErr := os.Stat(descriptor)
		// The link's mode says how the file was opened.
		must(t, errors.Join(linkErr, fileErr))
		if link.Mode()&0o200 != 0 {
			at.written = file.Size()
		}
	}
	return at
}

// thread is one that ptrace holds still between steps.
type thread struct {
	id      int
	stopped bool
	status  unix.WaitStatus
}

func (th *thread) attach(t *testing.T) {
	t.Helper()
	must(t, unix.PtraceSeize(th.id))
	must(t, unix.PtraceInterrupt(th.id))
	th.wait()
}

// step runs the thread until it enters or leaves a system call, and returns false if it has ended. It drops
// signals: the runtime's requests to yield are repeated, and Go ignores SIGXFSZ.
func (th *thread) step(t *testing.T) bool {
	t.Helper()
	must(t, unix.PtraceSyscall(th.id, 0))
	th.wait()
	return th.stopped
}

func (th *thread) wait() {
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(th.id, &th.status, unix.WALL, nil)
	}
	th.stopped = err == nil && th.status.Stopped()
}

// kill reaps the thread, since its process can't be waited for until then.
func (th *thread) kill(process *os.Process) {
	_ = process.Kill() // It may have ended.
	for th.stopped {
		th.wait()
	}
}
