package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/doctor"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks/apiserver"
)

type doctorFlags struct {
	client    clientFlags
	cluster   app.ClusterOptions
	tokenFile string
	audience  string
	parties   []string
}

func (p *program) doctorCommand() *cobra.Command {
	var flags doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [ISSUER]",
		Short: "Check an issuer as relying parties see it",
		Long: `Fetch ISSUER's documents as an anonymous relying party does, and print each check with the fix for each fault.
A failure stops verification, and makes the exit code 1. A warning affects only some relying parties.

With --token-file, ISSUER is by default the token's.`,
		Example: `  issuer-discovery doctor https://oidc.example.com
  issuer-discovery doctor https://oidc.example.com --relying-party aws --token-file token --kubeconfig ~/.kube/config`,
	}
	flags.client.add(cmd.Flags())
	addClusterFlags(cmd.Flags(), &flags.cluster, "compare the published keys and issuer with those of the cluster in this `FILE`")
	cmd.Flags().StringVar(&flags.tokenFile, "token-file", "", "`FILE` of a token to check against the published keys, or - for standard input")
	cmd.Flags().StringVar(&flags.audience, "audience", "", "`NAME` that the relying party expects in the token's aud")
	cmd.Flags().StringSliceVar(&flags.parties, "relying-party", nil, "also check the limits of these `PARTIES`: "+doctor.PartyNames())
	output := addOutputFlag(cmd.Flags())
	cmd.RunE = p.action(func(args []string) (work, error) {
		options, err := p.doctorOptions(flags, args)
		return func(ctx context.Context) error { return p.examine(ctx, options, output) }, err
	})
	return cmd
}

func (p *program) examine(ctx context.Context, options doctor.Options, output outputFlag) error {
	report := doctor.Examine(ctx, options)
	// An interrupted check is no finding about the issuer.
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var err error
	if output.json() {
		err = printJSON(p.stdout, report)
	} else {
		err = printDoctorReport(p.stdout, report)
	}
	if err == nil && report.Failures > 0 {
		return errNo
	}
	return err
}

func (p *program) doctorOptions(flags doctorFlags, args []string) (doctor.Options, error) {
	var options doctor.Options
	var issuer string
	if len(args) > 0 {
		issuer = args[0]
	}
	var err error
	problems := []error{usage.CheckArgs(args, 1)}
	if flags.tokenFile != "" {
		options.Token, err = p.readToken(flags.tokenFile)
		problems = append(problems, usage.FlagError("token-file", err))
	}
	options.Audience = flags.audience
	if flags.audience != "" && flags.tokenFile == "" {
		problems = append(problems, errors.New("--audience: has no effect without --token-file; add that"))
	}
	// A token that nothing has checked yet must not choose where the bearer token goes.
	issuerGetsBearerToken := flags.client.bearerTokenFile != "" && flags.client.discoveryURL == ""
	if len(args) == 0 && !issuerGetsBearerToken {
		if parsed, _ := token.Parse(options.Token); parsed != nil {
			issuer = parsed.Claims.Issuer
		}
	}
	options.Client, err = flags.client.client(p, "ISSUER", issuer)
	problems = append(problems, err)
	for _, name := range flags.parties {
		party, err := doctor.FindParty(name)
		options.Parties = append(options.Parties, party)
		problems = append(problems, usage.FlagError("relying-party", err))
	}
	// A kubeconfig that merely exists is not consulted: it may be any cluster's.
	if flags.cluster.IsSet() {
		options.Cluster, err = thoroughMirror(flags.cluster)
		problems = append(problems, err)
	}
	return options, errors.Join(problems...)
}

func thoroughMirror(flags app.ClusterOptions) (jwks.Source, error) {
	cluster, err := flags.Find()
	if err != nil {
		return nil, err
	}
	return apiserver.NewSource(cluster, apiserver.Config{Thorough: true})
}

func printDoctorReport(w io.Writer, report doctor.Report) error {
	var out strings.Builder
	colours := map[doctor.Status]string{doctor.OK: "32", doctor.Warn: "33", doctor.Fail: "1;31", doctor.Skip: "2"}
	for _, finding := range report.Findings {
		status := fmt.Sprintf("%-4s", finding.Status)
		if finding.Status == doctor.Fail {
			status = "FAIL"
		}
		if wantsColour(w) {
			status = "\x1b[" + colours[finding.Status] + "m" + status + "\x1b[0m"
		}
		fmt.Fprintf(&out, "%s  %-11s  %s\n", status, finding.Check, finding.Detail)
		if finding.Fix != "" {
			fmt.Fprintf(&out, "%17s  fix: %s\n", "", finding.Fix)
		}
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", &out, report.Summary())
	return err
}
