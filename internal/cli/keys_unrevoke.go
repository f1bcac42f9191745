package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

func (p *program) keysUnrevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unrevoke",
		Short: "Undo a revocation that the state remembers",
		Long: `Let a revoked key be published again. First take it off every revocation list, or it will be revoked again.
Running processes see the change within their --refresh-interval.

It exits 1 if the store remembers no such revocation.`,
		Example: `  issuer-discovery keys unrevoke --kid="$KID" --state-namespace=issuer-discovery`,
	}
	var o app.UnrevokeOptions
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.KeyID, "kid", "", "`ID` or fingerprint of the key")
	flags.StringArrayVar(&o.Issuers, "issuer", nil, "undo it only for this issuer `URL`; repeatable. By default, for all")
	addStoreFlags(flags, &o.StoreOptions)
	cmd.RunE = p.action(func(args []string) (work, error) {
		unrevoker, err := o.Validate()
		return func(ctx context.Context) error { return p.unrevoke(ctx, unrevoker) }, errors.Join(usage.CheckArgs(args, 0), err)
	})
	return cmd
}

func (p *program) unrevoke(ctx context.Context, unrevoker *app.Unrevoker) error {
	result, err := unrevoker.Run(ctx)
	if err != nil {
		return err
	}
	for _, url := range result.URLs {
		fmt.Fprintln(p.stdout, sanitize.Escape("unrevoked: "+result.Fingerprint+" for "+url))
	}
	if len(result.OtherURLs) > 0 {
		p.printWarning("the key stays revoked for each issuer that has one of these URLs: " + strings.Join(result.OtherURLs, ", "))
	}
	return nil
}
