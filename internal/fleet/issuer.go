package fleet

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Issuer is one key set at work. An edit of its description replaces it with a new Issuer.
type Issuer struct {
	fleet *Fleet
	// config is replaced only by one with other revocations or given keys.
	config  atomic.Pointer[config.Issuer]
	owner   record.Owner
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
	// hadKeysAtStart is set if the issuer was there when the process started, and each source's first answer had keys.
	hadKeysAtStart atomic.Bool
	// firstSet is when the keyring first published, in Unix nanoseconds.
	firstSet atomic.Int64

	// mu guards what decides revocations. It is taken with the keyring's lock held, and so never around a call of the keyring.
	mu       sync.Mutex
	ownLists ownLists
	// copied are the keys in the issuer's copy.
	copied []publickey.Ref
	// adoptedURLs are those that the mirrored cluster has named, or the copy.
	adoptedURLs []string
	// revoked has the fingerprints that the keyring was last told.
	revoked []string
}

// newIssuer takes a description that has been checked, which is why nothing here can fail.
func (f *Fleet) newIssuer(c *config.Issuer) *Issuer {
	f.lineages++
	i := &Issuer{
		fleet:     f,
		owner:     record.Owner{ID: c.ID, URLs: c.URLs, Object: c.Object},
		lineage:   f.lineages,
		addedLive: f.applied,
		batch:     f.batchOf(c),
		ownLists:  newOwnLists(c),
	}
	i.config.Store(c)
	i.hadKeysAtStart.Store(i.batch.Equal(f.startedAt))
	if !c.AnyHost && len(c.URLs) > 0 {
		i.logger = f.LoggerOf(c.URLs[0])
	} else {
		i.logger = f.logLimit.Logger(f.config.Logger, "")
	}
	var sources []jwks.Source
	for _, described := range c.Sources {
		source := i.newSource(described)
		sources = append(sources, source)
		i.owner.Sources = record.Union(i.owner.Sources, []string{source.Name()})
		// An adopted issuer isn't known before its record is read, so it goes by the cluster.
		if len(c.URLs) == 0 && (described.Prebuilt != nil || described.InlineName != "") {
			i.owner.URLs = []string{source.Name()}
		}
	}
	i.record = i.newRecord()
	i.keyring, _ = jwks.NewKeyring(jwks.KeyringConfig{
		Sources:   sources,
		Retention: c.KeyRetention,
		Logger:    i.logger,
	})
	if len(c.URLs) > 0 {
		named, _ := i.newServing(c.URLs)
		i.serving.Store(named)
	}
	i.keyring.Subscribe(i.update)
	return i
}

// keepsRunning reports whether c differs from the issuer's description in revocations and given keys at most,
// and if so takes it.
func (i *Issuer) keepsRunning(c *config.Issuer) bool {
	before := i.config.Load()
	if before == c {
		return true
	}
	current := *before
	current.RevokedKeyIDs = c.RevokedKeyIDs
	current.RevokedByTenant = c.RevokedByTenant
	current.InlineKeys = c.InlineKeys
	current.Heartbeat = c.Heartbeat
	if !reflect.DeepEqual(&current, c) {
		return false
	}
	i.config.Store(c)
	if !slices.Equal(before.RevokedKeyIDs, c.RevokedKeyIDs) || !slices.Equal(before.RevokedByTenant, c.RevokedByTenant) {
		i.setLists(c)
	}
	if before.InlineKeys != c.InlineKeys {
		i.readGiven()
	}
	return true
}

// readGiven does no I/O, and leaves any failure in the issuer's status.
func (i *Issuer) readGiven() { _ = i.keyring.Refresh(context.Background()) }

// Config returns the issuer's description, with an adopted URL filled in once it is known.
func (i *Issuer) Config() *config.Issuer {
	c := *i.config.Load()
	if current := i.serving.Load(); current != nil {
		c.URLs = current.urls
	}
	return &c
}

// URL returns the first URL, or nothing while that is yet to be adopted.
func (i *Issuer) URL() string {
	if current := i.serving.Load(); current != nil {
		return current.urls[0]
	}
	return ""
}

// urls returns none while the issuer is yet to be adopted.
func (i *Issuer) urls() []string {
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

// Keyring returns the issuer's keyring, to be read only.
func (i *Issuer) Keyring() *jwks.Keyring { return i.keyring }

// start keeps the keyring current until stop is called.
func (i *Issuer) start(ctx context.Context) { i.stopKeyring = i.keyring.Start(ctx) }

func (i *Issuer) stop() {
	if i.stopKeyring != nil {
		// A read may hang, as on a network file system, and the fleet's lock is held.
		i.fleet.stopping.Go(i.stopKeyring)
		i.stopKeyring = nil
	}
}

func (i *Issuer) readFiles(ctx context.Context) error {
	var names []string
	for _, source := range i.config.Load().Sources {
		if source.File != "" {
			names = append(names, jwks.File(source.File).Name())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return i.keyring.Refresh(ctx, names...)
}

// CheckStart returns each conflict, and the error of each key file whose own keys aren't remembered.
func (i *Issuer) CheckStart() error {
	status := i.keyring.Status()
	errs := status.Conflicts
	for _, source := range status.Sources {
		if !source.Known {
			errs = append(errs, source.Err)
		}
	}
	return errors.Join(errs...)
}

func (i *Issuer) update(keys jwks.Set) {
	i.firstSet.CompareAndSwap(0, time.Now().UnixNano())
	i.fleet.records.Changed(i.record)
	if i.awaitsRecord.Load() {
		i.fleet.heirs.add(i)
	}
	current := i.serving.Load()
	if i.Adopts() {
		current = i.adopt(current)
		if current == nil {
			return
		}
	}
	if i.sharesIssuer.Load() {
		// This comes first, so that no neighbour can copy a key before it is known to be this issuer's.
		i.fleet.seniority.note(i, nil)
	}
	current.update(keys)
	i.serving.Store(current)
	i.ready.Store(true)
	if i.Active() {
		i.announce()
	}
}

// announce follows the issuer's start, its stop, and any change of its keys or its revocations.
func (i *Issuer) announce() {
	i.fleet.subscriber(i)
	i.recordKeys()
}

// adopt goes by the mirror's issuer: the one that the cluster names, or until it answers the remembered one.
func (i *Issuer) adopt(current *serving) *serving {
	sources := i.keyring.Status().Sources
	mirror := slices.IndexFunc(sources, func(s jwks.SourceStatus) bool { return s.Reading.Issuer != "" })
	if mirror < 0 || current != nil && current.urls[0] == sources[mirror].Reading.Issuer {
		return current
	}
	adopted, err := i.newServing([]string{sources[mirror].Reading.Issuer})
	if err != nil {
		i.logger.Error("the cluster's issuer can't be adopted", "err", err)
		return current
	}
	if current != nil {
		i.logger.Warn("the cluster's issuer has changed, and the former one is no longer published; to keep both, name both issuers",
			"issuer", adopted.urls[0], "former", current.urls[0])
		return adopted
	}
	i.logger.Info("adopted the cluster's issuer", "issuer", adopted.urls[0], "remembered", sources[mirror].LastSuccess.IsZero())
	return adopted
}
