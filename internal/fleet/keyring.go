package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/sources"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// This file joins an issuer to its keyring. The keyring reads the sources, asks the issuer what is revoked, and hands it each new key set.

func (i *Issuer) newKeyring(retention time.Duration) *jwks.Keyring {
	var all []jwks.Source
	for _, source := range i.sources.All() {
		all = append(all, ownedSource{Source: source, issuer: i})
	}
	keyring, _ := jwks.NewKeyring(jwks.KeyringConfig{Sources: all, Retention: retention, Logger: i.logger})
	keyring.Subscribe(i.update)
	return keyring
}

// ownedSource is a ledger.Owned, which is how a keyring learns of its owner.
type ownedSource struct {
	sources.Source
	issuer *Issuer
}

func (s ownedSource) Owner() ledger.Owner { return keyringOwner{s.issuer} }

// keyringOwner is an Issuer as a ledger.Owner. revocations.go has its ApplyRevocations.
type keyringOwner struct{ *Issuer }

func (o keyringOwner) SetKeeper(keeper ledger.Keeper) { o.keeper = keeper }

// CanWithdrawAll is true only for an object. Any other source that lists no key leaves its old ones their retention.
func (o keyringOwner) CanWithdrawAll() bool { return o.owner.Object != nil }

func (o keyringOwner) RefreshInterval() time.Duration {
	return o.sources.RefreshInterval(o.fleet.config.RefreshInterval, o.fleet.current.Load().size())
}

// start keeps the keyring current until stop is called.
func (i *Issuer) start(ctx context.Context) { i.stopKeyring = i.keyring.Start(ctx) }

func (i *Issuer) stop() {
	if i.stopKeyring != nil {
		// A read may hang, as on a network file system, and the fleet's lock is held.
		i.fleet.stopping.Go(i.stopKeyring)
		i.stopKeyring = nil
	}
}

// readKeyFiles leaves any failure in the issuer's status.
func (i *Issuer) readKeyFiles(ctx context.Context) {
	if names := i.sources.KeyFiles(); len(names) > 0 {
		_ = i.keyring.Refresh(ctx, names...)
	}
}

// readInlineKeys is the same for an object's issuer, and does no I/O.
func (i *Issuer) readInlineKeys() { _ = i.keyring.Refresh(context.Background()) }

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

// update takes in a new key set.
func (i *Issuer) update(keys jwks.Set) {
	i.firstSet.CompareAndSwap(0, time.Now().UnixNano())
	i.fleet.records.Changed(i.record)
	if i.awaitsRecord.Load() {
		i.fleet.assignQueue.add(i)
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
		i.notifyChanged()
	}
}

// notifyChanged follows the issuer's start, its stop, and any change of its keys or its revocations.
func (i *Issuer) notifyChanged() {
	i.fleet.onChange(i)
	i.recordKeys()
}

// adopt goes by the mirror's issuer: the one that the cluster names, or until it answers the remembered one.
func (i *Issuer) adopt(current *serving) *serving {
	statuses := i.keyring.Status().Sources
	mirror := slices.IndexFunc(statuses, func(s jwks.SourceStatus) bool { return s.Reading.Issuer != "" })
	if mirror < 0 {
		return current
	}
	url := issuerurl.Iss(statuses[mirror].Reading.Issuer).Address()
	if current != nil && current.urls[0] == url {
		return current
	}
	adopted, err := i.newServing([]issuerurl.Address{url})
	if err != nil {
		i.logger.Error("the cluster's issuer can't be adopted", "err", err)
		return current
	}
	if current != nil {
		i.logger.Warn("the cluster's issuer has changed, and the former one is no longer published; to keep both, name both issuers",
			"issuer", adopted.urls[0], "former", current.urls[0])
		return adopted
	}
	i.logger.Info("adopted the cluster's issuer", "issuer", adopted.urls[0], "remembered", statuses[mirror].LastSuccess.IsZero())
	return adopted
}
