package publish

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
)

// Locatable is [Publisher.Rule] for [Publisher.Withdraw], which can do without an entry's URL.
func (p *Publisher) Locatable(e config.Entry) ([]config.Claim, error) {
	if len(e.URLs) == 0 {
		e.Issuer = &config.Issuer{URLs: []issuerurl.Address{"https://unknown.invalid"}, PublishTo: e.PublishTo}
	}
	return p.Rule(e)
}

// Withdraw takes the revoked keys out of the copies, and changes nothing else. It is for a run that can't publish,
// or can't yet. The report has the copies that held such a key.
func (p *Publisher) Withdraw(ctx context.Context, issuers *fleet.Fleet) (Report, error) {
	chosen := slices.DeleteFunc(slices.Clone(issuers.Issuers()), func(issuer *fleet.Issuer) bool {
		return issuer.Config().PublishTo == "" || !issuer.MayRevoke()
	})
	r := p.singleRun(issuers)
	var passes []func() (Result, error)
	for _, issuer := range revokingFirst(chosen) {
		passes = append(passes, func() (Result, error) { return r.newCopier(issuer, withdrawOnly).sync(ctx, issuer) })
	}
	for _, s := range r.findStrays(issuers.Copies().All) {
		passes = append(passes, func() (Result, error) { return r.reconcileStray(ctx, s, withdrawOnly) })
	}
	results := make([]Result, len(passes))
	errs := make([]error, len(passes))
	var running sync.WaitGroup
	for n, pass := range passes {
		release, err := p.limiter.Acquire(ctx, false)
		if err != nil {
			errs[n] = err
			break
		}
		running.Go(func() {
			defer release()
			results[n], errs[n] = pass()
			results[n].State = Failed
		})
	}
	running.Wait()
	return Report{Copies: slices.DeleteFunc(results, func(r Result) bool { return len(r.Files) == 0 })}, errors.Join(errs...)
}

// revokingFirst returns the issuers with those in front that have a revoked key.
func revokingFirst(issuers []*fleet.Issuer) []*fleet.Issuer {
	var first, rest []*fleet.Issuer
	for _, issuer := range issuers {
		if len(issuer.Revoked()) > 0 {
			first = append(first, issuer)
		} else {
			rest = append(rest, issuer)
		}
	}
	return append(first, rest...)
}
