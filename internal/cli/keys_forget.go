package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

func (p *program) keysForgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget",
		Short: "Delete what the state holds about an issuer, except its revocations",
		Long: `Delete all that the store holds about an issuer, except its revocations. Its copies then stay as they are,
so another publisher can take them over. First take the issuer out of its file and stop every process that
uses the store, or the issuer will be stored again.

That deletes its last good and retained keys, its history, and the records of its removal and its copies.
It exits 1 if the store holds nothing about the issuer.`,
		Example: `  issuer-discovery keys forget --issuer=https://oidc.example.com/blue --state-dir=state`,
	}
	var o app.ForgetOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Issuer, "issuer", "", "`URL` of the issuer to forget")
	flags.StringVar(&o.Destination, "destination", "", "in place of --issuer, forget one former `DEST`, so that publish leaves it alone")
	addStoreFlags(flags, &o.StoreOptions)
	cmd.RunE = p.action(func(args []string) (work, error) {
		forgetter, err := o.Validate()
		return func(ctx context.Context) error { return p.forget(ctx, forgetter) }, errors.Join(usage.CheckArgs(args, 0), err)
	})
	return cmd
}

func (p *program) forget(ctx context.Context, forgetter *app.Forgetter) error {
	deleted, err := forgetter.Run(ctx)
	for _, name := range deleted {
		fmt.Fprintln(p.stdout, sanitize.Escape("deleted: "+name))
	}
	return err
}
