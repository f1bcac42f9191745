// Package version says which build this is. Call [Get].
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"golang.org/x/mod/module"
)

// The Makefile sets these with -ldflags, since a build from a source archive has no other record.
var version, commit string

// Info describes a build.
type Info struct {
	Version   string `json:"version"`
	Commit    string `json:"commit"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

// Get describes the running binary.
func Get() Info {
	info := Info{Version: version, Commit: commit, GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = cmp.Or(info.Version, build.Main.Version)
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				info.Commit = cmp.Or(info.Commit, setting.Value)
			}
		}
	}
	// go install records no revision, but an untagged version ends in one.
	if revision, err := module.PseudoVersionRev(info.Version); err == nil {
		info.Commit = cmp.Or(info.Commit, revision)
	}
	info.Version = cmp.Or(info.Version, "(devel)")
	info.Commit = cmp.Or(info.Commit, "unknown")
	return info
}
