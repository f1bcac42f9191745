package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"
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

func (p *program) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check a configuration file, or the flags of one issuer",
		Long: `Validate takes the issuer flags of serve, or --config, and any --review-policy-file. It reads the local
files that they name, contacts nothing, and reports every error and warning.
It exits 2 if there is an error, and otherwise 0.`,
		Example: `  # In CI, where the key files and kubeconfigs aren't at hand
  issuer-discovery validate --config fleet.yaml --skip-files`,
	}
	o := issuerFlags{skipState: true}
	var reviews reviewFlags
	o.add(cmd.Flags())
	reviews.addFile(cmd.Flags())
	cmd.Flags().BoolVar(&o.skipFiles, "skip-files", false, "check only the configuration or flags, and read none of the files that they name")
	cmd.RunE = p.action(func(args []string) (work, error) {
		o.mirrorByDefault()
		plan, commonErr := o.describeCommon(slog.New(slog.DiscardHandler))
		// What only publish would refuse is a warning, since serve ignores publishTo.
		entries, err := o.describe(&plan, "", nil, "")
		errs := slices.Concat([]error{usage.CheckArgs(args, 0), commonErr, err, plan.list.Err}, plan.list.Invalid)
		warnings := without(config.Admit(entries, nil, publish.New(publish.Config{}).Claims).Invalid, plan.list.Invalid)
		if plan.file == nil && errors.Join(errs...) == nil {
			entries = []config.Entry{{Issuer: &o.issuer}}
		}
		for _, e := range entries {
			for _, url := range e.URLs {
				for _, warning := range issuerurl.Warnings(url) {
					warnings = append(warnings, e.Locate("url", errors.New(warning)))
				}
			}
		}
		policies, err := reviews.load(plan)
		errs = append(errs, err)
		if plan.list.Errors() == nil {
			warnings = append(warnings, review.Warnings(policies.policies, newPlannedIssuers(plan.list))...)
		}
		if !o.skipFiles {
			fileErrs, fileWarnings := checkFiles(cmd.Context(), entries, plan.revoked)
			errs = append(errs, fileErrs...)
			warnings = append(warnings, fileWarnings...)
		}
		for _, warning := range usage.Causes(errors.Join(warnings...)) {
			p.printWarning(warning.Error())
		}
		return func(context.Context) error {
			issuers := len(slices.DeleteFunc(slices.Clone(plan.list.Issuers), func(i *config.Issuer) bool { return i.Objects != nil }))
			counts := fmt.Sprint("issuers: ", issuers)
			if hasTemplates(plan.list) {
				counts += fmt.Sprint(", templates: ", len(plan.list.Issuers)-issuers)
			}
			if policies.file != nil {
				counts += fmt.Sprint(", policies: ", len(policies.policies))
			}
			_, err := fmt.Fprintf(p.stdout, "valid; %s, warnings: %d\n", counts, len(warnings))
			return err
		}, errors.Join(errs...)
	})
	return cmd
}

func without(errs, others []error) []error {
	known := sets.New(status.Messages(others...)...)
	return slices.DeleteFunc(errs, func(err error) bool { return known.HasAny(status.Messages(err)...) })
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
