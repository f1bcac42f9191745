package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

const maxWarnings = 20

// errNobody is in the warning of a rule whose issuer the server doesn't have.
var errNobody = errors.New("allows nobody")

// Warnings returns the policies' own, and one for each rule whose issuer the server doesn't have, or that another rule
// has under another URL.
func Warnings(policies []config.Policy, issuers Issuers) (warnings []error) {
	for _, p := range policies {
		warnings = append(warnings, p.Warnings...)
		named := map[issuerurl.Address]issuerurl.Address{}
		for _, rule := range p.Allow {
			var err error
			switch {
			case rule.Issuer == "":
			case config.IsPattern(rule.Issuer):
				err = checkPattern(rule.Issuer, issuers.Templates())
			default:
				err = checkURL(rule.Issuer, issuers.FirstURL(rule.Issuer), named)
			}
			if err != nil {
				warnings = append(warnings, fmt.Errorf("%s: %w", rule.Place, err))
			}
		}
	}
	return warnings
}

func checkPattern(pattern issuerurl.Address, templates []*config.Issuer) error {
	for _, template := range templates {
		// Comparing the text before the first placeholder is far cheaper, and rules out most templates.
		start, _, _ := strings.Cut(string(template.URLs[0]), "{")
		if strings.HasPrefix(string(pattern), start) && template.HasPattern(pattern) {
			return nil
		}
	}
	return fmt.Errorf("%w, because no template makes issuers at %q; copy a template's url, "+
		"and replace placeholders only by values that it selects", errNobody, pattern)
}

// checkURL notes in named under which URL the rules so far have each issuer.
func checkURL(url, first issuerurl.Address, named map[issuerurl.Address]issuerurl.Address) error {
	switch {
	case first == "":
		return fmt.Errorf("%w, because this server has no issuer %q; write it exactly as issuer-discovery keys shows it, "+
			"which is its url and not its tokenIssuer", errNobody, url)
	case cmp.Or(named[first], url) != url:
		return fmt.Errorf("gives one cluster two prefixes, since %q and %q are one issuer; name only one, which covers both",
			named[first], url)
	}
	named[first] = url
	return nil
}

func (r *Reviewer) warnings() []error {
	current := r.current.Load().policies
	var policies []config.Policy
	for _, name := range slices.Sorted(maps.Keys(current)) {
		policies = append(policies, current[name].Policy)
	}
	return Warnings(policies, r.issuers)
}

func (r *Reviewer) firstWarnings() []string {
	warnings := r.warnings()
	return status.Messages(warnings[:min(len(warnings), maxWarnings)]...)
}

// Describe adds to a report what is wrong with the policies.
func (r *Reviewer) Describe(report *status.Report) {
	if err := r.current.Load().err; err != nil {
		err = fmt.Errorf("the review policies' last edit is not applied in full: %w", err)
		report.Problems = append(report.Problems, status.Messages(err)...)
	}
	report.Warnings = append(report.Warnings, r.firstWarnings()...)
}

// Run logs each new warning, until ctx is done.
func (r *Reviewer) Run(ctx context.Context) {
	var logged []string
	for {
		warnings := r.firstWarnings()
		for _, warning := range warnings {
			if !slices.Contains(logged, warning) {
				r.logger.Warn("a review policy needs a change", "warning", warning)
			}
		}
		logged = warnings
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Second):
		}
	}
}

// Collectors returns the reviewer's metrics.
func (r *Reviewer) Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		r.reviews,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "issuer_discovery_review_policies_applied",
			Help: "0 while the last edit of the review policies isn't applied in full, and otherwise 1.",
		}, func() float64 {
			if r.current.Load().err != nil {
				return 0
			}
			return 1
		}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "issuer_discovery_review_unknown_issuers",
			Help: "Rules that allow nobody, because the server doesn't have their issuer.",
		}, func() float64 {
			return float64(len(slices.DeleteFunc(r.warnings(), func(err error) bool { return !errors.Is(err, errNobody) })))
		}),
	}
}
