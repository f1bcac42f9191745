package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
)

func (p *program) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish [DEST]",
		Short: "Write the documents to a directory, a bucket or a ConfigMap",
		Long: `Write the documents to DEST, which something else serves at the issuer's URL. DEST is a directory,
s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://ACCOUNT/CONTAINER/PREFIX or configmap://NAMESPACE/NAME.
With --config, each issuer's documents go to its publishTo, and --state-dir or --state-namespace is required.

Nothing is written unless it differs. If a source fails, its keys stay in the copy and the exit code is 1;
revoked keys are removed even then. The copy of an issuer that is removed from --config is emptied after
--removal-delay. Credentials come from each cloud's usual places.

--watch writes a change at once, and reads the copy back every --refresh-interval to repair it. A bucket that
was current is read at most every 3 minutes, unless --refresh-interval is under 10s.

A ConfigMap is for a server's template to read. --watch renews its annotation issuer-discovery/confirmed-at
every 3 minutes, and a single run removes that annotation.`,
		Example: `  # Write a key file's documents once
  issuer-discovery publish ./public --service-account-issuer=https://oidc.example.com \
    --service-account-key-file=/etc/kubernetes/pki/sa.pub

  # Keep a bucket in step with a cluster
  issuer-discovery publish s3://oidc/blue --watch --from-apiserver \
    --service-account-issuer=https://oidc.example.com/blue

  # Send the keys of a cluster that nothing can reach to a hub
  issuer-discovery publish configmap://edges/plant-7 --watch --from-apiserver \
    --destination-kubeconfig=hub.kubeconfig`,
	}
	var o app.PublishOptions
	var log logFlags
	flags := cmd.Flags()
	addPublishFlags(flags, &o)
	output := addOutputFlag(flags)
	log.add(flags)
	cmd.RunE = p.action(func(args []string) (work, error) {
		o.Args = args
		o.Given = givenFlags(flags)
		o.Logger = log.logger(p.stderr)
		o.Printer = publishPrinter{program: p, output: output, namesIssuers: o.ConfigFile != ""}
		publisher, err := o.Validate()
		if err != nil {
			return nil, err
		}
		if len(p.problems) > 0 {
			// A flag couldn't be parsed, so nothing is going to run.
			return nil, publisher.Deferred()
		}
		return publisher.Run, nil
	})
	return cmd
}

func addPublishFlags(flags *pflag.FlagSet, o *app.PublishOptions) {
	addFleetFlags(flags, &o.FleetOptions)
	flags.BoolVar(&o.Check, "check", false, "write nothing; list what differs, and exit 1 if anything does")
	flags.BoolVar(&o.Watch, "watch", false, "keep running, and keep the copy current")
	flags.BoolVar(&o.Replace, "replace", false, "overwrite a copy that seems to belong to another issuer or cluster")
	flags.StringVar(&o.DestinationKubeconfig, "destination-kubeconfig", "",
		"kubeconfig `FILE` for configmap:// destinations, reloaded live; by default, as for --kubeconfig")
	flags.BoolVar(&o.S3PathStyle, "s3-path-style", false, "put the bucket's name in the path, not the host, as many S3-compatible stores need")
	flags.StringVar(&o.AdminAddress, "admin-address", defaultAdminAddress,
		"with --watch, the `[HOST]:PORT` of /livez, /readyz, /metrics, /status and /history, over plain HTTP")
	flags.BoolVar(&o.MetricsPerIssuer, "metrics-per-issuer", true, "with --watch, include the series that have an issuer label in /metrics")
}

// publishPrinter implements app.Printer.
type publishPrinter struct {
	program *program
	output  outputFlag
	// namesIssuers puts the issuer in front of each warning and problem, for a run that can have many.
	namesIssuers bool
}

func (p publishPrinter) PrintWarning(warning string) { p.program.printWarning(warning) }

func (p publishPrinter) PrintReport(report publish.Report) error {
	for _, result := range report.Copies {
		var prefix string
		if p.namesIssuers {
			prefix = result.Issuer + ": "
		}
		for _, warning := range result.Warnings {
			p.program.printWarning(prefix + warning)
		}
		for _, problem := range result.Problems {
			p.program.printError(errors.New(prefix + problem))
		}
	}
	for _, problem := range report.Problems {
		p.program.printError(errors.New(problem))
	}
	if p.output.json() {
		return printJSON(p.program.stdout, report)
	}
	return report.Print(p.program.stdout)
}
