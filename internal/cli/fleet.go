package cli

import (
	"context"
	"slices"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
)

// fleetPlan is the input of a fleet, checked.
type fleetPlan struct {
	fleet.Config
	list    config.List
	revoked []revocation.Entry
	// cluster is that of --kubeconfig, if anything has a use for it.
	cluster *rest.Config
	// Each file is nil if its flag isn't given.
	file         *files.Configuration
	revokedFiles *files.Revocations
	// connect reaches the cluster that has the templates' objects.
	connect func() (corev1client.CoreV1Interface, error)
	// objects is set by start.
	objects *templates.Provider
}

func hasTemplates(list config.List) bool {
	return slices.ContainsFunc(list.Issuers, func(i *config.Issuer) bool { return i.Objects != nil })
}

// start reads what is at hand.
func (p *fleetPlan) start(ctx context.Context, issuers *fleet.Fleet) {
	issuers.Revoke(p.revoked, nil)
	if p.file == nil {
		issuers.Start(ctx, p.list.Update())
		return
	}
	p.objects = templates.New(templates.Config{Connect: p.connect, Rule: p.file.Rule, Fleet: issuers, Logger: p.Logger})
	issuers.Start(ctx, p.objects.Load(p.list))
}

// startErr returns a mistake in the input of the issuer of flags. In a file, that affects one issuer alone. It is final only
// once the stores have answered, since one may remember the keys of a file that can't be read.
func (p *fleetPlan) startErr(issuers *fleet.Fleet) error {
	if p.file != nil {
		return nil
	}
	return usage.FlagError("service-account-key-file", issuers.Issuers()[0].CheckStart())
}

// listObjects is for a command that doesn't run the workers.
func (p *fleetPlan) listObjects(ctx context.Context) {
	if p.file != nil {
		p.objects.Once(ctx)
	}
}

// workers run the fleet, and give it each change of the files and the objects.
func (p *fleetPlan) workers(issuers *fleet.Fleet) []func(context.Context) {
	workers := []func(context.Context){issuers.Run}
	if p.file != nil {
		workers = append(workers, p.objects.Run, func(ctx context.Context) { p.file.Run(ctx, p.objects.Apply) })
	}
	if p.revokedFiles != nil {
		workers = append(workers, func(ctx context.Context) { p.revokedFiles.Run(ctx, issuers.Revoke) })
	}
	return workers
}
