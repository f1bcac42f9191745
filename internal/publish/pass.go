package publish

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// pass is one look at a copy: it reads the copy, makes a plan, and writes.
type pass struct {
	*copier
	// configMap is set if the copier has no store.
	configMap *destination.ConfigMap
	// revoking is set if the pass may have a revoked key to take out.
	revoking bool
	// foundForeignKey is set if the copy holds a key that the issuer has never had.
	foundForeignKey bool
	// stateErr is the outcome of the last call to the state.
	stateErr error
}

func (c *copier) newPass() *pass {
	// A ConfigMap has no store, since it is read and written in one piece.
	if c.store == nil {
		return &pass{copier: c, configMap: destination.NewConfigMap(c.destination, c.cluster)}
	}
	return &pass{copier: c}
}

func (c *pass) syncCopy(ctx context.Context, issuer *fleet.Issuer) (Result, error) {
	w, err := c.want(issuer)
	if err != nil {
		return Result{}, err
	}
	if w.layout.jwksName == "" && !issuer.MayRevoke() {
		return Result{}, errNoKeys
	}
	c.revoking = c.mode == withdrawOnly || len(issuer.Revoked()) > 0
	found, denied, readErr := c.read(ctx, &w)
	if found == nil {
		return Result{}, readErr
	}
	c.sweep(ctx, found)
	c.search(ctx, issuer, &w, found)
	if w.savedByFleet && w.saved.Issuer != issuer.URL() {
		w.revokedBefore = c.fleet.RevokedIn(w.saved, w.findings.keys)
	}
	w.saved = withUndigestedFiles(w.saved, found, issuer)
	p, stateErr := c.planCopy(ctx, issuer, w, found)
	writeErr := c.apply(ctx, p, denied, stateErr == nil)
	return p.result, errors.Join(p.err, readErr, writeErr)
}

// planCopy makes a plan. If that would replace keys, it reads again what may have changed meanwhile, and makes another.
func (c *pass) planCopy(
	ctx context.Context, issuer *fleet.Issuer, w wanted, found map[string]*destination.Object,
) (p *plan, stateErr error) {
	c.readKeys(&w, issuer)
	p = newPlan(w, c.copyState, found)
	var inputErr error
	// Another publisher may have written newer keys since the sources were read. Keys that are read after the copy,
	// and written only if that is unchanged, can't be the older ones.
	if c.mode == update && c.replacesUnseenKeys(p) {
		if w.informed && !hasFailed(w.keyring) && !w.findings.hasRefreshed {
			_ = issuer.Keyring().Refresh(ctx) // The status has any failure.
			c.readKeys(&w, issuer)
			w.informed = !hasFailed(w.keyring)
		}
		if c.CheckInput != nil {
			inputErr = c.CheckInput()
		}
		w.outdated = w.outdated || inputErr != nil
		p = newPlan(w, c.copyState, found)
	}
	// Revocations are stored before a key leaves the copy, and read after the copy and before a key enters it. So a run
	// can neither forget one when it is interrupted, nor undo another run's.
	if c.mode != compareOnly && len(p.result.MissingKeys)+len(p.result.ExtraKeys) > 0 {
		c.revoking = c.revoking || len(p.revoked) > 0
		stateErr = c.syncRevocations(ctx, issuer)
		if stateErr != nil && len(p.result.MissingKeys) > 0 {
			inputErr = errors.Join(inputErr, stateErr)
			w.outdated = true
		}
		c.readKeys(&w, issuer)
		p = newPlan(w, c.copyState, found)
	}
	p.err = cmp.Or(inputErr, p.err)
	return p, stateErr
}

// apply records a plan, makes its writes, and records how they went. denied has the files that couldn't be read.
func (c *pass) apply(ctx context.Context, p *plan, denied []string, stateAnswers bool) error {
	before := c.copyState
	// Without its discovery document, nothing says whose copy this is.
	isOwnerUnknown := p.adopted && !before.owned && slices.Contains(denied, configurationName)
	c.copyState = p.copyState
	ahead := p.recordAhead()
	c.saveAhead(ctx, ahead, len(p.writes) > 0 && stateAnswers)
	if c.mode == withdrawOnly {
		p.err = nil
	}
	err := c.write(ctx, p, denied, isOwnerUnknown)
	hasWritten := slices.ContainsFunc(p.result.Files, func(f File) bool { return f.Written })
	if !before.owned && err != nil && !hasWritten {
		// Another cluster may yet get there first, so the next pass must check whose the copy is.
		c.copyState = before
	}
	if isOwnerUnknown {
		c.copyState.owned = slices.ContainsFunc(p.result.Files, func(f File) bool { return f.Name == configurationName && f.Written })
	}
	p.owned = c.copyState.owned
	if err == nil && p.err == nil {
		c.save(p.markCurrent(p.claim(ahead)))
	}
	return err
}

// search brings what is wanted up to date, since it may have read the record and the sources again.
func (c *pass) search(ctx context.Context, issuer *fleet.Issuer, w *wanted, found map[string]*destination.Object) {
	former := w.readOwner(found[configurationName])
	w.findings = search{
		pass:           c,
		url:            issuer.URL(),
		issuer:         issuer,
		found:          found,
		mayChangeHands: !c.copyState.owned && w.wouldRefuse(former, found),
		noteKeys: func(keys []publickey.Ref) []string {
			issuer.NoteCopy(former.validURL(), keys)
			return issuer.Revoked()
		},
	}.run(ctx)
	if c.foundForeignKey {
		w.saved = c.saved()
		w.savedByFleet = c.fleet.Owns(w.saved.Fleet)
	}
	w.saved.Foreign = c.saved().Foreign
	if w.findings.hasRefreshed && hasFailed(issuer.Keyring().Status()) {
		w.informed = false
	}
}

func hasFailed(keyring jwks.Status) bool {
	return slices.ContainsFunc(keyring.Sources, func(s jwks.SourceStatus) bool { return s.Err != nil })
}

func (c *copier) replacesUnseenKeys(p *plan) bool {
	return slices.ContainsFunc(p.writes, func(w write) bool {
		found := p.found[w.Name]
		return w.Name != configurationName && found != nil && !bytes.Equal(found.Body, w.Body) && !c.seen.has(w.Name, found.Body)
	})
}

// sweep clears away what a killed writer has left beside the files, at the first look at a copy.
func (c *pass) sweep(ctx context.Context, found map[string]*destination.Object) {
	sweeper, ok := c.store.(destination.Sweeper)
	if !ok || c.mode != update || c.copyState.owned {
		return
	}
	for name := range found {
		sweeper.Sweep(ctx, name)
	}
}
