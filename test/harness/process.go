package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Command describes a run of a program.
type Command struct {
	// Path is the program. The default is issuer-discovery.
	Path string
	Args []string
	// Env adds NAME=VALUE entries to an environment that has only PATH and an empty home directory, with
	// the AWS SDK's metadata lookup and the race detector's pause at exit turned off.
	Env   []string
	Stdin string
	Dir   string
}

// Result is what a finished program left. Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs issuer-discovery to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args}.Run(t)
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait(t)
}

// Process is a started program. It is killed when its test ends, and its log is shown if the test failed.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr Buffer
	done           chan struct{}
}

// Start starts the command and doesn't wait for it.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	if c.Path == "" {
		c.Path = Binary(t)
	}
	p := &Process{cmd: exec.Command(c.Path, c.Args...), done: make(chan struct{})}
	p.cmd.Env = append(cleanEnvironment(t), c.Env...)
	p.cmd.Dir = c.Dir
	p.cmd.Stdin = strings.NewReader(c.Stdin)
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.SysProcAttr = diesWithParent()
	// A grandchild may hold the pipes open.
	p.cmd.WaitDelay = 10 * time.Second

	started := make(chan error)
	go func() {
		defer close(p.done)
		// To Linux the parent is the thread, so it has to last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		forking.Lock()
		err := p.cmd.Start()
		forking.Unlock()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ProcessState has the outcome.
		}
	}()
	check(t, <-started)
	t.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			t.Errorf("%s has a data race:%s", filepath.Base(c.Path), race)
		}
		if t.Failed() {
			t.Logf("%s", p.describe())
		}
	})
	return p
}

func cleanEnvironment(t testing.TB) []string {
	home := t.TempDir()
	env := []string{"HOME=" + home, "USERPROFILE=" + home, "TMPDIR=" + home, "AWS_EC2_METADATA_DISABLED=true", "GORACE=atexit_sleep_ms=0"}
	for _, name := range []string{"PATH", "SYSTEMROOT"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Log returns the standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	check(t, p.cmd.Process.Signal(signal))
}

// Kill ends the process as kill -9 does, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended by itself.
	<-p.done
}

// Wait waits for the process to end by itself.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		t.Fatalf("%s is still running after %s", filepath.Base(p.cmd.Path), patience)
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Log(), Code: p.cmd.ProcessState.ExitCode()}
}

// Await is [Eventually] for a condition that needs the process: it fails at once if that ends.
func (p *Process) Await(t testing.TB, what string, condition func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		t.Helper()
		exited := p.Exited()
		err := condition()
		if err != nil && exited {
			t.Fatalf("waiting for %s (%v): %s\n%s", what, err, p.cmd.ProcessState, p.describe())
		}
		return err
	})
}

// WaitForLog waits until the standard error contains text.
func (p *Process) WaitForLog(t testing.TB, text string) {
	t.Helper()
	p.Await(t, "the log to say "+text, func() error {
		if !strings.Contains(p.Log(), text) {
			return errNotLogged
		}
		return nil
	})
}

func (p *Process) describe() string {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return "the log of " + filepath.Base(p.cmd.Path) + " ends:\n" + strings.Join(lines[max(0, len(lines)-15):], "\n")
}

// Buffer can be read while a process or several loggers write to it.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
