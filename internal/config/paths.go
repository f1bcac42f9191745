package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// One letter before the colon is a Windows drive.
var schemePrefix = regexp.MustCompile(`^\s*([A-Za-z][A-Za-z0-9+.-]+:/|(?i:s3|gs|azblob|configmap|arn):)`)

// HasScheme reports whether a destination is written as a URL or an ARN, and so is no directory.
func HasScheme(destination string) bool { return schemePrefix.MatchString(destination) }

// CheckPath refuses a path that counts on a shell.
func CheckPath(path string) error {
	if strings.HasPrefix(path, "~") {
		return fmt.Errorf("%.200q starts with ~, which only a shell expands; "+
			"write the full path, or put ./ before a name that does start so", sanitize.Redact(path))
	}
	return nil
}

// within starts a relative path at dir.
func within(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
