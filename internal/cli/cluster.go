package cli

import (
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

// kubeconfigUsage is for a command that looks for a cluster even if --kubeconfig isn't given.
const kubeconfigUsage = "kubeconfig `FILE`, or a list of them; by default KUBECONFIG, then the pod's service account, then ~/.kube/config"

func addClusterFlags(flags *pflag.FlagSet, o *app.ClusterOptions, usage string) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", usage)
	flags.StringVar(&o.Context, "context", "", "`NAME` of the kubeconfig context, if not the current one")
}
