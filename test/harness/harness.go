// Package harness runs the built binary and real control planes for tests and benchmarks.
//
// A package that uses it calls [Main] from its TestMain. [Run] and [Serve] run issuer-discovery;
// [SharedAPIServer] and [StartAPIServer] give it a cluster; [NewCA] and [ECKey] make certificates and
// keys. Everything listens on loopback, and ends with the test that started it.
package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It is generous because only a failing test reaches it.
const patience = 2 * time.Minute

// suite owns what outlives a single test.
var suite struct {
	dir string

	mu       sync.Mutex
	cleanups []func()
	skipped  int
}

// Main runs a package's tests, and then removes what they shared.
func Main(m *testing.M) {
	var err error
	suite.dir, err = os.MkdirTemp("", "issuer-discovery-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	for _, cleanup := range slices.Backward(suite.cleanups) {
		cleanup()
	}
	_ = os.RemoveAll(suite.dir)
	if suite.skipped > 0 {
		fmt.Printf("%d tests were skipped because the control plane isn't built; `make test` builds it and runs them\n", suite.skipped)
	}
	os.Exit(code)
}

// forSuite fails one test, but keeps files and processes until Main ends.
type forSuite struct{ testing.TB }

func (s forSuite) Cleanup(cleanup func()) {
	suite.mu.Lock()
	defer suite.mu.Unlock()
	suite.cleanups = append(suite.cleanups, cleanup)
}

func (s forSuite) TempDir() string {
	if suite.dir == "" {
		s.Fatal("call harness.Main from this package's TestMain")
	}
	dir, err := os.MkdirTemp(suite.dir, "")
	check(s, err)
	return dir
}

func (forSuite) Context() context.Context { return context.Background() }

// Failed keeps cleanups from logging to a test that has ended.
func (forSuite) Failed() bool { return false }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until condition returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(pause)
	}
}

var (
	portsGiven sync.Map
	// forking keeps a new child from holding a trial listener open until its exec.
	forking sync.Mutex
)

// FreeAddress returns a loopback HOST:PORT that nothing listens on. The port is below those that the
// kernel hands out, so it stays free while its server restarts.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 11000+rand.N(21000))
		if _, given := portsGiven.LoadOrStore(address, true); given {
			continue
		}
		forking.Lock()
		listener, err := net.Listen("tcp", address)
		if err == nil {
			err = listener.Close()
		}
		forking.Unlock()
		if err == nil {
			return address
		}
	}
	t.Fatal("found no free port on loopback")
	return ""
}

// TempFile writes content to a new directory, and returns the file's path.
func TempFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// ReplaceFile changes a file by renaming, so that no reader sees a part of it.
func ReplaceFile(t testing.TB, path string, content []byte) {
	t.Helper()
	check(t, os.WriteFile(path+".new", content, 0o600))
	check(t, os.Rename(path+".new", path))
}
