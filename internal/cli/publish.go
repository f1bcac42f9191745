package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

type publishFlags struct {
	issuers               issuerFlags
	check, watch          bool
	metricsPerIssuer      bool
	replace               bool
	pathStyle             bool
	adminAddress          string
	destinationKubeconfig string
	output                outputFlag
	log                   logFlags
}

// publishPlan is publish's input, checked.
type publishPlan struct {
	fleet     fleetPlan
	publisher *publish.Publisher
	// deferred ends the command, but only after revoked keys have been taken out of the copies. It is an
	// unusable file, or an invalid entry.
	deferred error
}

func (p *program) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish [DEST]",
		Short: "Write the documents to a directory, a bucket or a ConfigMap",
		Long: `Write the documents that serve would answer with to DEST, which something else serves at the issuer's
URL. DEST is a directory, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or azblob://ACCOUNT/CONTAINER/PREFIX.
It can also be configmap://NAMESPACE/NAME, for a server's template to read. There --watch renews the
annotation issuer-discovery/confirmed-at every 3 minutes, and a single run removes it.

With --config, each issuer's documents go to its publishTo, and the copy of an issuer that has been
removed is emptied after --removal-delay. That needs --state-dir or --state-namespace.

Nothing is written unless it differs. A source that fails takes no key out of the copy, and makes the
exit code 1; a revoked key is taken out even then. Credentials come from each cloud's usual places.

--watch writes a change at once, and reads the copy back every --refresh-interval to repair it. Unless
that is under 10s, a bucket that was current is read no more often than every 3 minutes.`,
		Example: `  # Write a key file's documents once
  issuer-discovery publish ./public --service-account-issuer=https://oidc.example.com \
    --service-account-key-file=/etc/kubernetes/pki/sa.pub

  # Keep a bucket in step with a cluster
  issuer-discovery publish s3://oidc/blue --watch --from-apiserver \
    --service-account-issuer=https://oidc.example.com/blue

  # Send the keys of a cluster that nothing can reach to a hub
  issuer-discovery publish configmap://edges/plant-7 --watch --from-apiserver \
    --destination-kubeconfig=hub.kubeconfig`,
	}
	var o publishFlags
	o.add(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		plan, err := o.plan(p, cmd.Flags(), args)
		if err != nil || len(p.problems) > 0 || o.check || !plan.mayRevoke() {
			err = errors.Join(err, plan.deferred)
		}
		return func(ctx context.Context) error {
			if o.watch {
				return o.runWatch(ctx, p, plan)
			}
			return o.runOnce(ctx, p, plan)
		}, err
	})
	return cmd
}

func (o *publishFlags) add(flags *pflag.FlagSet) {
	o.issuers.add(flags)
	flags.BoolVar(&o.check, "check", false, "write nothing; name what differs, and exit 1 if anything does")
	flags.BoolVar(&o.watch, "watch", false, "keep running, and keep the copy current")
	flags.BoolVar(&o.replace, "replace", false, "overwrite a copy that seems to be another issuer's or another cluster's")
	flags.StringVar(&o.destinationKubeconfig, "destination-kubeconfig", "",
		"kubeconfig `FILE` of the cluster that has the configmap:// destinations, reloaded live; by default the command's own cluster")
	flags.BoolVar(&o.pathStyle, "s3-path-style", false, "put the bucket in the path of requests, not in the host name, as many S3-compatible stores need")
	flags.StringVar(&o.adminAddress, "admin-address", defaultAdminAddress,
		"with --watch, the `[HOST]:PORT` of /livez, /readyz, /metrics, /status and /history, over plain HTTP")
	flags.BoolVar(&o.metricsPerIssuer, "metrics-per-issuer", true, "with --watch, include the series that have an issuer label in /metrics")
	o.output = addOutputFlag(flags)
	o.log.add(flags)
}

func (o *publishFlags) plan(p *program, flags *pflag.FlagSet, args []string) (plan publishPlan, err error) {
	checkInput := watchForEdits(append([]string{o.issuers.configFile}, o.issuers.revokedKeysFiles...))
	var commonErr error
	plan.fleet, commonErr = o.issuers.describeCommon(o.log.logger(p.stderr))
	plan.fleet.Access = discovery.AllowAll
	plan.fleet.Provider.Once = !o.watch
	plan.publisher = publish.New(publish.Config{
		PathStyle:       o.pathStyle,
		Replace:         o.replace,
		Cluster:         o.destinationCluster(),
		ClusterIsRemote: o.destinationKubeconfig != "",
		Heartbeat:       o.watch,
		RefreshInterval: o.issuers.refreshInterval,
	})
	entries, err := o.issuers.describe(&plan.fleet, record.Publish, func(e config.Entry) ([]config.Claim, error) {
		claims, err := plan.publisher.Rule(e)
		return claims, errors.Join(err, e.Locate("keyRetention", o.checkRetention(e.Issuer)))
	}, o.clusterUse(args))
	if !o.watch {
		plan.publisher.CheckInput = checkInput
	}
	errs := []error{usage.CheckArgs(args, 1), o.checkMode(flags)}
	for _, cause := range usage.Causes(errors.Join(commonErr, err)) {
		if _, ok := errors.AsType[unusableFile](cause); ok {
			plan.deferred = errors.Join(plan.deferred, cause)
		} else {
			errs = append(errs, cause)
		}
	}
	switch {
	case plan.fleet.file == nil && len(args) == 0:
		errs = append(errs, errors.New("DEST: is missing; give "+publish.Forms+", or use --config"))
	case plan.fleet.file == nil:
		o.issuers.issuer.PublishTo = args[0]
		errs = append(errs, o.checkDestination(plan.publisher, &o.issuers.issuer), usage.FlagError("key-retention", o.checkRetention(&o.issuers.issuer)))
	case len(args) > 0:
		errs = append(errs, fmt.Errorf("DEST: %q can't be used with --config, because it stands for one issuer; give each a publishTo in the file", args[0]))
	}
	if plan.fleet.file != nil && !o.check && !o.issuers.hasStore() {
		plan.deferred = errors.Join(plan.deferred, errors.New("--config: publish needs a store, to find the copies of "+
			"the issuers that are removed later; add --state-dir or --state-namespace, and keep it between runs"))
	}
	if invalid := plan.fleet.list.Errors(); invalid != nil {
		plan.deferred = errors.Join(plan.deferred, usage.FlagError("config", invalid))
		plan.fleet.list = config.ForRevocation(entries, plan.fleet.list, plan.publisher.Locatable)
		plan.fleet.file.Rule = plan.publisher.Locatable
	}
	return plan, errors.Join(append(errs, o.checkCluster(&plan))...)
}

func (p publishPlan) hasDestination() bool {
	return slices.ContainsFunc(p.fleet.list.Issuers, func(i *config.Issuer) bool { return i.PublishTo != "" })
}

// mayRevoke reports whether a list, an annotation or a store could have a revocation.
func (p publishPlan) mayRevoke() bool {
	hasOwnList := slices.ContainsFunc(p.fleet.list.Issuers, func(i *config.Issuer) bool { return len(i.RevokedKeyIDs) > 0 })
	return hasOwnList || len(p.fleet.revoked) > 0 || len(p.fleet.Stores) > 0 || hasTemplates(p.fleet.list)
}

// watchForEdits returns a function that fails once one of the files is no longer as it is now.
func watchForEdits(paths []string) func() error {
	version := func(path string) string {
		if info, err := os.Stat(path); err == nil {
			return fmt.Sprint(info.ModTime(), info.Size())
		}
		return ""
	}
	first := map[string]string{}
	for _, path := range paths {
		first[path] = version(path)
	}
	return func() error {
		if i := slices.IndexFunc(paths, func(path string) bool { return version(path) != first[path] }); i >= 0 {
			return fmt.Errorf("%s has changed since this run began, and may revoke more keys; run publish again", paths[i])
		}
		return nil
	}
}

func (o *publishFlags) checkMode(flags *pflag.FlagSet) error {
	switch {
	case o.watch && o.check:
		return errors.New("--check: can't be used with --watch, which writes; keep one of them")
	case o.replace && o.watch:
		return errors.New("--replace: is for one run, so it can't be used with --watch; run it once first")
	case o.replace && o.issuers.configFile != "":
		return errors.New("--replace: is for one issuer, so it can't be used with --config; give DEST and that issuer's flags")
	case o.watch && flags.Changed("output"):
		return errors.New("--output: --watch prints no report; use --log-format for its log")
	case !o.watch && flags.Changed("admin-address"):
		return errors.New("--admin-address: has no effect without --watch; add that, or remove this")
	case !o.watch && flags.Changed("metrics-per-issuer"):
		return errors.New("--metrics-per-issuer: has no effect without --watch; add that, or remove this")
	}
	return usage.CheckAddress("admin-address", o.adminAddress)
}

// checkRetention refuses a retention that would end at once, for want of a record of when it began.
func (o *publishFlags) checkRetention(issuer *config.Issuer) error {
	if o.watch || o.issuers.hasStore() || issuer.KeyRetention <= 0 || issuer.PublishTo == "" {
		return nil
	}
	return errors.New("a single run can't tell when a key was dropped; add --state-dir or --state-namespace, or use --watch")
}

func (o *publishFlags) checkDestination(publisher *publish.Publisher, issuer *config.Issuer) error {
	var errs []error
	if err := publisher.CheckDestination(issuer.PublishTo); err != nil {
		errs = append(errs, fmt.Errorf("DEST: %w", err))
	} else if o.pathStyle && !strings.HasPrefix(issuer.PublishTo, "s3://") {
		errs = append(errs, fmt.Errorf("--s3-path-style: %q is not in S3; remove the flag, or write s3://BUCKET/PREFIX", issuer.PublishTo))
	}
	// An adopted issuer is checked once it is known, and one that isn't valid has been reported.
	if len(issuer.URLs) > 0 && render.Check(issuer.Documents()) == nil {
		flag := "service-account-issuer"
		if issuer.JWKSURI != "" {
			flag = "service-account-jwks-uri"
		} else if issuer.ExternalAddress != "" {
			flag = "external-address"
		}
		errs = append(errs, usage.FlagError(flag, publish.CheckIssuer(issuer)))
	}
	return errors.Join(errs...)
}

// start refuses an unusable file or an invalid entry, as serve does. But neither may keep a revoked key in a copy.
func (o *publishFlags) start(ctx context.Context, p *program, plan *publishPlan, issuers *fleet.Fleet) error {
	plan.fleet.start(ctx, issuers)
	unusedFlag := o.unusedClusterFlag(plan)
	if o.watch && cmp.Or(plan.deferred, plan.fleet.startErr(issuers), unusedFlag) == nil && plan.hasDestination() {
		return nil
	}
	o.awaitStores(ctx, p, plan, issuers)
	err := cmp.Or(plan.deferred, plan.fleet.startErr(issuers))
	if err == nil && !publish.RemembersConfigMaps(issuers) {
		err = unusedFlag
	}
	if err == nil && !plan.hasDestination() && !plan.publisher.HasStrays(issuers) {
		return usage.Error{Err: fmt.Errorf("--config: %s: no issuer has a publishTo; add one, such as s3://BUCKET/PREFIX", o.issuers.configFile)}
	}
	if err != nil || !o.watch {
		plan.fleet.listObjects(ctx)
	}
	if err == nil {
		return nil
	}
	if o.check {
		return usage.Error{Err: err}
	}
	report, withdrawErr := plan.publisher.Withdraw(ctx, issuers)
	issuers.FlushRevocations(ctx)
	errs := []error{err, withdrawErr}
	errs = append(errs, issuers.StoreProblems()...)
	for _, issuer := range issuers.Issuers() {
		errs = append(errs, issuer.RecordProblems()...)
	}
	if len(report.Copies) > 0 {
		errs = append(errs, o.print(p, report))
	}
	return usage.Error{Err: errors.Join(errs...)}
}

// awaitStores doesn't let the wait for a store delay the revocations that the lists have.
func (o *publishFlags) awaitStores(ctx context.Context, p *program, plan *publishPlan, issuers *fleet.Fleet) {
	if issuers.AwaitsStores() && !o.check {
		report, _ := plan.publisher.Withdraw(ctx, issuers) // The pass after the wait meets the same faults, and reports them.
		for _, result := range report.Copies {
			p.printWarning(fmt.Sprintf("%s: withdrawing the revoked keys %s before the state has answered", result.Destination, result.ExtraKeys))
		}
	}
	issuers.AwaitStores(ctx)
}

func (o *publishFlags) runOnce(ctx context.Context, p *program, plan publishPlan) error {
	issuers, err := fleet.New(plan.fleet.Config)
	if err == nil {
		publish.NoteGone(issuers)
		err = o.start(ctx, p, &plan, issuers)
	}
	if err != nil {
		return err
	}
	run := plan.publisher.Once
	if o.check {
		run = plan.publisher.Compare
	}
	report, err := run(ctx, issuers)
	if err == nil {
		err = o.print(p, report)
	}
	if err == nil && !report.OK() {
		return errNo
	}
	return err
}

func (o *publishFlags) print(p *program, report publish.Report) error {
	for _, result := range report.Copies {
		var prefix string
		if o.issuers.configFile != "" {
			prefix = result.Issuer + ": "
		}
		for _, warning := range result.Warnings {
			p.printWarning(prefix + warning)
		}
		for _, problem := range result.Problems {
			p.printError(errors.New(prefix + problem))
		}
	}
	for _, problem := range report.Problems {
		p.printError(errors.New(problem))
	}
	if o.output.json() {
		return printJSON(p.stdout, report)
	}
	return report.Print(p.stdout)
}

func (o *publishFlags) runWatch(ctx context.Context, p *program, plan publishPlan) error {
	registry := prometheus.NewRegistry()
	plan.fleet.Registerer = registry
	plan.fleet.OmitIssuerMetrics = !o.metricsPerIssuer
	issuers, err := fleet.New(plan.fleet.Config)
	if err != nil {
		return err
	}
	watcher := plan.publisher.Watch(issuers, plan.fleet.RefreshInterval)
	registry.MustRegister(watcher.Collector(o.metricsPerIssuer))
	if err := o.start(ctx, p, &plan, issuers); err != nil {
		return err
	}
	admin, err := listen(ctx, "admin-address", o.adminAddress)
	if err != nil {
		return err
	}
	return server.Run(ctx, server.Config{
		Workers:  append(plan.fleet.workers(issuers), watcher.Run),
		Ready:    watcher.Ready,
		Status:   watcher.Status,
		History:  issuers.History,
		Admin:    admin,
		Registry: registry,
		Logger:   plan.fleet.Logger,
	})
}
