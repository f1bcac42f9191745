package fleet

import (
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/sources"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Issuer is one key set at work. An edit of its description replaces it with a new Issuer.
type Issuer struct {
	fleet *Fleet
	// config is replaced only by one with other revocations or inline keys.
	config  atomic.Pointer[config.Issuer]
	owner   record.Owner
	sources *sources.Set
	keyring *jwks.Keyring
	keeper  ledger.Keeper
	logger  *slog.Logger

	// Fleet.mu guards the record's content, and the fields from here to stopKeyring.
	record *state.Entry
	// established is as in identity.Issuer.
	established bool
	stopKeyring func()

	// lineage is shared with the issuers whose every key this one has inherited. It and addedLive are fixed once it is active.
	lineage uint64
	// addedLive is set if the issuer, or the one that it succeeds, wasn't in the first list.
	addedLive bool
	// batch is as in record.Publication.
	batch time.Time

	// serving is nil while the issuer is yet to be adopted.
	serving       atomic.Pointer[serving]
	ready, active atomic.Bool
	// awaitsRecord is set while a free record has the issuer's URL, so that a new key may bring it back.
	awaitsRecord  atomic.Bool
	hadOtherOwner atomic.Bool
	// sharesIssuer is set once the issuer's keys are noted for their seniority.
	sharesIssuer atomic.Bool
	// ranAtStart is set if the issuer was there when the process started, or succeeds one that had keys then.
	ranAtStart atomic.Bool
	// firstSet is when the keyring first published, in Unix nanoseconds.
	firstSet atomic.Int64

	// mu guards what decides revocations. It is taken with the keyring's lock held, and so never around a call of the keyring.
	mu       sync.Mutex
	ownLists ownLists
	// copied are the keys in the issuer's copy.
	copied []publickey.Ref
	// adoptedURLs are those that the mirrored cluster has named, or the copy.
	adoptedURLs []issuerurl.Address
	// revoked has the fingerprints that the keyring was last told.
	revoked []string
}

// newIssuer takes a description that has been checked, which is why nothing here can fail. It reads nothing.
func (f *Fleet) newIssuer(c *config.Issuer) *Issuer {
	f.lineages++
	set := f.builder.Build(c)
	batch := f.batchOf(c)
	i := &Issuer{
		fleet:     f,
		sources:   set,
		owner:     ownerOf(c, set),
		logger:    f.loggerFor(c),
		lineage:   f.lineages,
		addedLive: f.applied,
		batch:     batch,
		ownLists:  newOwnLists(c),
	}
	i.config.Store(c)
	i.ranAtStart.Store(batch.Equal(f.startedAt))
	i.record = i.newRecord()
	if len(c.URLs) > 0 {
		named, _ := i.newServing(c.URLs)
		i.serving.Store(named)
	}
	i.keyring = i.newKeyring(c.KeyRetention)
	return i
}

// ownerOf says who an issuer is in its record.
func ownerOf(c *config.Issuer, set *sources.Set) record.Owner {
	owner := record.Owner{ID: c.ID, URLs: c.URLs, Object: c.Object}
	for n, source := range set.All() {
		owner.Sources = record.Union(owner.Sources, []string{source.Name()})
		// An adopted issuer isn't known before its record is read, so it goes by the cluster.
		mayNameIssuer := c.Sources[n].Prebuilt != nil || c.Sources[n].InlineName != ""
		if len(c.URLs) == 0 && mayNameIssuer {
			owner.URLs = []issuerurl.Address{issuerurl.Address(source.Name())}
		}
	}
	return owner
}

// loggerFor names the issuer, unless it is that of flags and so the only one.
func (f *Fleet) loggerFor(c *config.Issuer) *slog.Logger {
	if c.AnyHost || len(c.URLs) == 0 {
		return f.logLimit.Logger(f.config.Logger, "")
	}
	return f.LoggerOf(c.URLs[0])
}

// canUpdateInPlace reports whether c differs from the issuer's description in its revocations and inline keys at most.
func (i *Issuer) canUpdateInPlace(c *config.Issuer) bool {
	current := *i.config.Load()
	current.RevokedKeyIDs = c.RevokedKeyIDs
	current.RevokedByTenant = c.RevokedByTenant
	current.InlineKeys = c.InlineKeys
	current.Heartbeat = c.Heartbeat
	return reflect.DeepEqual(&current, c)
}

// updateInPlace takes such a description. Its revocations apply before its keys do.
func (i *Issuer) updateInPlace(c *config.Issuer) {
	before := i.config.Swap(c)
	if !slices.Equal(before.RevokedKeyIDs, c.RevokedKeyIDs) || !slices.Equal(before.RevokedByTenant, c.RevokedByTenant) {
		i.setLists(c)
	}
	if before.InlineKeys != c.InlineKeys {
		i.sources.SetInlineKeys(c.InlineKeys)
		i.readInlineKeys()
	}
}

// Config returns the issuer's description, with an adopted URL filled in once it is known.
func (i *Issuer) Config() *config.Issuer {
	c := *i.config.Load()
	if current := i.serving.Load(); current != nil {
		c.URLs = current.urls
	}
	return &c
}

// URL returns the first URL, or nothing while that is yet to be adopted.
func (i *Issuer) URL() issuerurl.Address {
	if current := i.serving.Load(); current != nil {
		return current.urls[0]
	}
	return ""
}

// urls returns none while the issuer is yet to be adopted.
func (i *Issuer) urls() []issuerurl.Address {
	if current := i.serving.Load(); current != nil {
		return current.urls
	}
	return nil
}

// Adopts reports whether the issuer's URL is the mirrored cluster's choice, not the operator's.
func (i *Issuer) Adopts() bool { return len(i.config.Load().URLs) == 0 }

func (i *Issuer) isEntry() bool { return i.owner.Object == nil }

// Ready reports whether the issuer has documents to serve.
func (i *Issuer) Ready() bool { return i.ready.Load() }

// Active reports whether the issuer is one of the fleet's.
func (i *Issuer) Active() bool { return i.active.Load() }

// Succeeds reports whether the issuer is other, or has inherited all of its keys.
func (i *Issuer) Succeeds(other *Issuer) bool { return i.lineage == other.lineage }

// IsNew reports whether keys that were published under the issuer's URL before it started may be another's.
func (i *Issuer) IsNew() bool { return i.addedLive || i.HadOtherOwner() }

// HadOtherOwner reports whether the issuer's URL, or one of its sources, is known to have changed hands.
// That of an object always may have, since nothing is remembered of one that had its name before.
func (i *Issuer) HadOtherOwner() bool {
	return i.owner.Object != nil || i.hadOtherOwner.Load()
}

// hadKeysAtStart reports whether the issuer was there when the process started, and each source's first answer had keys.
func (i *Issuer) hadKeysAtStart() bool { return i.ranAtStart.Load() && !i.sources.StartedEmpty() }

// Keyring returns the issuer's keyring, to be read only.
func (i *Issuer) Keyring() *jwks.Keyring { return i.keyring }
