package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/charttls"
)

// chartTLSCommand is hidden because only the chart of the same version runs it, so its flags are free to change.
func (p *program) chartTLSCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "chart-tls NAMESPACE NAME",
		Short:  "Make the Helm chart's CA and serving certificate, if they are missing",
		Hidden: true,
	}
	var release charttls.Release
	var cluster app.ClusterOptions
	flags := cmd.Flags()
	flags.StringArrayVar(&release.DNSNames, "dns-name", nil, "a `NAME` that the certificate must have (repeatable)")
	flags.StringToStringVar(&release.Labels, "labels", nil, "`KEY=VALUE,...` to label the objects with")
	addClusterFlags(flags, &cluster, kubeconfigUsage)
	cmd.RunE = p.action(func(args []string) (work, error) {
		if len(args) != 2 || len(release.DNSNames) == 0 {
			return nil, errors.New("give a namespace, the start of the objects' names, and at least one --dns-name")
		}
		release.Namespace = args[0]
		release.Name = args[1]
		var err error
		release.Client, err = cluster.WatchClient()
		return func(ctx context.Context) error { return p.ensureChartTLS(ctx, release) }, err
	})
	return cmd
}

func (p *program) ensureChartTLS(ctx context.Context, release charttls.Release) error {
	var lastWarning string
	err := release.EnsureWithRetries(ctx, func(failure error) {
		// The same failure can come every second for a minute.
		if warning := failure.Error() + "; trying again"; warning != lastWarning {
			lastWarning = warning
			p.printWarning(warning)
		}
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(p.stdout, "the Secret %s/%s-tls has a certificate for every name\n", release.Namespace, release.Name)
	return err
}
