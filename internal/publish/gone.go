package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// NoteGone has Once and Compare look after the copies of the issuers that end for good. The fleet is yet to start.
func (p *Publisher) NoteGone(issuers *fleet.Fleet) {
	issuers.SubscribeToGone(func(issuer *config.Issuer) { p.gone = append(p.gone, issuer) })
}

// empty takes every key out of the copy of an issuer that has gone. An error page in its place would make
// relying parties keep the keys that they have.
func (p *Publisher) empty(ctx context.Context, issuers *fleet.Fleet, issuer *config.Issuer, mode mode, failing bool) (result Result, err error) {
	// All three have been checked.
	d, _ := parseDestination(issuer.PublishTo)
	s, _ := p.open(d)
	l, _ := newLayout(issuer)
	defer func() {
		if result.Issuer, result.Destination = issuer.URLs[0], d.String(); err != nil {
			result.State = Failed
		}
	}()
	release, err := p.limiter.Acquire(ctx, failing)
	if err != nil {
		return Result{}, err
	}
	defer release()
	c := &copier{Publisher: p, fleet: issuers, destination: d, store: s, mode: mode}
	w := wanted{issuer: issuer, layout: l, informed: true, cacheControl: render.CacheControl(issuers.MaxAge(), true)}
	stateErr := c.syncNames(ctx)
	found, denied, readErr := c.read(ctx, w)
	if found == nil {
		return Result{}, readErr
	}
	for _, name := range denied {
		found[name] = &object{} // It may exist, so it is replaced whatever it is.
	}
	emptying := &plan{wanted: w, found: found}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if name != configurationName && found[name] != nil {
			emptying.writeKeys(name, jwks.Set{})
		}
	}
	if err = errors.Join(stateErr, readErr, c.write(ctx, emptying, found, nil, false)); err == nil && mode == update && len(c.memory.jwksNames) > 0 {
		for _, store := range issuers.Stores() {
			err = errors.Join(err, state.Remove(ctx, store, c.recordName()))
		}
	}
	return emptying.result, err
}

// goneCopy is a copy that a Watcher is yet to empty. Watcher.mu guards it.
type goneCopy struct {
	// issuers have had the destination, one after the other.
	issuers []*config.Issuer
	err     error
}

func (w *Watcher) noteGone(issuer *config.Issuer) {
	d, _ := parseDestination(issuer.PublishTo)
	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.gone[d]
	if !slices.ContainsFunc(g.issuers, func(other *config.Issuer) bool { return other.ID == issuer.ID }) {
		g.issuers = append(g.issuers, issuer)
	}
	if w.gone[d] = g; w.queue != nil {
		w.queue.Add(d)
	}
}

// finishGone empties a copy unless another issuer has it now, and then lets the fleet end its issuer.
func (w *Watcher) finishGone(ctx context.Context, d destination) (err error) {
	w.mu.Lock()
	before, taken := w.gone[d], w.workers[d] != nil
	w.mu.Unlock()
	if len(before.issuers) == 0 {
		return nil
	}
	if !taken {
		var result Result
		result, err = w.publisher.empty(ctx, w.fleet, before.issuers[len(before.issuers)-1], update, before.err != nil)
		w.logPass(health{err: before.err}, result, err)
	}
	w.mu.Lock()
	g := w.gone[d]
	if g.err = err; err == nil {
		g.issuers = g.issuers[len(before.issuers):]
	}
	if w.gone[d] = g; len(g.issuers) == 0 {
		delete(w.gone, d)
	}
	w.mu.Unlock()
	for _, issuer := range before.issuers {
		if err == nil {
			w.fleet.End(issuer.ID)
		}
	}
	return err
}

// goneErrors says why copies that should be empty aren't.
func (w *Watcher) goneErrors() (errs []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for d, g := range w.gone {
		if g.err != nil {
			errs = append(errs, fmt.Errorf("%s still has the keys of an object that has gone: %w", d, g.err))
		}
	}
	return errs
}
