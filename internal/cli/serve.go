package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/featuregate"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/feature"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/rbac"
)

const (
	modeRBAC        = "RBAC"
	modeAlwaysAllow = "AlwaysAllow"
)

type serveFlags struct {
	issuers          issuerFlags
	listenAddress    string
	adminAddress     string
	healthCheckPath  string
	maxConnections   int
	metricsPerIssuer bool
	accessLog        bool
	tls              tlsFlags
	reviews          reviewFlags
	mode             *choice
	audiences        []string
	featureGates     []string
	shutdownDelay    time.Duration
	log              logFlags
	dev              bool
}

// servePlan is serve's input, checked.
type servePlan struct {
	fleet   fleetPlan
	server  server.Config
	tls     tlsPlan
	reviews reviewPlan
	// guard is nil in open mode.
	guard *rbac.Guard
	// enabled is the feature gate.
	enabled bool
}

func (p *program) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the discovery document and the JWKS",
		Long: `Serve an issuer's discovery document and JWKS over HTTPS. The keys come from key files, a cluster or
another JWKS, and changes are followed without a restart. With --config, serve many issuers.

By default a caller needs a token that the cluster allows. Clouds, Vault and Istio send none, so for
them set --authorization-mode=AlwaysAllow.`,
		Example: `  # Try it out
  issuer-discovery serve --dev

  # Publish a cluster's key file to everyone
  issuer-discovery serve --service-account-issuer=https://oidc.example.com \
    --service-account-key-file=/etc/kubernetes/pki/sa.pub --authorization-mode=AlwaysAllow \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key`,
	}
	var o serveFlags
	o.add(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		plan, err := o.plan(p, cmd.Flags())
		return func(ctx context.Context) error {
			if o.dev {
				return o.serveDev(ctx, plan, p.stdout)
			}
			return o.serve(ctx, plan)
		}, errors.Join(usage.CheckArgs(args, 0), err)
	})
	return cmd
}

func (o *serveFlags) add(flags *pflag.FlagSet) {
	o.issuers.add(flags)
	flags.StringVar(&o.listenAddress, "listen-address", ":8443", "`[HOST]:PORT` of the documents")
	flags.StringVar(&o.adminAddress, "admin-address", defaultAdminAddress,
		"`[HOST]:PORT` of /livez, /readyz, /metrics, /status and /history, over plain HTTP")
	flags.IntVar(&o.maxConnections, "max-connections", server.DefaultMaxConnections,
		"how many connections may be open at once, half of them for any --review-address; more wait their turn")
	flags.BoolVar(&o.metricsPerIssuer, "metrics-per-issuer", true, "include the series that have an issuer label in /metrics")
	flags.StringVar(&o.healthCheckPath, "health-check-path", "", "`PATH` at --listen-address that answers 200 while ready, for a load balancer")
	o.reviews.add(flags)
	o.tls.add(flags)
	o.mode = newChoice(modeRBAC, modeAlwaysAllow)
	flags.Var(o.mode, "authorization-mode", "who may read: those whom the cluster allows, or everyone")
	flags.StringSliceVar(&o.audiences, "api-audiences", nil, "`AUDIENCES` that callers' tokens may have in RBAC mode; by default the cluster's")
	flags.StringSliceVar(&o.featureGates, "feature-gates", nil, "`NAME=BOOL`: with "+string(feature.IssuerDiscovery)+"=false both documents are 404, and there are no reviews")
	flags.DurationVar(&o.shutdownDelay, "shutdown-delay", 0, "how long after SIGTERM to fail /readyz and keep serving")
	o.log.add(flags)
	flags.BoolVar(&o.accessLog, "access-log", false, "log each request, without its credentials or query")
	flags.BoolVar(&o.dev, "dev", false, "serve a made-up key on loopback, and print commands to try")
}

func (o *serveFlags) plan(p *program, flags *pflag.FlagSet) (servePlan, error) {
	var plan servePlan
	errs := make([]error, 4, 8)
	registry := prometheus.NewRegistry()
	logger := o.log.logger(p.stderr)
	plan.fleet, errs[3] = o.issuers.describeCommon(logger)
	if o.dev {
		errs[1] = o.checkDev(flags)
	} else {
		errs[0] = errors.Join(o.describeFleet(&plan.fleet), o.reviews.check())
		plan.tls, errs[1] = o.tls.load(flags, plan.fleet.list, logger)
	}
	plan.enabled, errs[2] = gateEnabled(o.featureGates)
	var err error
	plan.reviews, err = o.reviews.load(plan.fleet)
	errs = append(errs, err, o.checkAddresses(), usage.NotNegative("shutdown-delay", o.shutdownDelay))
	plan.server.HealthCheckPath = o.healthCheckPath
	if o.healthCheckPath != "" && !strings.HasPrefix(o.healthCheckPath, "/") {
		errs = append(errs, fmt.Errorf("--health-check-path: %q is not a path; start it with /", o.healthCheckPath))
	}
	plan.server.MaxConnections = o.maxConnections
	if o.maxConnections < 1 {
		errs = append(errs, fmt.Errorf("--max-connections: %d would let nobody in; give 1 or more", o.maxConnections))
	}

	plan.server.Registry = registry
	plan.server.Logger = logger
	plan.server.ShutdownDelay = o.shutdownDelay
	plan.server.AccessLog = o.accessLog
	plan.fleet.Registerer = registry
	plan.fleet.OmitIssuerMetrics = !o.metricsPerIssuer
	if err := errors.Join(errs...); err != nil {
		return plan, err
	}
	if o.mode.value == modeAlwaysAllow {
		plan.fleet.Access = discovery.AllowAll
		return plan, nil
	}
	plan.guard, err = rbac.NewGuard(plan.fleet.cluster, rbac.GuardConfig{Audiences: o.audiences, Logger: logger})
	plan.fleet.Access = plan.guard
	// The cluster was checked when it was found, which leaves the audiences.
	return plan, usage.FlagError("api-audiences", err)
}

func (o *serveFlags) checkAddresses() error {
	addresses := [][2]string{{"listen-address", o.listenAddress}, {"admin-address", o.adminAddress}}
	if o.reviews.address != "" {
		addresses = append(addresses, [2]string{"review-address", o.reviews.address})
	}
	var errs []error
	for n, a := range addresses {
		errs = append(errs, usage.CheckAddress(a[0], a[1]))
		if first := slices.IndexFunc(addresses, func(b [2]string) bool { return a[1] == b[1] }); first < n && !strings.HasSuffix(a[1], ":0") {
			errs = append(errs, fmt.Errorf("--%s: %q is also --%s; give each a port of its own", a[0], a[1], addresses[first][0]))
		}
	}
	return errors.Join(errs...)
}

func (o *serveFlags) describeFleet(plan *fleetPlan) error {
	o.issuers.mirrorByDefault()
	var clusterUse string
	var modeErr error
	switch guarded := o.mode.value == modeRBAC; {
	case guarded && o.issuers.configFile != "":
		modeErr = errors.New("--config: needs --authorization-mode=AlwaysAllow, because one cluster's RBAC can't speak for the others; add it")
	case guarded:
		clusterUse = "--authorization-mode=RBAC (or use AlwaysAllow to publish to everyone)"
	case len(o.audiences) > 0:
		modeErr = errors.New("--api-audiences: has no effect with --authorization-mode=AlwaysAllow; remove one of them")
	}
	_, err := o.issuers.describe(plan, record.Serve, nil, clusterUse)
	return errors.Join(err, usage.FlagError("config", plan.list.Errors()), modeErr)
}

func gateEnabled(settings []string) (bool, error) {
	gate := featuregate.NewFeatureGate()
	if err := feature.AddTo(gate); err != nil {
		return false, err
	}
	value := strings.Join(settings, ",")
	if err := gate.Set(value); err != nil {
		return false, fmt.Errorf("--feature-gates: %q: %w; write %s=true or false", value, err, feature.IssuerDiscovery)
	}
	given := map[string]bool{}
	for setting := range strings.SplitSeq(strings.ReplaceAll(value, " ", ""), ",") {
		name, word, _ := strings.Cut(setting, "=")
		on, _ := strconv.ParseBool(word) // The gate has checked it.
		if before, twice := given[name]; twice && before != on {
			return false, fmt.Errorf("--feature-gates: %s is given twice, as true and false; keep one", name)
		}
		given[name] = on
	}
	return gate.Enabled(feature.IssuerDiscovery), nil
}

func (o *serveFlags) serve(ctx context.Context, plan servePlan) error {
	issuers, err := fleet.New(plan.fleet.Config)
	if err != nil {
		return usage.Error{Err: err}
	}
	plan.tls.warnOfUncoveredHosts(issuers, plan.server.Logger)
	plan.fleet.start(ctx, issuers)
	if plan.fleet.startErr(issuers) != nil {
		issuers.AwaitStores(ctx)
	}
	if err := plan.fleet.startErr(issuers); err != nil {
		return usage.Error{Err: err}
	}
	if plan.guard != nil {
		// RBAC mode has the one issuer of the flags, which is never replaced.
		issuers.Issuers()[0].Keyring().Subscribe(plan.guard.Update)
	}
	plan.server.Documents = issuers
	plan.server.IsDocument = issuers.IsDocument
	plan.server.Ready = issuers.Ready
	plan.server.Workers = plan.fleet.workers(issuers)
	plan.server.Status = issuers.Status
	plan.server.History = issuers.History
	plan.tls.addTo(&plan.server, issuers)
	if !plan.enabled {
		plan.server.Documents = http.HandlerFunc(issuers.NotFound)
		plan.server.IsDocument = func(*http.Request) bool { return false }
		plan.server.Logger.Warn("the feature gate is off, so both documents are 404, and there are no reviews", "gate", feature.IssuerDiscovery)
	} else if o.reviews.address != "" {
		plan.reviews.addTo(&plan.server, issuers)
		plan.server.ReviewListener, err = listen(ctx, "review-address", o.reviews.address)
		if err != nil {
			return err
		}
		defer plan.server.ReviewListener.Close()
	}
	if o.tls.insecureHTTP && o.mode.value == modeRBAC {
		plan.server.Logger.Warn("callers' tokens arrive unencrypted: --insecure-http is set in RBAC mode")
	} else if o.tls.insecureHTTP && plan.server.ReviewListener != nil {
		plan.server.Logger.Warn("callers' tokens arrive unencrypted: --insecure-http is set with --review-address")
	}
	if plan.server.Listener == nil {
		plan.server.Listener, err = listen(ctx, "listen-address", o.listenAddress)
		if err != nil {
			return err
		}
		defer plan.server.Listener.Close()
	}
	plan.server.Admin, err = listen(ctx, "admin-address", o.adminAddress)
	if err != nil {
		return err
	}
	return server.Run(ctx, plan.server)
}
