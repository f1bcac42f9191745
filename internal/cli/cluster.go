package cli

import (
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

func addClusterFlags(flags *pflag.FlagSet, o *app.ClusterOptions, kubeconfigUsage string) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVar(&o.Context, "context", "", "`NAME` of the kubeconfig context to use in place of the current one")
}
