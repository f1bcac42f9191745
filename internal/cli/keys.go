package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

type keysFlags struct {
	admin   adminFlag
	issuer  string
	check   bool
	revoked string
	output  outputFlag
}

func (p *program) keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Show a running server's keys, and where a rotation stands",
		Long: `Show the keys of a running serve or publish --watch, from its /status. With many issuers, show a line for
each, unhealthy ones first.`,
	}
	var o keysFlags
	flags := cmd.Flags()
	o.admin.add(flags)
	flags.StringVar(&o.issuer, "issuer", "", "`URL` of the one issuer to show")
	flags.BoolVar(&o.check, "check", false, "exit 1 if an issuer is down or a problem is reported; warnings and stale sources don't count")
	flags.StringVar(&o.revoked, "revoked", "", "with --check, also exit 1 unless the key with this `ID` is revoked")
	o.output = addOutputFlag(flags)
	cmd.AddCommand(p.keysHistoryCommand(), p.keysWaitCommand(), p.keysCanRemoveCommand(), p.keysUnrevokeCommand(), p.keysForgetCommand())
	cmd.RunE = p.action(func(args []string) (work, error) {
		errs := []error{o.admin.check(), usage.CheckKeyID("revoked", o.revoked)}
		if len(args) > 0 {
			const commands = "keys, keys --issuer URL, keys history, keys wait, keys can-remove, keys unrevoke or keys forget"
			errs = append(errs, fmt.Errorf("unknown command %q; use %s", args[0], commands))
		}
		if o.revoked != "" && !o.check {
			errs = append(errs, errors.New("--revoked: has no effect without --check; add that"))
		}
		return func(ctx context.Context) error { return o.run(ctx, p) }, errors.Join(errs...)
	})
	return cmd
}

func (o *keysFlags) run(ctx context.Context, p *program) error {
	report, err := status.Fetch(ctx, o.admin.hostPort(), o.issuer)
	if err != nil {
		return err
	}
	if len(report.Issuers) == 0 && len(report.Removed) > 0 && o.issuer != "" {
		return errors.New(report.Removed[0].String())
	}
	if len(report.Issuers) == 0 && o.issuer != "" {
		return fmt.Errorf("the server has no issuer %q; leave out --issuer to see those that it has", o.issuer)
	}
	if err := o.print(p, report); err != nil {
		return err
	}
	var revoking []string
	if o.revoked != "" {
		revoking, err = report.CheckRevoked(o.revoked)
		if err != nil {
			return err
		}
	}
	for _, url := range revoking {
		if !o.output.json() {
			fmt.Fprintln(p.stdout, sanitize.Escape("revoked: "+o.revoked+" for "+url))
		}
	}
	if o.check && !report.OK(revoking...) {
		return errNo
	}
	return nil
}

func (o *keysFlags) print(p *program, report status.Report) error {
	if o.output.json() {
		return printJSON(p.stdout, report)
	}
	if !isTerminal(p.stdout) {
		return report.Print(p.stdout)
	}
	var text strings.Builder
	if err := report.Print(&text); err != nil {
		return err
	}
	_, err := fmt.Fprint(p.stdout, wrap(text.String()))
	return err
}
