package publish

import (
	"context"
	"fmt"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/blocking"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// stateTimeout is how long a pass waits for the state.
	stateTimeout = 20 * time.Second
	// urgentStateTimeout takes its place if a revoked key may be in the copy meanwhile.
	urgentStateTimeout = 2 * time.Second
	// maxStateCalls bounds the calls that a directory which hangs can hold.
	maxStateCalls = 1024
)

// askState makes a call to the state, if there is any. A pass that has found a foreign key doesn't wait for a failing state twice.
func (c *pass) askState(ctx context.Context, call func(context.Context) error) error {
	if !c.fleet.HasStores() {
		return nil
	}
	if c.foundForeignKey && c.stateErr != nil {
		return c.stateErr
	}
	c.stateErr = c.callState(ctx, call)
	return c.stateErr
}

// callState stops waiting for a call that takes too long, even if that ignores its context.
func (c *pass) callState(ctx context.Context, call func(context.Context) error) error {
	timeout := stateTimeout
	if c.revoking {
		timeout = urgentStateTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the state hasn't answered within %s", timeout))
	defer cancel()
	select {
	case c.stateCalls <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	_, err := blocking.Call(ctx, func(ctx context.Context) (struct{}, error) {
		defer func() { <-c.stateCalls }()
		return struct{}{}, call(ctx)
	})
	return err
}

// syncRevocations fails if another run may have revoked a key that this one doesn't know of.
func (c *pass) syncRevocations(ctx context.Context, issuer *fleet.Issuer) error {
	err := c.askState(ctx, issuer.SyncRevocations)
	if err != nil {
		return fmt.Errorf("no key is added until the stored revocations can be read: %w", err)
	}
	return nil
}

func recordName(d destination.Address) string { return state.RecordName(d.String()) }

// recordName keeps the name, which a pass needs a dozen times.
func (c *copier) recordName() string {
	if c.record == "" {
		c.record = recordName(c.destination)
	}
	return c.record
}

// RecordName returns the name of a destination's record in a store.
func RecordName(value string) (string, error) {
	d, err := destination.Parse(value)
	return recordName(d) + state.CopySuffix, err
}

// saved returns what is remembered of the copy, which may be nothing.
func (c *copier) saved() record.Copy {
	saved, _ := c.fleet.Copies().Get(c.recordName())
	return saved
}

// save has a record stored soon.
func (c *copier) save(r record.Copy) (changed bool) {
	if c.mode == compareOnly || r.Issuer == "" {
		return false
	}
	return c.fleet.Copies().Put(c.recordName(), r)
}

// saveAhead stores a record before the writes that it describes, so that the next run knows them for its own even if this one
// is interrupted. wait is unset if there are none, or the state has just failed. The fleet stores the record later, or reports why not.
func (c *pass) saveAhead(ctx context.Context, r record.Copy, wait bool) {
	if c.save(r) && wait {
		_ = c.syncRecord(ctx)
	}
}

func (c *pass) syncRecord(ctx context.Context) error {
	name := c.recordName()
	return c.askState(ctx, func(ctx context.Context) error { return c.fleet.Copies().Sync(ctx, name) })
}
