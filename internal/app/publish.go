package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
)

// ErrCopiesNotOK ends a single run whose report, already given to the [Printer], has a problem or a difference.
var ErrCopiesNotOK = errors.New("the report has a problem or a difference")

// Printer shows what publish has done.
type Printer interface {
	PrintWarning(warning string)
	PrintReport(report publish.Report) error
}

// Publisher is the command publish, ready to run. [PublishOptions.Validate] makes one.
type Publisher struct {
	options PublishOptions
	fleet   *fleetPlan
	copies  *publish.Publisher
	// deferred has the unusable files and the invalid entries. They end the command, but only after the revoked keys
	// have been taken out of the copies.
	deferred error
}

// Deferred returns the mistakes that Validate left for Run, for a caller that isn't going to call Run.
func (p *Publisher) Deferred() error { return p.deferred }

// Run writes the copies once, or with --watch until ctx is done. The providers feed a fleet, and the copies follow that fleet.
func (p *Publisher) Run(ctx context.Context) error {
	if p.options.Watch {
		return p.watch(ctx)
	}
	return p.runOnce(ctx)
}

func (p *Publisher) runOnce(ctx context.Context) error {
	issuers, err := fleet.New(p.fleet.config)
	if err != nil {
		return err
	}
	publish.NoteGone(issuers)
	if err := p.startFleet(ctx, issuers); err != nil {
		return err
	}
	p.fleet.providers.listObjects(ctx)

	var report publish.Report
	if p.options.Check {
		report, err = p.copies.Compare(ctx, issuers)
	} else {
		report, err = p.copies.Once(ctx, issuers)
	}
	if err != nil {
		return err
	}
	if err := p.options.Printer.PrintReport(report); err != nil {
		return err
	}
	if !report.OK() {
		return ErrCopiesNotOK
	}
	return nil
}

func (p *Publisher) watch(ctx context.Context) error {
	o := &p.options
	registry := prometheus.NewRegistry()
	fleetConfig := p.fleet.config
	fleetConfig.Registerer = registry
	fleetConfig.OmitIssuerMetrics = !o.MetricsPerIssuer
	issuers, err := fleet.New(fleetConfig)
	if err != nil {
		return err
	}
	watcher := p.copies.Watch(issuers, o.RefreshInterval)
	registry.MustRegister(watcher.Collector(o.MetricsPerIssuer))
	if err := p.startFleet(ctx, issuers); err != nil {
		return err
	}

	admin, err := listen(ctx, "admin-address", o.AdminAddress)
	if err != nil {
		return err
	}
	return server.Run(ctx, server.Config{
		Workers:  append(p.fleet.providers.workers(issuers), issuers.Run, watcher.Run),
		Ready:    watcher.Ready,
		Status:   watcher.Status,
		History:  issuers.History,
		Admin:    admin,
		Registry: registry,
		Logger:   o.Logger,
	})
}

// startFleet has the providers give the fleet its first issuers. It refuses an unusable file or an invalid entry, as
// serve does, but first takes the revoked keys out of the copies.
func (p *Publisher) startFleet(ctx context.Context, issuers *fleet.Fleet) error {
	providers := &p.fleet.providers
	providers.start(ctx, issuers)

	// The stores can excuse an unreadable key file, an unused flag or a file without a publishTo. With none of those,
	// --watch needn't wait for them.
	unusedFlag := p.checkClusterFlagsAreUsed()
	looksValid := p.deferred == nil && providers.checkKeyFiles(issuers) == nil && unusedFlag == nil && p.hasDestination()
	if p.options.Watch && looksValid {
		return nil
	}
	p.awaitStores(ctx, issuers)

	if err := cmp.Or(p.deferred, providers.checkKeyFiles(issuers)); err != nil {
		return p.refuse(ctx, issuers, err)
	}
	if unusedFlag != nil && !publish.RemembersConfigMaps(issuers) {
		return p.refuse(ctx, issuers, unusedFlag)
	}
	if !p.hasDestination() && !p.copies.HasStrays(issuers) {
		err := fmt.Errorf("--config: %s: no issuer has a publishTo; add one, such as s3://BUCKET/PREFIX", p.options.ConfigFile)
		return usage.Error{Err: err}
	}
	return nil
}

// awaitStores first withdraws the keys that the lists revoke, so that a slow store doesn't delay that.
func (p *Publisher) awaitStores(ctx context.Context, issuers *fleet.Fleet) {
	if issuers.AwaitsStores() && !p.options.Check {
		report, _ := p.copies.Withdraw(ctx, issuers) // The pass after the wait meets the same faults, and reports them.
		for _, result := range report.Copies {
			warning := fmt.Sprintf("%s: withdrawing the revoked keys %s before the state has answered", result.Destination, result.ExtraKeys)
			p.options.Printer.PrintWarning(warning)
		}
	}
	issuers.AwaitStores(ctx)
}

// refuse ends the command for a mistake in its input. It still removes revoked keys from the copies, and changes nothing else there.
func (p *Publisher) refuse(ctx context.Context, issuers *fleet.Fleet, mistake error) error {
	p.fleet.providers.listObjects(ctx)
	if p.options.Check {
		return usage.Error{Err: mistake}
	}
	report, withdrawErr := p.copies.Withdraw(ctx, issuers)
	issuers.FlushRevocations(ctx)
	errs := []error{mistake, withdrawErr}
	errs = append(errs, issuers.StoreProblems()...)
	for _, issuer := range issuers.Issuers() {
		errs = append(errs, issuer.RecordProblems()...)
	}
	if len(report.Copies) > 0 {
		errs = append(errs, p.options.Printer.PrintReport(report))
	}
	return usage.Error{Err: errors.Join(errs...)}
}

func (p *Publisher) hasDestination() bool {
	return slices.ContainsFunc(p.fleet.providers.list.Issuers, func(i *config.Issuer) bool { return i.PublishTo != "" })
}
