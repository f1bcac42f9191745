package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

func (p *program) verifyCommand() *cobra.Command {
	var (
		keys             keyFlags
		issuer, audience string
	)
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Verify a service-account token",
		Long: `Verify a token, from FILE or standard input, with its issuer's published keys. Print whose it is and when it
expires, or why it fails. The token is sent nowhere, so this can't see that its pod or account has been deleted.

For an entry with a tokenIssuer, give that as --issuer, and the document under the entry's url as --discovery-url.`,
		Example: `  kubectl create token default --audience vault |
    issuer-discovery verify --issuer https://oidc.example.com --audience vault`,
	}
	cmd.Flags().StringVar(&issuer, "issuer", "", "`URL` of the issuer to trust (required)")
	cmd.Flags().StringVar(&audience, "audience", "", "`NAME` that must be in the token's aud (required)")
	maxLifetime := cmd.Flags().Duration("max-token-lifetime", token.DefaultMaxLifetime,
		"refuse a token that lives longer than this, or a pod's default token that is older")
	keys.add(cmd.Flags())
	output := addOutputFlag(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		fetchKeys, err := keys.load(p, issuer)
		problems := []error{usage.CheckArgs(args, 1), err}
		if audience == "" {
			problems = append(problems, errors.New("--audience is required; give the name of the service that the token is for"))
		}
		if *maxLifetime <= 0 {
			const format = "--max-token-lifetime: no token would pass with %s; give the longest lifetime to accept"
			problems = append(problems, fmt.Errorf(format, *maxLifetime))
		}
		expected := token.Expected{Audiences: []string{audience}, MaxLifetime: *maxLifetime}
		path := "-"
		if len(args) > 0 {
			path = args[0]
		}
		// Nobody should have to paste a token to learn that a flag is wrong.
		flagsErr := errors.Join(problems...)
		if path == "-" && (flagsErr != nil || len(p.problems) > 0) {
			return nil, flagsErr
		}
		rawToken, tokenErr := p.readToken(path)
		if err := errors.Join(flagsErr, tokenErr); err != nil {
			return nil, err
		}
		return func(ctx context.Context) error {
			result := verifyToken(ctx, issuer, fetchKeys, expected, rawToken)
			var err error
			if output.json() {
				err = printJSON(p.stdout, result)
			} else {
				err = result.print(p.stdout)
			}
			if err == nil && !result.Valid {
				return errNo
			}
			return err
		}, nil
	})
	return cmd
}
