// Package sources turns an issuer's description into the sources of its keys: key files, mirrored clusters, JWKS URLs and
// inline keys. It knows nothing of the fleet, which tells it what it needs.
//
// Make one [Builder] for a fleet, and [Builder.Run] it. [Builder.Build] then gives each issuer its [Set]. [Check] is for validate.
// To add a kind of source, give it a field in config.Source and a case in [Builder.newSource].
package sources

import (
	"context"
	"sync/atomic"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// With more entries than this, the handshakes of the mirrors would take most of the CPU.
const largeFleet = 100

// Options describe the process that reads the sources.
type Options struct {
	// Once is set if each source is read only once. A mirror then looks at every replica in that read.
	Once bool
	// HasStores is set if the keys that are read are stored.
	HasStores bool
}

// Builder holds what the sources of a fleet share.
type Builder struct {
	options Options
	// watcher watches all the key files, and limiter bounds all the remote reads.
	watcher filewatch.Watcher
	limiter *worklimit.Limiter
	frugal  atomic.Bool
}

// NewBuilder returns a Builder for a small fleet.
func NewBuilder(options Options) *Builder {
	return &Builder{options: options, limiter: worklimit.ForReads()}
}

// Run reports the changes of key files to their keyrings, until ctx is done.
func (b *Builder) Run(ctx context.Context) { b.watcher.Run(ctx) }

// SetEntries says how many entries the fleet has. Each mirror follows at its next read, so an edit leads to what a restart would.
// Objects don't count, so that tenants have no say in how clusters are sampled.
func (b *Builder) SetEntries(count int) { b.frugal.Store(count > largeFleet && !b.options.Once) }

// IsFrugal is as Frugal in apiserver.Config.
func (b *Builder) IsFrugal() bool { return b.frugal.Load() }

// Build returns the sources of a description that has been checked. It reads nothing.
func (b *Builder) Build(issuer *config.Issuer) *Set {
	set := &Set{}
	set.SetInlineKeys(issuer.InlineKeys)
	for _, described := range issuer.Sources {
		set.members = append(set.members, &member{Source: b.newSource(issuer, described, set), set: set})
	}
	return set
}

func (b *Builder) newSource(issuer *config.Issuer, described config.Source, set *Set) jwks.Source {
	switch {
	case described.File != "":
		// A half-written file would take the keys that it lacks out of a store or a copy.
		debounce := b.options.HasStores || issuer.PublishTo != ""
		return &keyFile{Source: jwks.File(described.File), path: described.File, watcher: &b.watcher, debounce: debounce}
	case described.InlineName != "":
		return inline{name: described.InlineName, keys: &set.inlineKeys}
	}
	source := newRemote(described, issuer, b.options.Once)
	source.limiter = b.limiter
	source.isFrugal = b.IsFrugal
	return source
}

// Check reads the local files of a source, and contacts nothing. It returns the keys of a key file.
func Check(ctx context.Context, described config.Source) (jwks.Reading, error) {
	switch {
	case described.File != "":
		return jwks.File(described.File).Read(ctx, jwks.Set{})
	case described.APIServer != nil, described.JWKS != nil && described.JWKS.URL != "":
		return jwks.Reading{}, newRemote(described, &config.Issuer{}, false).reopen(false)
	}
	return jwks.Reading{}, nil
}
