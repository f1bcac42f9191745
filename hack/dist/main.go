// Command dist builds the release archives and their checksums. make dist runs it from the top of the
// repository, with the packaged chart already in the output directory.
//
// Usage: dist DIR VERSION LDFLAGS OS/ARCH...
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const public = 0o644

func main() {
	log.SetFlags(0)
	if len(os.Args) < 5 {
		log.Fatal("usage: dist DIR VERSION LDFLAGS OS/ARCH...")
	}
	dir := os.Args[1]
	version := os.Args[2]
	ldflags := os.Args[3]
	for _, platform := range os.Args[4:] {
		fmt.Println("==> building the archive for", platform)
		system, arch, _ := strings.Cut(platform, "/")
		if err := archive(filepath.Join(dir, fmt.Sprintf("issuer-discovery_%s_%s_%s", version, system, arch)), system, arch, ldflags); err != nil {
			log.Fatal(err)
		}
	}
	if err := writeChecksums(dir); err != nil {
		log.Fatal(err)
	}
}

func archive(name, system, arch, ldflags string) error {
	stage, err := os.MkdirTemp("", "dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	build := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w "+ldflags, "-o", stage, "./cmd/issuer-discovery") //nolint:gosec // The Makefile gives the flags.
	build.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	readme, err := os.ReadFile("README.md")
	err = errors.Join(err, build.Run(), os.WriteFile(filepath.Join(stage, "README.md"), readme, public), os.CopyFS(filepath.Join(stage, "docs"), os.DirFS("docs")))
	if err != nil {
		return err
	}
	if system == "linux" {
		if err := os.CopyFS(filepath.Join(stage, "systemd"), os.DirFS("deploy/systemd")); err != nil {
			return err
		}
	}
	var packed bytes.Buffer
	if system == "windows" {
		files := zip.NewWriter(&packed)
		name = name + ".zip"
		err = errors.Join(files.AddFS(os.DirFS(stage)), files.Close())
	} else {
		name = name + ".tar.gz"
		err = writeTar(&packed, os.DirFS(stage))
	}
	if err != nil {
		return err
	}
	return os.WriteFile(name, packed.Bytes(), public)
}

func writeTar(packed *bytes.Buffer, content fs.FS) error {
	compressed := gzip.NewWriter(packed)
	files := tar.NewWriter(compressed)
	return errors.Join(files.AddFS(content), files.Close(), compressed.Close())
}

// writeChecksums writes the form that sha256sum --check reads.
func writeChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, public)
}
