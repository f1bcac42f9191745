package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

const (
	// How long a pass waits for the state, and how long if a revoked key may be in the copy meanwhile.
	statePatience, urgentStatePatience = 20 * time.Second, 2 * time.Second
	// maxStateCalls bounds the calls that a directory which hangs can hold.
	maxStateCalls = 1024
)

// askState stops waiting for a call that takes too long, even if that ignores its context.
func askState[T any](ctx context.Context, c *copier, call func(context.Context) (T, error)) (none T, _ error) {
	patience := statePatience
	if c.revoking {
		patience = urgentStatePatience
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the state hasn't answered within %s", patience))
	defer cancel()
	select {
	case c.stateCalls <- struct{}{}:
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
	var answer T
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = call(ctx)
		<-c.stateCalls
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// syncRevocations fails if another run may have revoked a key that this one doesn't know of.
func (c *copier) syncRevocations(ctx context.Context, issuer *fleet.Issuer) error {
	if len(c.fleet.Stores()) == 0 {
		return nil
	}
	_, err := askState(ctx, c, func(ctx context.Context) (struct{}, error) { return struct{}{}, issuer.SyncRevocations(ctx) })
	if err != nil {
		return fmt.Errorf("no key is added until the stored revocations can be read: %w", err)
	}
	return nil
}

func (c *copier) recordName() string {
	return state.RecordName(c.destination.String()) + state.CopySuffix
}

// syncNames merges the JWKS's former names with those in the state.
func (c *copier) syncNames(ctx context.Context) error {
	if c.namesStored || len(c.fleet.Stores()) == 0 || c.fleet.AwaitsStores() {
		return nil
	}
	known := c.memory.jwksNames
	names, err := askState(ctx, c, func(ctx context.Context) ([]string, error) { return c.mergeNames(ctx, known) })
	c.memory.jwksNames = record.Union(known, names)
	c.namesStored = err == nil
	return err
}

// mergeNames returns the names with those that the stores have. It changes nothing in the copier.
func (c *copier) mergeNames(ctx context.Context, names []string) ([]string, error) {
	merge := func(data []byte) ([]byte, error) {
		stored, err := record.DecodeCopy(data)
		if data != nil && err != nil {
			return nil, err
		}
		theirs := slices.DeleteFunc(stored.JWKSNames, func(name string) bool { return !validName(name) })
		names = record.Union(names, theirs)
		if c.mode == compareOnly || slices.Equal(names, theirs) {
			return nil, nil
		}
		return record.Copy{JWKSNames: names}.Encode(), nil
	}
	var errs []error
	for _, store := range c.fleet.Stores() {
		_, err := state.Update(ctx, store, c.recordName(), merge)
		errs = append(errs, err)
	}
	return names, errors.Join(errs...)
}
