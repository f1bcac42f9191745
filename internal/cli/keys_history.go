package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

type historyFlags struct {
	admin  adminFlag
	issuer string
	at     string
	output outputFlag
}

func (p *program) keysHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show how a running server's keys have changed, or which it had at some time",
		Long: `Show each issuer's last 200 changes, oldest first, from the /history of a running serve or publish --watch.

Issuers that have ended are included. With --at, it exits 1 if an issuer's history doesn't reach back that far.`,
		Example: `  issuer-discovery keys history --issuer=https://oidc.example.com/blue
  issuer-discovery keys history --issuer=https://oidc.example.com/blue --at=2026-03-17T14:00:00Z`,
	}
	var o historyFlags
	flags := cmd.Flags()
	o.admin.add(flags)
	flags.StringVar(&o.issuer, "issuer", "", "`URL` of the one issuer to show")
	flags.StringVar(&o.at, "at", "", "show the keys published at this `TIME`: RFC 3339, or an age such as 36h")
	o.output = addOutputFlag(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		query := history.Query{Issuer: issuerurl.Address(o.issuer)}
		errs := []error{usage.CheckArgs(args, 0), o.admin.check()}
		if o.at != "" {
			var err error
			query.At, err = history.ParseTime(o.at, time.Now())
			if err != nil {
				errs = append(errs, fmt.Errorf("--at: %.100q %w", o.at, err))
			}
		}
		return func(ctx context.Context) error { return o.run(ctx, p, query) }, errors.Join(errs...)
	})
	return cmd
}

func (o *historyFlags) run(ctx context.Context, p *program, query history.Query) error {
	report, err := status.FetchHistory(ctx, o.admin.hostPort(), query)
	if err != nil {
		return err
	}
	if len(report.Issuers) == 0 && o.issuer != "" {
		return fmt.Errorf("the server has no history of %q; leave out --issuer to see those that it has", o.issuer)
	}
	for _, warning := range report.Warnings {
		p.printWarning(warning)
	}
	reachErr := report.CheckReach()
	switch {
	case o.output.json():
		err = printJSON(p.stdout, report)
	case reachErr == nil || len(report.Issuers) > 1:
		err = report.Print(p.stdout)
	}
	return errors.Join(err, reachErr)
}
