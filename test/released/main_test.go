// Package released holds this tree to the two promises made to users of a release: what they wrote against it
// keeps working, and the state that it wrote opens whole. test/api does the same for the Go API.
//
// The tests compare today's binary and chart with recordings of each release in testdata/COMMIT, so they need
// neither the releases nor git. `make verify-upgrade` builds the releases, checks the recordings against them, and
// runs them beside today's binary. With TESTFLAGS=-record it writes the recordings anew; don't edit them.
package released

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

var (
	releasesDir = flag.String("releases", "", "absolute path of a directory with COMMIT/issuer-discovery and COMMIT/deploy/chart")
	record      = flag.Bool("record", false, "rewrite testdata from -releases")
)

func TestMain(m *testing.M) { harness.Main(m) }

// release is the commit of a released version. RELEASED in the Makefile has the same ones.
type release string

const (
	v010 release = "94e07f9"
	v020 release = "c33454c"
)

// onwards returns the release and every later one.
func (r release) onwards() []release {
	all := []release{v010, v020}
	return all[slices.Index(all, r):]
}

// path locates one of the release's recordings.
func (r release) path(elements ...string) string {
	return filepath.Join("testdata", string(r), filepath.Join(elements...))
}

// build is one version of the product.
type build struct{ binary, chart string }

func (r release) build(t *testing.T) build {
	t.Helper()
	if *releasesDir == "" {
		t.Fatal("-releases isn't set; run make verify-upgrade")
	}
	dir := filepath.Join(*releasesDir, string(r))
	return build{filepath.Join(dir, "issuer-discovery"), filepath.Join(dir, "deploy", "chart")}
}

func today(t *testing.T) build {
	t.Helper()
	return build{harness.Binary(t), filepath.Join(harness.Root(t), "deploy", "chart")}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, content, 0o600))
}
