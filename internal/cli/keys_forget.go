package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/migrate"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

type forgetFlags struct {
	issuer      string
	destination string
	storeFlags
}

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
	var o forgetFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.issuer, "issuer", "", "`URL` of the issuer")
	flags.StringVar(&o.destination, "destination", "", "in place of --issuer, the one former `DEST` that publish is to stop looking after")
	o.add(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		stores, err := o.stores()
		return func(ctx context.Context) error { return o.forget(ctx, p, stores) }, errors.Join(usage.CheckArgs(args, 0), o.check(), err)
	})
	return cmd
}

func (o *forgetFlags) check() error {
	switch {
	case o.issuer == "" && o.destination == "":
		return errors.New("--issuer: is required; give the issuer's URL")
	case o.issuer != "" && o.destination != "":
		return errors.New("--destination: can't be used with --issuer, which covers all of the issuer's destinations; keep one of them")
	case o.issuer != "":
		return usage.FlagError("issuer", issuerurl.Check(o.issuer))
	}
	_, err := publish.RecordName(o.destination)
	return usage.FlagError("destination", err)
}

func (o *forgetFlags) forgetIn(ctx context.Context, store state.Store) (deleted []string, _ error) {
	// An older release's records would otherwise bring the issuer back. For whom they are converted makes no difference.
	store = migrate.Store(store, migrate.Process{Command: record.Serve, URLs: func() []string { return []string{o.issuer} }})
	if o.issuer != "" {
		return state.Forget(ctx, store, o.issuer)
	}
	name, _ := publish.RecordName(o.destination) // It has been checked.
	return state.ForgetRecord(ctx, store, name)
}

func (o *forgetFlags) forget(ctx context.Context, p *program, stores []state.Store) error {
	found := false
	for _, store := range stores {
		deleted, err := o.forgetIn(ctx, store)
		for _, place := range deleted {
			found = true
			fmt.Fprintln(p.stdout, sanitize.Escape("deleted: "+place))
		}
		if err != nil {
			return err
		}
	}
	if !found {
		return fmt.Errorf("nothing is stored about %.200q there; check the spelling and the store", cmp.Or(o.issuer, o.destination))
	}
	return nil
}
