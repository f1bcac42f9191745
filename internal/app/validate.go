package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/sources"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/review"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// ValidateOptions are the flags of validate.
type ValidateOptions struct {
	FleetOptions
	// Args should be empty.
	Args             []string
	ReviewPolicyFile string
	// SkipFiles leaves unread the key files, kubeconfigs, CA files and revocation lists.
	SkipFiles bool
}

// Summary is what validate has found, besides errors.
type Summary struct {
	Issuers   int
	Templates int
	Policies  int
	// Warnings may each join several.
	Warnings []error
}

// Complete sets the options that the others imply.
func (o *ValidateOptions) Complete() {
	o.mirrorByDefault()
	o.validateOnly = true
	o.skipFiles = o.SkipFiles
}

// Validate is the whole command. It reads local files, contacts nothing, and returns the warnings even with an error.
func (o *ValidateOptions) Validate(ctx context.Context) (Summary, error) {
	plan, planErr := o.newPlan(slog.New(slog.DiscardHandler))
	entries, issuersErr := o.loadIssuers(plan, nil, "")
	list := plan.providers.list
	errs := append([]error{usage.CheckArgs(o.Args, 0), planErr, issuersErr, list.Err}, list.Invalid...)

	warnings := publishWarnings(entries, list)
	if o.ConfigFile == "" && errors.Join(errs...) == nil {
		entries = []config.Entry{{Issuer: plan.providers.flagIssuer}}
	}
	warnings = append(warnings, urlWarnings(entries)...)

	policies, err := loadPolicies(o.ReviewPolicyFile, plan)
	errs = append(errs, err)
	if list.Errors() == nil {
		warnings = append(warnings, review.Warnings(policies.list, newPlannedIssuers(list))...)
	}

	if !o.SkipFiles {
		fileErrs, fileWarnings := checkFiles(ctx, entries, plan.providers.revoked)
		errs = append(errs, fileErrs...)
		warnings = append(warnings, fileWarnings...)
	}

	summary := Summary{Policies: len(policies.list), Warnings: warnings}
	for _, issuer := range list.Issuers {
		if isTemplate(issuer) {
			summary.Templates++
		} else {
			summary.Issuers++
		}
	}
	return summary, errors.Join(errs...)
}

// publishWarnings returns the mistakes that only publish would refuse. They aren't errors, since serve ignores publishTo.
func publishWarnings(entries []config.Entry, served config.List) []error {
	published := config.Admit(entries, nil, publish.New(publish.Config{}).Claims)
	reported := sets.New(status.Messages(served.Invalid...)...)
	return slices.DeleteFunc(published.Invalid, func(err error) bool { return reported.HasAny(status.Messages(err)...) })
}

func urlWarnings(entries []config.Entry) []error {
	var warnings []error
	for _, e := range entries {
		for _, url := range e.URLs {
			for _, warning := range issuerurl.Warnings(string(url)) {
				warnings = append(warnings, e.Locate("url", errors.New(warning)))
			}
		}
	}
	return warnings
}

// checkFiles reads each entry's key files, kubeconfigs and CA files, as far as the entry could be read.
func checkFiles(ctx context.Context, entries []config.Entry, revoked []revocation.Entry) (errs, warnings []error) {
	signers := status.Signers{}
	shared := revocation.NewList(revoked...)
	sharedAudit := shared.Audit()
	var listWarnings []string
	for _, e := range entries {
		var keys []jwks.Key
		for n, source := range e.Sources {
			field := fmt.Sprintf("sources[%d]", n)
			reading, err := sources.Check(ctx, source)
			keys = append(keys, reading.Keys.Keys()...)
			errs = append(errs, e.Locate(field, err))
			for _, warning := range reading.Warnings {
				warnings = append(warnings, e.Locate(field, fmt.Errorf("%s: %s", source.File, warning)))
			}
		}
		set, err := jwks.NewSet(keys...)
		errs = append(errs, e.Locate("sources", err))
		if len(e.URLs) == 0 {
			continue
		}
		signers.Add(e.URLs[0], set)
		for _, warning := range signers.Warnings(e.URLs[0], set) {
			warnings = append(warnings, e.Locate("sources", errors.New(warning)))
		}
		if len(keys) == 0 {
			continue
		}
		known := revocation.Refs(keys)
		own := revocation.NewList(e.RevokedKeyIDs...)
		published := withoutKeys(known, slices.Concat(shared.Match(known), own.Match(known)))
		if len(published) == 0 {
			warnings = append(warnings, e.Locate("sources", errors.New("every key in the key files is revoked; add a new one")))
		}
		ownAudit := own.Audit()
		ownAudit.Add(known, published)
		sharedAudit.Add(known, published)
		listWarnings = append(listWarnings, ownAudit.Warnings()...)
	}
	// Without a key file, nothing can be said of any entry.
	if len(signers) > 0 {
		listWarnings = append(listWarnings, sharedAudit.Warnings()...)
	}
	for _, warning := range listWarnings {
		warnings = append(warnings, errors.New(warning))
	}
	return errs, warnings
}

func withoutKeys(keys, others []publickey.Ref) []publickey.Ref {
	return slices.DeleteFunc(slices.Clone(keys), func(key publickey.Ref) bool {
		return slices.ContainsFunc(others, func(other publickey.Ref) bool { return other.Fingerprint == key.Fingerprint })
	})
}
