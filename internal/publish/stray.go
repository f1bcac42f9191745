package publish

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// stray is a copy that the fleet has written, and that is no issuer's destination now. Relying parties may still read it.
//
//   - If an issuer has the URL that it stands for, it is kept current.
//   - If that URL has ended, it is emptied.
//   - Otherwise it loses revoked keys.
type stray struct {
	destination destination.Address
	url         issuerurl.Address
	// issuer has the URL, or else has given it up. It may be nil.
	issuer *fleet.Issuer
	lives  bool
	// removed is zero unless the URL is.
	removed status.Removed
}

// living returns nil unless an issuer has the URL.
func (s stray) living() *fleet.Issuer {
	if s.lives {
		return s.issuer
	}
	return nil
}

// handOverStrays gives the copies of a URL that has gone to another fleet to that one, which alone knows its keys and its end.
func (r *reconciler) handOverStrays(copies iter.Seq2[string, record.Copy]) {
	for name, saved := range copies {
		owner, found := r.fleet.NewOwnerOf(saved.Issuer)
		if !found || !r.fleet.Owns(saved.Fleet) {
			continue
		}
		d, err := destination.Parse(saved.Destination)
		if err == nil && r.issuerAt(d) == nil {
			saved.Fleet = owner
			r.fleet.Copies().Put(name, saved)
		}
	}
}

// findStrays leaves out the copies that have been emptied, which cost no further read.
func (r *reconciler) findStrays(copies iter.Seq2[string, record.Copy]) (strays []stray) {
	for _, saved := range copies {
		s, isStray := strayOf(r.fleet, saved)
		if isStray && r.issuerAt(s.destination) == nil {
			strays = append(strays, s)
		}
	}
	slices.SortFunc(strays, func(a, b stray) int { return strings.Compare(a.destination.String(), b.destination.String()) })
	return strays
}

func strayOf(issuers *fleet.Fleet, saved record.Copy) (_ stray, isStray bool) {
	issuer := issuers.IssuerAt(saved.Issuer)
	lives := issuer != nil
	if !issuers.Owns(saved.Fleet) || saved.Emptied && !lives {
		return stray{}, false
	}
	var removed status.Removed
	if !lives {
		issuer = issuers.Successor(saved.Issuer)
		removed, _ = issuers.Removed(saved.Issuer)
	}
	d, err := destination.Parse(saved.Destination)
	return stray{destination: d, url: saved.Issuer, issuer: issuer, lives: lives, removed: removed}, err == nil
}

// HasStrays reports whether a started fleet has copies to look after that are no issuer's destination.
func (p *Publisher) HasStrays(issuers *fleet.Fleet) bool {
	return len(p.singleRun(issuers).findStrays(issuers.Copies().All)) > 0
}

// NoteGone has the copy of an object that goes looked after even if an older release, which kept no record, has written it.
// The fleet is yet to start.
func NoteGone(issuers *fleet.Fleet) {
	issuers.SubscribeToGone(func(issuer *config.Issuer) {
		d, err := destination.Parse(issuer.PublishTo)
		if err != nil {
			return // It has no publishTo.
		}
		saved, _ := issuers.Copies().Get(recordName(d))
		if saved.Issuer != "" {
			return
		}
		saved.Destination = d.String()
		saved.Issuer = issuer.URLs[0]
		saved.JWKSURI = issuer.JWKSURI
		saved.Fleet = issuers.ID()
		saved.ID = issuer.ID
		saved.Namespace = issuer.Object.Namespace
		issuers.Copies().Put(recordName(d), saved)
	})
}

// reconcileStray makes one pass over a stray, as far as the mode allows.
func (r *reconciler) reconcileStray(ctx context.Context, s stray, mode mode) (result Result, err error) {
	c := &copier{reconciler: r, destination: s.destination, mode: mode}
	err = c.open()
	if err == nil {
		result, err = c.newPass().syncStray(ctx, s)
	}
	result.Issuer = string(s.url)
	result.Destination = s.destination.String()
	if err != nil {
		result.State = Failed
		err = fmt.Errorf("%w; it is a former destination, which keys forget --destination gives up", err)
	}
	return result, err
}

func (c *pass) syncStray(ctx context.Context, s stray) (Result, error) {
	found, err := c.readStray(ctx)
	if err != nil {
		return Result{}, err
	}
	findings := c.searchStray(ctx, s, found)
	c.revoking = c.foundForeignKey || c.mode == withdrawOnly || len(c.fleet.RevokedIn(c.saved(), findings.keys)) > 0
	if s.lives && c.mode == update && !holdsOwnFile(c.saved(), found) {
		c.rereadRecord(ctx, s.issuer, found)
	}
	// The issuer may have returned meanwhile, and a write is conditional only on the copy.
	s, isStray := strayOf(c.fleet, c.saved())
	if !isStray {
		result := findings.result()
		result.State = Current
		return result, nil
	}
	p := c.planStray(s, found, findings)
	var inputErr error
	if c.mode != compareOnly && s.lives && len(p.result.MissingKeys) > 0 {
		inputErr = c.syncRevocations(ctx, s.issuer)
		if inputErr == nil && c.CheckInput != nil {
			inputErr = c.CheckInput()
		}
		s.lives = inputErr == nil
		p = c.planStray(s, found, findings)
	}
	ahead := p.recordAhead()
	ahead.Missing = p.isMissing
	c.saveAhead(ctx, ahead, len(p.writes) > 0 && inputErr == nil)
	err = errors.Join(inputErr, p.err, c.write(ctx, p.plan, nil, false))
	confirmed, unconfirmed := c.openForeignKeys(c.destination, s.living())
	switch {
	case c.mode == compareOnly && p.result.Removed != nil && !s.removed.Ended:
		p.result.State = Drifted
	case c.mode != update || err != nil:
	case len(confirmed)+len(unconfirmed) > 0:
		// It stays a stray, so that they are reported.
	case p.isTakenOver:
		c.fleet.Copies().Delete(c.recordName())
		c.foreign.Remember(c.destination, nil, nil)
	case s.removed.Ended && !p.isMissing:
		ahead.Emptied = true
		c.save(ahead)
	}
	return p.result, err
}

func (c *pass) searchStray(ctx context.Context, s stray, found map[string]*destination.Object) findings {
	w := c.wantOfStray()
	named := w.readOwner(found[configurationName]).url
	return search{
		pass:           c,
		url:            s.url,
		issuer:         s.living(),
		found:          found,
		mayChangeHands: named != "" && named != s.url,
		noteKeys:       func(keys []publickey.Ref) []string { return c.fleet.RevokedIn(c.saved(), keys) },
	}.run(ctx)
}

// rereadRecord is for a copy that another run may have written since this one read the state, and so with newer keys.
func (c *pass) rereadRecord(ctx context.Context, issuer *fleet.Issuer, found map[string]*destination.Object) {
	// After a failure the copy only loses revoked keys, and the fleet reports the cause.
	if c.syncRecord(ctx) == nil && holdsOwnFile(c.saved(), found) {
		_ = issuer.Keyring().Refresh(ctx)
	}
}

// readStray fails unless it can tell whose the copy is, and what its JWKS holds.
func (c *pass) readStray(ctx context.Context) (map[string]*destination.Object, error) {
	configuration, err := c.get(ctx, configurationName)
	if errors.Is(err, destination.ErrNoBucket) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	found := map[string]*destination.Object{configurationName: configuration}
	w := c.wantOfStray()
	advertised := w.readOwner(configuration).advertised
	for _, name := range namesToRead(w.saved, advertised) {
		if name != advertised && overlap(name, advertised) || c.isAnothersFile(name) {
			continue
		}
		found[name], err = c.get(ctx, name)
		// Without s3:ListBucket, a refusal is the answer for a missing file.
		if err != nil && (name == advertised || !errors.Is(err, destination.ErrDenied)) {
			return nil, err
		}
	}
	return found, nil
}

func (c *pass) wantOfStray() wanted {
	return wanted{
		saved:        c.saved(),
		cacheControl: render.CacheControl(c.fleet.MaxAge(), true),
		inConfigMap:  c.destination.IsConfigMap(),
	}
}

func (c *pass) planStray(s stray, found map[string]*destination.Object, findings findings) strayPlan {
	w := c.wantOfStray()
	w.findings = findings
	w.revoked = c.fleet.RevokedIn(w.saved, findings.keys)
	if s.lives {
		w.issuer = s.issuer.Config()
		w.hasHad = s.issuer.HasHad
		w.keyring = s.issuer.Keyring().Status()
		w.sourcesAnswer = c.sourcesAnswer(w.issuer, w.keyring)
		mayLackRetained := w.issuer.KeyRetention > 0 && c.hasStateProblem(s.issuer)
		w.informed = c.mode != withdrawOnly && c.copyState.isInformed(w.keyring) && !c.fleet.AwaitsStores() && !mayLackRetained
	}
	if c.mode == withdrawOnly {
		s.removed = status.Removed{}
	}
	return newStrayPlan(w, s, found)
}
