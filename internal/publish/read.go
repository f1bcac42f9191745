package publish

import (
	"context"
	"errors"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

func (c *copier) want(issuer *fleet.Issuer) (w wanted, err error) {
	c.stateUnreadable = c.stateUnreadable && c.hasStateProblem(issuer)
	// This is read before the keys, or those might be from before the stores' answers.
	awaitsStores := c.fleet.AwaitsStores()
	w = wanted{
		issuer:        issuer.Config(),
		keyring:       issuer.Keyring().Status(),
		adopted:       issuer.Adopts(),
		isNew:         issuer.IsNew(),
		hadOtherOwner: issuer.HadOtherOwner(),
		cacheControl:  render.CacheControl(c.fleet.MaxAge(), true),
		saved:         c.saved(),
		stored:        c.fleet.HasStores(),
		fleetID:       c.fleet.ID(),
		replace:       c.Replace,
		inConfigMap:   c.destination.IsConfigMap(),
	}
	w.savedByFleet = c.fleet.Owns(w.saved.Fleet)
	w.issuer.PublishTo = c.destination.String()
	w.informed = c.copyState.isInformed(w.keyring) && !c.stateUnreadable
	onlyRemembered := w.issuer.Object != nil && w.keyring.Ready && !c.copyState.isInformed(w.keyring)
	w.outdated = awaitsStores || onlyRemembered
	if len(w.issuer.URLs) > 0 && c.mode != withdrawOnly {
		w.layout, err = newLayout(w.issuer)
	}
	return w, err
}

// keepJWKSURI changes the layout of an issuer that is given no jwks_uri, if the copy has one of its own.
func (w *wanted) keepJWKSURI(configuration *destination.Object) {
	if w.layout.jwksName == "" || w.issuer.JWKSURI != "" || w.issuer.ExternalAddress != "" {
		return
	}
	w.issuer.JWKSURI = jwksURIToKeep(w.issuer.URLs[0], w.saved, parseMetadata(configuration))
	w.keepsJWKSURI = w.issuer.JWKSURI != ""
	if w.keepsJWKSURI {
		w.layout, _ = newLayout(w.issuer) // It has been checked.
	}
}

// readKeys is called after the copy has been read, so that the plan has every revocation that was made until then.
func (p *Publisher) readKeys(w *wanted, issuer *fleet.Issuer) {
	w.revoked = issuer.Revoked()
	w.keyring = issuer.Keyring().Status()
	w.sourcesAnswer = p.sourcesAnswer(w.issuer, w.keyring)
}

func (c *pass) get(ctx context.Context, name string) (*destination.Object, error) {
	if c.configMap != nil {
		return c.configMap.Get(ctx, name)
	}
	return c.store.Get(ctx, name)
}

// read returns nothing if the two documents can't be read. A refusal counts as a missing file where writing
// that file can lose nothing, and denied has the names of those.
func (c *pass) read(ctx context.Context, w *wanted) (found map[string]*destination.Object, denied []string, err error) {
	found = map[string]*destination.Object{}
	readDocument := func(name string) (err error) {
		found[name], err = c.get(ctx, name)
		mayOverwrite := c.mode == update && (w.informed || c.copyState.owned)
		if errors.Is(err, destination.ErrDenied) && mayOverwrite {
			denied = append(denied, name)
			return nil
		}
		return err
	}
	if err := readDocument(configurationName); err != nil {
		return nil, nil, err
	}
	w.keepJWKSURI(found[configurationName])
	if w.layout.jwksName != "" {
		if err := readDocument(w.layout.jwksName); err != nil {
			return nil, nil, err
		}
	}
	named := w.readOwner(found[configurationName]).advertised
	var errs []error
	for _, name := range namesToRead(w.saved, named) {
		// No two running issuers can have one standard name.
		if overlap(name, w.layout.jwksName) || name != standardJWKSName && c.isAnothersFile(name) {
			continue
		}
		found[name], err = c.get(ctx, name)
		isDenied := errors.Is(err, destination.ErrDenied)
		// At the first look, the advertised file's keys are to be carried over, or show whose the copy is.
		isNeeded := name == named && !c.copyState.owned
		passesForMissing := isDenied && w.informed
		switch {
		case err != nil && isNeeded && !passesForMissing:
			return nil, nil, err
		case !isDenied:
			// Without s3:ListBucket, that is the answer for the many copies that have no such file.
			errs = append(errs, err)
		}
	}
	return found, denied, errors.Join(errs...)
}
