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
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const worldReadable = 0o644

func main() {
	log.SetFlags(0)
	if len(os.Args) < 5 {
		log.Fatal("usage: dist DIR VERSION LDFLAGS OS/ARCH...")
	}
	r := release{dir: os.Args[1], version: os.Args[2], ldflags: os.Args[3]}
	for _, platform := range os.Args[4:] {
		fmt.Println("==> building the archive for", platform)
		if err := r.archive(platform); err != nil {
			log.Fatal(err)
		}
	}
	if err := writeChecksums(r.dir); err != nil {
		log.Fatal(err)
	}
}

type release struct {
	dir     string
	version string
	ldflags string
}

// archive writes the archive for one platform, such as linux/amd64.
func (r release) archive(platform string) error {
	system, arch, _ := strings.Cut(platform, "/")
	stage, err := os.MkdirTemp("", "dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	if err := r.build(stage, system, arch); err != nil {
		return err
	}
	if err := copyExtras(stage, system); err != nil {
		return err
	}

	pack := packTar
	extension := "tar.gz"
	if system == "windows" {
		pack = packZip
		extension = "zip"
	}
	var packed bytes.Buffer
	if err := pack(&packed, os.DirFS(stage)); err != nil {
		return err
	}
	name := fmt.Sprintf("issuer-discovery_%s_%s_%s.%s", r.version, system, arch, extension)
	return os.WriteFile(filepath.Join(r.dir, name), packed.Bytes(), worldReadable)
}

func (r release) build(stage, system, arch string) error {
	args := []string{"build", "-trimpath", "-ldflags", "-s -w " + r.ldflags, "-o", stage, "./cmd/issuer-discovery"}
	build := exec.Command("go", args...) //nolint:gosec // The Makefile gives the flags.
	build.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
}

// copyExtras adds the README, the docs and, for Linux, the systemd files.
func copyExtras(stage, system string) error {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(stage, "README.md"), readme, worldReadable); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(stage, "docs"), os.DirFS("docs")); err != nil {
		return err
	}
	if system != "linux" {
		return nil
	}
	return os.CopyFS(filepath.Join(stage, "systemd"), os.DirFS("deploy/systemd"))
}

func packZip(w io.Writer, content fs.FS) error {
	files := zip.NewWriter(w)
	if err := files.AddFS(content); err != nil {
		return err
	}
	return files.Close()
}

func packTar(w io.Writer, content fs.FS) error {
	compressed := gzip.NewWriter(w)
	files := tar.NewWriter(compressed)
	if err := files.AddFS(content); err != nil {
		return err
	}
	if err := files.Close(); err != nil {
		return err
	}
	return compressed.Close()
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
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, worldReadable)
}
