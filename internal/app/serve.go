package app

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/feature"
	"github.com/issuerdiscovery/issuer-discovery/internal/review"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/rbac"
)

// Server is the command serve, ready to run. [ServeOptions.Validate] makes one.
type Server struct {
	options  ServeOptions
	fleet    *fleetPlan
	tls      tlsPlan
	policies policyPlan
	// guard asks the cluster who may read the documents. It is nil if everyone may.
	guard *rbac.Guard
	// gateEnabled is the feature gate. Without it there are no documents and no reviews.
	gateEnabled bool
	// dev is nil without --dev.
	dev *devIssuer
}

// Run serves until ctx is done. The providers feed a fleet, and the server answers from that fleet.
func (s *Server) Run(ctx context.Context) error {
	if s.options.Dev {
		if err := s.setUpDev(ctx); err != nil {
			return err
		}
		defer s.dev.close()
	}
	registry := prometheus.NewRegistry()
	issuers, err := s.startFleet(ctx, registry)
	if err != nil {
		return usage.Error{Err: err}
	}
	serverConfig := s.serverConfig(issuers, registry)
	return s.listenAndServe(ctx, serverConfig)
}

// startFleet makes the fleet, and has the providers give it its first issuers.
func (s *Server) startFleet(ctx context.Context, registry prometheus.Registerer) (*fleet.Fleet, error) {
	fleetConfig := s.fleet.config
	fleetConfig.Registerer = registry
	fleetConfig.OmitIssuerMetrics = !s.options.MetricsPerIssuer
	if s.options.usesRBAC() {
		fleetConfig.Access = s.guard
	} else {
		fleetConfig.Access = discovery.AllowAll
	}
	issuers, err := fleet.New(fleetConfig)
	if err != nil {
		return nil, err
	}
	if s.tls.enabled() {
		issuers.Subscribe(newCoverageCheck(s.tls, s.options.Logger).check)
	}

	providers := &s.fleet.providers
	providers.start(ctx, issuers)
	if providers.checkKeyFiles(issuers) != nil {
		// A store may remember the keys of a file that can't be read.
		issuers.AwaitStores(ctx)
	}
	if err := providers.checkKeyFiles(issuers); err != nil {
		return nil, err
	}

	if s.guard != nil {
		// RBAC mode has the one issuer of the flags, which is never replaced.
		issuers.Issuers()[0].Keyring().Subscribe(s.guard.Update)
	}
	return issuers, nil
}

// serverConfig says what answers each request, and what runs in the background. It leaves out the listeners.
func (s *Server) serverConfig(issuers *fleet.Fleet, registry *prometheus.Registry) server.Config {
	o := &s.options
	reporter := &statusReporter{issuers: issuers, tls: s.tls}
	c := server.Config{
		Documents:       issuers,
		IsDocument:      issuers.IsDocument,
		Ready:           issuers.Ready,
		Status:          reporter.status,
		History:         issuers.History,
		Workers:         append(s.fleet.providers.workers(issuers), issuers.Run),
		HealthCheckPath: o.HealthCheckPath,
		MaxConnections:  o.MaxConnections,
		ShutdownDelay:   o.ShutdownDelay,
		AccessLog:       o.AccessLog,
		Registry:        registry,
		Logger:          o.Logger,
	}

	if s.tls.enabled() {
		c.GetCertificate = s.tls.files.GetCertificate
		c.Workers = append(c.Workers, func(ctx context.Context) { s.tls.files.Run(ctx, o.Logger) })
		registry.MustRegister(certificates.Collector(s.tls.leaves))
	}
	if s.tls.acme != nil {
		s.tls.acme.Follow(issuers.Hostnames())
		c.GetCertificate = s.tls.acme.GetCertificate // It looks among the files first.
		c.Workers = append(c.Workers, func(ctx context.Context) { s.tls.acme.Run(ctx, issuers.Hostnames) })
	}

	if s.servesReviews() {
		reviewer := review.New(issuers, o.Logger)
		reviewer.Apply(s.policies.list, nil)
		c.Reviews = reviewer
		if o.AccessLog {
			c.Reviews = server.DetailedHandler(reviewer.ServeWithDetails)
		}
		c.Workers = append(c.Workers, reviewer.Run)
		if s.policies.file != nil {
			c.Workers = append(c.Workers, func(ctx context.Context) { s.policies.file.Run(ctx, reviewer.Apply) })
		}
		registry.MustRegister(reviewer.Collectors()...)
		reporter.reviewer = reviewer
	}

	if !s.gateEnabled {
		c.Documents = http.HandlerFunc(issuers.NotFound)
		c.IsDocument = func(*http.Request) bool { return false }
		o.Logger.Warn("the feature gate is off, so both documents are 404, and there are no reviews", "gate", feature.IssuerDiscovery)
	}
	return c
}

func (s *Server) servesReviews() bool { return s.gateEnabled && s.options.ReviewAddress != "" }

// listenAndServe opens the ports, and runs the server and its workers until ctx is done.
func (s *Server) listenAndServe(ctx context.Context, c server.Config) error {
	o := &s.options
	var err error
	if s.servesReviews() {
		c.ReviewListener, err = listen(ctx, "review-address", o.ReviewAddress)
		if err != nil {
			return err
		}
		defer c.ReviewListener.Close()
	}
	s.warnOfUnencryptedTokens()

	if s.dev != nil {
		c.Listener = s.dev.listener
		c.Started = s.reportDevStarted
	} else {
		c.Listener, err = listen(ctx, "listen-address", o.ListenAddress)
		if err != nil {
			return err
		}
		defer c.Listener.Close()
	}

	c.Admin, err = listen(ctx, "admin-address", o.AdminAddress)
	if err != nil {
		return err
	}
	return server.Run(ctx, c)
}

func (s *Server) warnOfUnencryptedTokens() {
	if !s.options.TLS.InsecureHTTP {
		return
	}
	if s.guard != nil {
		s.options.Logger.Warn("callers' tokens arrive unencrypted: --insecure-http is set in RBAC mode")
	} else if s.servesReviews() {
		s.options.Logger.Warn("callers' tokens arrive unencrypted: --insecure-http is set with --review-address")
	}
}

// statusReporter puts /status together from the parts of a server.
type statusReporter struct {
	issuers *fleet.Fleet
	tls     tlsPlan
	// reviewer is nil if there are no reviews.
	reviewer *review.Reviewer
}

func (r *statusReporter) status(issuer issuerurl.Address) status.Report {
	report := r.issuers.Status(issuer)
	report.Problems = append(report.Problems, status.Messages(r.tls.problems()...)...)
	if r.reviewer != nil {
		r.reviewer.Describe(&report)
	}
	return report
}
