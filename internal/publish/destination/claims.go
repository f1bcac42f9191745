package destination

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/blocking"
)

// The configuration is checked one entry after the other, while a start or an edit waits. So lookups that hang may
// delay it by 1.5 s in all, however many entries they affect.
const (
	lookupLimit         = 500 * time.Millisecond
	maxAbandonedLookups = 3
)

// pathChecker looks at directory destinations while the configuration is checked. It takes a path that doesn't answer
// as it is written, and leaves it to the copy's first pass to report that.
type pathChecker struct {
	// lookups has the directory that is searched as its key, so one name that hangs spares the wait for its siblings.
	lookups *blocking.Calls
	// follow is followLink, except in tests.
	follow func(name string) string
}

func newPathChecker() pathChecker {
	return pathChecker{lookups: blocking.NewCalls(lookupLimit, maxAbandonedLookups), follow: followLink}
}

// claims returns what a writer of one object needs. Its directories can be shared, but none can be another issuer's file.
func (c pathChecker) claims(d Address, name string) (claims []config.Claim) {
	for _, file := range c.identities(d, name) {
		for place := file; place != path.Dir(place); place = path.Dir(place) {
			claims = append(claims, config.Claim{Field: "publishTo", Kind: "path", Name: place, Shared: place != file})
		}
	}
	return claims
}

// identities returns names for an object's place. Two spellings of one place have a name in common.
func (c pathChecker) identities(d Address, name string) []string {
	if !d.isDirectory() {
		return []string{d.scheme + ":" + path.Join(d.bucket, d.path, name)}
	}
	written := d.Locate(name)
	dir, _ := c.resolveLinks(filepath.Dir(written))
	resolved := filepath.Join(dir, filepath.Base(written))
	if resolved == written {
		return []string{filepath.ToSlash(written)}
	}
	// The next entry with this spelling may find that the link no longer answers.
	return []string{filepath.ToSlash(resolved), filepath.ToSlash(written)}
}

// resolveLinks follows the symbolic links in the part of an absolute path that exists and answers.
func (c pathChecker) resolveLinks(name string) (resolved string, answered bool) {
	if name == filepath.Dir(name) {
		return name, true
	}
	dir, answered := c.resolveLinks(filepath.Dir(name))
	name = filepath.Join(dir, filepath.Base(name))
	if !answered {
		return name, false
	}
	resolved, err := blocking.CallInOrder(context.Background(), c.lookups, dir, func(context.Context) (string, error) {
		return c.follow(name), nil
	})
	if err != nil {
		return name, false
	}
	return resolved, true
}

// followLink returns where a symbolic link leads, and any other name as it is.
func followLink(name string) string {
	info, err := os.Lstat(name)
	if err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return name
	}
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return name
	}
	return target
}

// checkDirectory refuses a destination that is a file.
func (c pathChecker) checkDirectory(d Address) error {
	if !d.isDirectory() {
		return nil
	}
	info, err := blocking.CallInOrder(context.Background(), c.lookups, filepath.Dir(d.path), func(context.Context) (fs.FileInfo, error) {
		return os.Stat(d.path)
	})
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%q is a file; give the directory that is served at the issuer's URL", d.path)
	}
	return nil
}
