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
		Short: "Delete what the state holds about an issuer, but for its revocations",
		Long: `Forget deletes an issuer's last good and retained keys from the store, with its history and the records of
its removal and of its copies. The issuer then never ends, and its copies stay as they are, so another publisher
can take them over. It exits 1 if the store holds nothing about the issuer.

Stop every process that uses the store first, and take the issuer out of its file. One that runs would
store it again.`,
		Example: `  issuer-discovery keys forget --issuer=https://oidc.example.com/blue --state-dir=state`,
	}
	var o app.ForgetOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Issuer, "issuer", "", "`URL` of the issuer")
	flags.StringVar(&o.Destination, "destination", "", "in place of --issuer, the one former `DEST` that publish is to stop looking after")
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
