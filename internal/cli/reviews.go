package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/review"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// reviewFlags open the review listener.
type reviewFlags struct {
	address, policyFile string
}

// reviewPlan is their input, checked.
type reviewPlan struct {
	policies []config.Policy
	// file is nil if there is none to follow.
	file *files.Policies
}

func (o *reviewFlags) addFile(flags *pflag.FlagSet) {
	flags.StringVar(&o.policyFile, "review-policy-file", "", "`FILE` of the policies that say whose tokens each service accepts, reloaded live")
}

func (o *reviewFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "review-address", "", "`[HOST]:PORT` on which to answer whether a token is good, for proxies and TokenReview clients")
	o.addFile(flags)
}

func (o *reviewFlags) check() error {
	switch {
	case o.address == "" && o.policyFile != "":
		return errors.New("--review-policy-file: has no effect without --review-address; add that, as in --review-address=:8444")
	case o.address != "" && o.policyFile == "":
		return errors.New("--review-address: needs --review-policy-file, which says whose tokens are good; add it")
	}
	return nil
}

func (o *reviewFlags) load(fleet fleetPlan) (plan reviewPlan, err error) {
	if o.policyFile != "" {
		plan.file = &files.Policies{Path: o.policyFile, Fleet: fleet.file != nil, Interval: fleet.RefreshInterval, Logger: fleet.Logger}
		plan.policies, err = plan.file.Load()
	}
	return plan, usage.FlagError("review-policy-file", err)
}

// addTo gives a server its review handler, with what follows the policies and reports on them.
func (p reviewPlan) addTo(c *server.Config, issuers *fleet.Fleet) {
	reviewer := review.New(issuers, c.Logger)
	describe := c.Status
	reviewer.Apply(p.policies, nil)
	c.Registry.MustRegister(reviewer.Collectors()...)
	c.Reviews = reviewer
	if c.AccessLog {
		c.Reviews = server.DetailedHandler(reviewer.ServeWithDetails)
	}
	c.Workers = append(c.Workers, reviewer.Run)
	if p.file != nil {
		c.Workers = append(c.Workers, func(ctx context.Context) { p.file.Run(ctx, reviewer.Apply) })
	}
	c.Status = func(issuer string) status.Report {
		report := describe(issuer)
		reviewer.Describe(&report)
		return report
	}
}

// plannedIssuers is a list as review.Issuers, whatever its clusters will say.
type plannedIssuers struct {
	firstURLs map[string]string
	adopts    bool
	templates []*config.Issuer
	// matchers parallels templates.
	matchers []func(config.Route) bool
}

func newPlannedIssuers(list config.List) plannedIssuers {
	p := plannedIssuers{firstURLs: map[string]string{}}
	for _, issuer := range list.Issuers {
		p.adopts = len(issuer.URLs) == 0
		if issuer.Objects != nil {
			p.templates = append(p.templates, issuer)
			p.matchers = append(p.matchers, issuer.Matcher(issuer.Objects.Namespaces))
			continue
		}
		for _, url := range issuer.URLs {
			p.firstURLs[url] = issuer.URLs[0]
		}
	}
	return p
}

func (p plannedIssuers) Templates() []*config.Issuer { return p.templates }

func (p plannedIssuers) FirstURL(url string) string {
	matchesURL := func(matches func(config.Route) bool) bool { return matches(config.DiscoveryRoute(url)) }
	if p.firstURLs[url] == "" && (p.adopts || slices.ContainsFunc(p.matchers, matchesURL)) {
		return url
	}
	return p.firstURLs[url]
}
