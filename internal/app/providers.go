package app

import (
	"context"
	"log/slog"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
)

// providers tell a fleet which issuers to run and which keys are revoked: first at the start, then at each change.
type providers struct {
	// list and revoked are what the flags and the files said when they were validated.
	list    config.List
	revoked []revocation.Entry

	// flagIssuer is the one issuer that the flags describe. With --config it is nil, and configFile is set.
	flagIssuer *config.Issuer
	configFile *files.Configuration
	// revokedFiles is nil without --revoked-keys-file.
	revokedFiles *files.Revocations

	// objectCluster has the objects that the file's templates select.
	objectCluster ClusterOptions
	// templates passes on the file's issuers, and adds one for each such object. start sets it.
	templates *templates.Provider
	logger    *slog.Logger
}

// start gives the fleet its first issuers. The revocations come before them, so that no revoked key is ever published.
func (p *providers) start(ctx context.Context, issuers *fleet.Fleet) {
	issuers.Revoke(p.revoked, nil)
	if p.configFile == nil {
		issuers.Start(ctx, p.list.Update())
		return
	}
	p.templates = templates.New(templates.Config{
		Connect: p.objectCluster.WatchClient,
		Rule:    p.configFile.Rule,
		Fleet:   issuers,
		Logger:  p.logger,
	})
	issuers.Start(ctx, p.templates.Load(p.list))
}

// checkKeyFiles reports a --service-account-key-file that the fleet couldn't read. The error is final only once the stores
// have answered, since one may remember the file's keys. With --config there is none: such a file affects only its own issuer.
func (p *providers) checkKeyFiles(issuers *fleet.Fleet) error {
	if p.configFile != nil {
		return nil
	}
	return usage.FlagError("service-account-key-file", issuers.Issuers()[0].CheckStart())
}

// listObjects reads the templates' objects once, for a command that doesn't run the workers.
func (p *providers) listObjects(ctx context.Context) {
	if p.configFile != nil {
		p.templates.Once(ctx)
	}
}

// workers give the fleet each change of the files and the objects.
func (p *providers) workers(issuers *fleet.Fleet) []worker {
	var workers []worker
	if p.configFile != nil {
		workers = append(workers, p.templates.Run)
		workers = append(workers, func(ctx context.Context) { p.configFile.Run(ctx, p.templates.Apply) })
	}
	if p.revokedFiles != nil {
		workers = append(workers, func(ctx context.Context) { p.revokedFiles.Run(ctx, issuers.Revoke) })
	}
	return workers
}

func (p *providers) hasTemplates() bool { return slices.ContainsFunc(p.list.Issuers, isTemplate) }

func isTemplate(issuer *config.Issuer) bool { return issuer.Objects != nil }
