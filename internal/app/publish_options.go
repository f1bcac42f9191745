package app

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

// PublishOptions are the flags and arguments of publish.
type PublishOptions struct {
	FleetOptions
	// Args should be DEST alone, or nothing with a ConfigFile.
	Args []string

	Check   bool
	Watch   bool
	Replace bool

	S3PathStyle           bool
	DestinationKubeconfig string

	// AdminAddress and MetricsPerIssuer are for Watch.
	AdminAddress     string
	MetricsPerIssuer bool

	Logger  *slog.Logger
	Printer Printer
}

// destinationCluster returns the one that has the configmap:// destinations.
func (o *PublishOptions) destinationCluster() ClusterOptions {
	if o.DestinationKubeconfig != "" {
		return ClusterOptions{Kubeconfig: o.DestinationKubeconfig}
	}
	return o.Cluster
}

// Validate reads the files that the options name, and joins all that is wrong. It opens no port and writes nothing.
//
// An unusable file or an invalid entry must not keep a revoked key in a copy. So if nothing else is wrong, and there
// may be a key to withdraw, such a mistake is left for [Publisher.Run].
func (o *PublishOptions) Validate() (*Publisher, error) {
	// A file that changes from here on may have a revocation that this run hasn't read.
	inputs := statFiles(append([]string{o.ConfigFile}, o.RevokedKeysFiles...))

	plan, planErr := o.newPlan(o.Logger)
	plan.config.Access = discovery.AllowAll
	plan.config.Provider.Command = record.Publish
	plan.config.Provider.Once = !o.Watch
	p := &Publisher{options: *o, fleet: plan}
	p.copies = publish.New(publish.Config{
		PathStyle:       o.S3PathStyle,
		Replace:         o.Replace,
		Cluster:         kube.Options(o.destinationCluster()),
		ClusterIsRemote: o.DestinationKubeconfig != "",
		Heartbeat:       o.Watch,
		RefreshInterval: o.RefreshInterval,
	})
	if !o.Watch {
		p.copies.CheckInput = inputs.checkUnchanged
	}
	entries, issuersErr := o.loadIssuers(plan, p.checkEntry, o.clusterUse())

	errs := []error{usage.CheckArgs(o.Args, 1), o.checkMode()}
	for _, cause := range usage.Causes(errors.Join(planErr, issuersErr)) {
		if _, ok := errors.AsType[unusableFile](cause); ok {
			p.deferError(cause)
		} else {
			errs = append(errs, cause)
		}
	}
	if o.ConfigFile == "" {
		errs = append(errs, p.setDestination())
	} else {
		errs = append(errs, o.refuseDestination())
		p.deferFileErrors(entries)
	}
	errs = append(errs, p.checkDestinationCluster())

	err := errors.Join(errs...)
	if err != nil || o.Check || !p.mayRevoke() {
		err = errors.Join(err, p.deferred)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Publisher) deferError(err error) { p.deferred = errors.Join(p.deferred, err) }

// mayRevoke reports whether a list, an annotation or a store could have a revocation.
func (p *Publisher) mayRevoke() bool {
	providers := &p.fleet.providers
	hasOwnList := slices.ContainsFunc(providers.list.Issuers, func(i *config.Issuer) bool { return len(i.RevokedKeyIDs) > 0 })
	return hasOwnList || len(providers.revoked) > 0 || len(p.fleet.config.Stores) > 0 || providers.hasTemplates()
}

func (o *PublishOptions) checkMode() error {
	switch {
	case o.Watch && o.Check:
		return errors.New("--check: can't be used with --watch, which writes; keep one of them")
	case o.Replace && o.Watch:
		return errors.New("--replace: is for one run, so it can't be used with --watch; run it once first")
	case o.Replace && o.ConfigFile != "":
		return errors.New("--replace: is for one issuer, so it can't be used with --config; give DEST and that issuer's flags")
	case o.Watch && o.Given.Has("output"):
		return errors.New("--output: --watch prints no report; use --log-format for its log")
	case !o.Watch && o.Given.Has("admin-address"):
		return errors.New("--admin-address: has no effect without --watch; add that, or remove this")
	case !o.Watch && o.Given.Has("metrics-per-issuer"):
		return errors.New("--metrics-per-issuer: has no effect without --watch; add that, or remove this")
	}
	return usage.CheckAddress("admin-address", o.AdminAddress)
}

// checkEntry is the config.Rule of publish.
func (p *Publisher) checkEntry(e config.Entry) ([]config.Claim, error) {
	claims, err := p.copies.Rule(e)
	return claims, errors.Join(err, e.Locate("keyRetention", p.options.checkRetention(e.Issuer)))
}

// checkRetention refuses a retention that would end at once, because nothing records when it began.
func (o *PublishOptions) checkRetention(issuer *config.Issuer) error {
	if o.Watch || o.hasStore() || issuer.KeyRetention <= 0 || issuer.PublishTo == "" {
		return nil
	}
	return errors.New("a single run can't tell when a key was dropped; add --state-dir or --state-namespace, or use --watch")
}

// setDestination gives DEST to the issuer of the flags.
func (p *Publisher) setDestination() error {
	o := &p.options
	if len(o.Args) == 0 {
		return errors.New("DEST: is missing; give " + destination.Forms + ", or use --config")
	}
	issuer := p.fleet.providers.flagIssuer
	issuer.PublishTo = o.Args[0]
	var errs []error
	if err := p.copies.CheckDestination(issuer.PublishTo); err != nil {
		errs = append(errs, fmt.Errorf("DEST: %w", err))
	} else if o.S3PathStyle && !strings.HasPrefix(issuer.PublishTo, "s3://") {
		errs = append(errs, fmt.Errorf("--s3-path-style: %q is not in S3; remove the flag, or write s3://BUCKET/PREFIX", issuer.PublishTo))
	}
	// An adopted issuer is checked once it is known, and one that isn't valid has been reported.
	if len(issuer.URLs) > 0 && render.Check(issuer.Documents()) == nil {
		errs = append(errs, usage.FlagError(jwksURIFlag(issuer), publish.CheckIssuer(issuer)))
	}
	errs = append(errs, usage.FlagError("key-retention", o.checkRetention(issuer)))
	return errors.Join(errs...)
}

// jwksURIFlag names the flag that decides the issuer's jwks_uri.
func jwksURIFlag(issuer *config.Issuer) string {
	switch {
	case issuer.JWKSURI != "":
		return "service-account-jwks-uri"
	case issuer.ExternalAddress != "":
		return "external-address"
	}
	return "service-account-issuer"
}

// refuseDestination is for --config.
func (o *PublishOptions) refuseDestination() error {
	if len(o.Args) == 0 {
		return nil
	}
	return fmt.Errorf("DEST: %q can't be used with --config, because it stands for one issuer; give each a publishTo in the file", o.Args[0])
}

// deferFileErrors is for --config. If an entry is invalid, the run will only withdraw keys. The list then takes every
// entry whose copy can be found, valid or not.
func (p *Publisher) deferFileErrors(entries []config.Entry) {
	if !p.options.Check && !p.options.hasStore() {
		p.deferError(errors.New("--config: publish needs a store, to find the copies of the issuers that are removed later; " +
			"add --state-dir or --state-namespace, and keep it between runs"))
	}
	providers := &p.fleet.providers
	if invalid := providers.list.Errors(); invalid != nil {
		p.deferError(usage.FlagError("config", invalid))
		providers.list = config.ForRevocation(entries, providers.list, p.copies.Locatable)
		providers.configFile.Rule = p.copies.Locatable
	}
}
