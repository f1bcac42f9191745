package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
)

func (p *program) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check a configuration file, or the flags of one issuer",
		Long: `Check the issuer flags of serve, or --config, and any --review-policy-file. It reads the local files that
they name, contacts nothing, and reports every error and warning. Only an error makes it exit 2.`,
		Example: `  # In CI, where the key files and kubeconfigs aren't at hand
  issuer-discovery validate --config fleet.yaml --skip-files`,
	}
	var o app.ValidateOptions
	flags := cmd.Flags()
	addFleetFlags(flags, &o.FleetOptions)
	addPolicyFileFlag(flags, &o.ReviewPolicyFile)
	flags.BoolVar(&o.SkipFiles, "skip-files", false, "don't read the key files, CA files, kubeconfigs and revocation lists")
	cmd.RunE = p.action(func(args []string) (work, error) {
		o.Args = args
		o.Given = givenFlags(flags)
		o.Complete()
		summary, err := o.Validate(cmd.Context())
		for _, warning := range usage.Causes(errors.Join(summary.Warnings...)) {
			p.printWarning(warning.Error())
		}
		return func(context.Context) error { return p.printValid(summary, o.ReviewPolicyFile != "") }, err
	})
	return cmd
}

func (p *program) printValid(summary app.Summary, hasPolicyFile bool) error {
	counts := fmt.Sprint("issuers: ", summary.Issuers)
	if summary.Templates > 0 {
		counts += fmt.Sprint(", templates: ", summary.Templates)
	}
	if hasPolicyFile {
		counts += fmt.Sprint(", policies: ", summary.Policies)
	}
	_, err := fmt.Fprintf(p.stdout, "valid; %s, warnings: %d\n", counts, len(summary.Warnings))
	return err
}
