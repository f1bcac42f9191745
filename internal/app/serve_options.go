package app

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"k8s.io/component-base/featuregate"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/feature"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/rbac"
)

// The values of --authorization-mode.
const (
	ModeRBAC        = "RBAC"
	ModeAlwaysAllow = "AlwaysAllow"
)

// ServeOptions are the flags of serve.
type ServeOptions struct {
	FleetOptions
	TLS TLSOptions

	ListenAddress string
	AdminAddress  string
	// ReviewAddress is empty if there are no reviews.
	ReviewAddress    string
	ReviewPolicyFile string

	// AuthorizationMode is ModeRBAC or ModeAlwaysAllow. Any other value means ModeRBAC.
	AuthorizationMode string
	APIAudiences      []string
	FeatureGates      []string

	HealthCheckPath  string
	MaxConnections   int
	ShutdownDelay    time.Duration
	MetricsPerIssuer bool
	AccessLog        bool
	Logger           *slog.Logger

	// Dev has a made-up issuer served on loopback. DevStarted is then called once it answers.
	Dev        bool
	DevStarted func(DevServer)
}

// Complete sets the options that the others imply.
func (o *ServeOptions) Complete() {
	if o.Dev {
		o.completeDev()
		return
	}
	o.mirrorByDefault()
}

// Validate reads the files that the options name, and joins all that is wrong. It opens no port and writes nothing.
func (o *ServeOptions) Validate() (*Server, error) {
	plan, planErr := o.newPlan(o.Logger)
	s := &Server{options: *o, fleet: plan}
	var errs []error
	var err error
	if o.Dev {
		errs = append(errs, o.checkDev())
	} else {
		errs = append(errs, o.loadServedIssuers(plan))
		errs = append(errs, o.checkAuthorization(), o.checkReviews())
		s.tls, err = o.TLS.load(o.Given, plan.providers.list, o.Logger)
		errs = append(errs, err)
	}
	s.gateEnabled, err = gateEnabled(o.FeatureGates)
	errs = append(errs, err, planErr)
	s.policies, err = loadPolicies(o.ReviewPolicyFile, plan)
	errs = append(errs, err, checkAddresses(o.addresses()), o.checkServer())
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	if o.usesRBAC() {
		s.guard, err = rbac.NewGuard(plan.cluster, rbac.GuardConfig{Audiences: o.APIAudiences, Logger: o.Logger})
		if err != nil {
			// The cluster was checked when it was found, which leaves the audiences.
			return nil, usage.FlagError("api-audiences", err)
		}
	}
	return s, nil
}

func (o *ServeOptions) usesRBAC() bool { return o.AuthorizationMode != ModeAlwaysAllow }

func (o *ServeOptions) loadServedIssuers(plan *fleetPlan) error {
	var clusterUse string
	if o.usesRBAC() && o.ConfigFile == "" {
		clusterUse = "--authorization-mode=RBAC (or use AlwaysAllow to publish to everyone)"
	}
	plan.config.Provider.Command = record.Serve
	_, err := o.loadIssuers(plan, nil, clusterUse)
	return errors.Join(err, usage.FlagError("config", plan.providers.list.Errors()))
}

func (o *ServeOptions) checkAuthorization() error {
	switch {
	case o.usesRBAC() && o.ConfigFile != "":
		return errors.New("--config: needs --authorization-mode=AlwaysAllow, because one cluster's RBAC can't speak for the others; add it")
	case !o.usesRBAC() && len(o.APIAudiences) > 0:
		return errors.New("--api-audiences: has no effect with --authorization-mode=AlwaysAllow; remove one of them")
	}
	return nil
}

func (o *ServeOptions) checkReviews() error {
	switch {
	case o.ReviewAddress == "" && o.ReviewPolicyFile != "":
		return errors.New("--review-policy-file: has no effect without --review-address; add that, as in --review-address=:8444")
	case o.ReviewAddress != "" && o.ReviewPolicyFile == "":
		return errors.New("--review-address: needs --review-policy-file, which says whose tokens are good; add it")
	}
	return nil
}

func (o *ServeOptions) addresses() []addressFlag {
	flags := []addressFlag{{"listen-address", o.ListenAddress}, {"admin-address", o.AdminAddress}}
	if o.ReviewAddress != "" {
		flags = append(flags, addressFlag{"review-address", o.ReviewAddress})
	}
	return flags
}

func (o *ServeOptions) checkServer() error {
	errs := []error{usage.NotNegative("shutdown-delay", o.ShutdownDelay)}
	if o.HealthCheckPath != "" && !strings.HasPrefix(o.HealthCheckPath, "/") {
		errs = append(errs, fmt.Errorf("--health-check-path: %q is not a path; start it with /", o.HealthCheckPath))
	}
	if o.MaxConnections < 1 {
		errs = append(errs, fmt.Errorf("--max-connections: %d would let nobody in; give 1 or more", o.MaxConnections))
	}
	return errors.Join(errs...)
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
