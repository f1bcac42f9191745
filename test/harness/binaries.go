package harness

import (
	"cmp"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
)

const binVariable, isolatedVariable = "ISSUER_DISCOVERY_TEST_BIN", "ISSUER_DISCOVERY_TEST_ISOLATED"

// Root returns the top of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is not in the repository")
	return ""
}

// BinDir returns $ISSUER_DISCOVERY_TEST_BIN, or else bin/.
func BinDir(t testing.TB) string {
	t.Helper()
	dir := cmp.Or(os.Getenv(binVariable), "bin")
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(Root(t), dir)
}

// Program returns the path of a program that `make programs` fetches, from [BinDir] or else PATH.
// Without it the test is [Unavailable].
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(BinDir(t), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Unavailable(t, name+" is neither in "+BinDir(t)+" nor on PATH; `make programs` fetches it on Debian")
	return ""
}

// Unavailable skips a test that this machine can't run. In CI it fails the test.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// NeedIsolation is for a test that runs a cloud's SDK, which dials the cloud or a metadata address when a setting is
// missing. The test is [Unavailable] unless [Isolate] has worked.
func NeedIsolation(t testing.TB) {
	t.Helper()
	if interfaces, _ := net.Interfaces(); os.Getenv(isolatedVariable) == "" || slices.ContainsFunc(interfaces, func(i net.Interface) bool {
		return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0
	}) {
		Unavailable(t, "this test needs a network namespace of its own")
	}
}

// Tool returns the path of kube-apiserver, etcd or helm in [BinDir].
// A missing tool skips the test, unless the variable is set: then it fails it.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(BinDir(t), executable(name))
	if _, err := os.Stat(path); err != nil {
		if os.Getenv(binVariable) != "" {
			t.Fatalf("%s is set, but %v; run `make tools`", binVariable, err)
		}
		suite.mu.Lock()
		suite.skipped++
		suite.mu.Unlock()
		t.Skipf("%s isn't built; `make test` builds it and runs this test", path)
	}
	return path
}

// program is a main package of this tree, which is built once per run.
type program struct {
	once    sync.Once
	path    string
	failure string
}

var binary, floor program

// Binary returns the path of issuer-discovery, built from this tree. It has the race detector if the test has.
func Binary(t testing.TB) string {
	t.Helper()
	return binary.build(t, "./cmd/issuer-discovery")
}

// Floor returns the path of test/floor, a bare net/http server.
func Floor(t testing.TB) string {
	t.Helper()
	return floor.build(t, "./test/floor")
}

func (p *program) build(t testing.TB, pkg string) string {
	t.Helper()
	root := Root(t)
	p.once.Do(func() {
		p.failure = "see the first test that needed it"
		// go test keeps a result until a file that the test looked at changes.
		for _, dir := range []string{pkg, "internal", "pkg"} {
			check(t, filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
		}
		_, err := os.Stat(filepath.Join(root, "go.mod"))
		check(t, err)

		path := filepath.Join(forSuite{t}.TempDir(), executable(filepath.Base(pkg)))
		build := exec.Command("go", "build", "-ldflags=-w", "-race="+strconv.FormatBool(raceDetector), "-o", path, pkg)
		build.Dir = root
		if !raceDetector {
			build.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if output, err := build.CombinedOutput(); err != nil {
			p.failure = err.Error() + "\n" + string(output)
			return
		}
		p.path = path
	})
	if p.path == "" {
		t.Fatalf("building %s: %s", pkg, p.failure)
	}
	return p.path
}

func executable(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}
