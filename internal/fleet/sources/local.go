package sources

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// keyFile is a jwks.File on the fleet's one watcher.
type keyFile struct {
	jwks.Source
	path    string
	watcher *filewatch.Watcher
	// debounce has the first read wait for a write that is under way. jwks.File waits by itself once it has keys to lose.
	debounce bool

	wasRead bool
	// firstSight is how the file stood before its first read, until the watcher takes that over.
	firstSight atomic.Pointer[filewatch.Sight]
}

func (f *keyFile) Read(ctx context.Context, previous jwks.Set) (jwks.Reading, error) {
	if !f.wasRead {
		f.wasRead = true
		if f.debounce {
			filewatch.Debounce(f.path)
		}
		f.firstSight.Store(new(filewatch.Look(f.path)))
	}
	return f.Source.Read(ctx, previous)
}

func (f *keyFile) Notify(changed func()) (stop func()) {
	// Otherwise a start would read every file a second time, and all at once.
	seen := cmp.Or(f.firstSight.Swap(nil), &filewatch.Sight{})
	return f.watcher.WatchSince(f.path, *seen, changed)
}

// inline answers with the keys that have come with the description, as those of an object do.
type inline struct {
	name string
	keys *atomic.Pointer[config.InlineKeys]
}

func (s inline) Name() string { return s.name }

func (s inline) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	keys := s.keys.Load()
	return keys.Reading, keys.Err
}
