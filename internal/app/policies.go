package app

import (
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
)

// policyPlan is what --review-policy-file said when it was validated.
type policyPlan struct {
	list []config.Policy
	// file is nil if there is none to follow.
	file *files.Policies
}

// loadPolicies takes an empty path for no policies.
func loadPolicies(path string, plan *fleetPlan) (policyPlan, error) {
	if path == "" {
		return policyPlan{}, nil
	}
	file := &files.Policies{
		Path:     path,
		Fleet:    plan.providers.configFile != nil,
		Interval: plan.config.RefreshInterval,
		Logger:   plan.config.Logger,
	}
	list, err := file.Load()
	return policyPlan{list: list, file: file}, usage.FlagError("review-policy-file", err)
}

// plannedIssuers lets validate check policies against a list without running it. It implements review.Issuers, and
// counts a URL as known if a template or an adopted issuer could turn out to have it.
type plannedIssuers struct {
	firstURLs map[issuerurl.Address]issuerurl.Address
	adopts    bool
	templates []*config.Issuer
	// matchers parallels templates.
	matchers []func(config.Route) bool
}

func newPlannedIssuers(list config.List) plannedIssuers {
	p := plannedIssuers{firstURLs: map[issuerurl.Address]issuerurl.Address{}}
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

func (p plannedIssuers) FirstURL(url issuerurl.Address) issuerurl.Address {
	matchesURL := func(matches func(config.Route) bool) bool { return matches(config.DiscoveryRoute(url)) }
	if p.firstURLs[url] == "" && (p.adopts || slices.ContainsFunc(p.matchers, matchesURL)) {
		return url
	}
	return p.firstURLs[url]
}
