package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

type unrevokeFlags struct {
	kid     string
	issuers []string
	storeFlags
}

func (p *program) keysUnrevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unrevoke",
		Short: "Undo a revocation that the state remembers",
		Long: `Unrevoke lets a revoked key be published again. It changes the store, and each running process follows at
its next look. It exits 1 if no such revocation is remembered.

Take the key off every revocation list first. A process that still has it on one revokes it again.`,
		Example: `  issuer-discovery keys unrevoke --kid="$KID" --state-namespace=issuer-discovery`,
	}
	var o unrevokeFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.kid, "kid", "", "`ID` or fingerprint of the key")
	flags.StringArrayVar(&o.issuers, "issuer", nil, "issuer `URL` for which to undo it; repeatable. Without it, all")
	o.add(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		stores, err := o.stores()
		kidErr := checkKeyID("kid", o.kid)
		if o.kid == "" {
			kidErr = errors.New("--kid: is required; give the key's ID, as issuer-discovery keys shows it")
		}
		return func(ctx context.Context) error { return o.unrevoke(ctx, p, stores) }, errors.Join(usage.CheckArgs(args, 0), kidErr, err)
	})
	return cmd
}

func (o *unrevokeFlags) unrevoke(ctx context.Context, p *program, stores []state.Store) error {
	all, err := state.ListRevocations(ctx, stores, o.issuers...)
	if err != nil {
		return err
	}
	fingerprint, err := o.findKey(all)
	if err != nil {
		return err
	}
	var undone []state.Remembered
	var urls, otherURLs []string
	for _, r := range all {
		switch {
		case r.Fingerprint != fingerprint:
		case o.covers(r):
			undone = append(undone, r)
			urls = append(urls, r.URL)
		default:
			otherURLs = append(otherURLs, r.URL)
		}
	}
	if err := state.Unrevoke(ctx, stores, undone); err != nil {
		return err
	}
	for _, url := range slices.Compact(urls) {
		fmt.Fprintln(p.stdout, sanitize.Escape("unrevoked: "+fingerprint+" for "+url))
	}
	if len(otherURLs) > 0 {
		p.printWarning("the key stays revoked for each issuer that has one of these URLs: " + strings.Join(slices.Compact(otherURLs), ", "))
	}
	return nil
}

func (o *unrevokeFlags) covers(r state.Remembered) bool {
	return len(o.issuers) == 0 || slices.Contains(o.issuers, r.URL)
}

// findKey returns the fingerprint of the one revoked key that --kid names.
func (o *unrevokeFlags) findKey(all []state.Remembered) (string, error) {
	var keys []publickey.Ref
	for _, r := range all {
		if o.covers(r) {
			keys = append(keys, r.Ref())
		}
	}
	var fingerprints []string
	for _, key := range revocation.Named(o.kid).Match(keys) {
		fingerprints = record.Union(fingerprints, []string{key.Fingerprint})
	}
	switch len(fingerprints) {
	case 0:
		return "", fmt.Errorf("no revocation of %.100q is remembered there; check the ID, the store and any --issuer", o.kid)
	case 1:
		return fingerprints[0], nil
	}
	return "", usage.Error{Err: fmt.Errorf("--kid: %.100q names %d revoked keys; give one of the fingerprints %s",
		o.kid, len(fingerprints), strings.Join(fingerprints, ", "))}
}
