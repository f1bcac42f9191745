package cli

import (
	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
)

func addStoreFlags(flags *pflag.FlagSet, o *app.StoreOptions) {
	flags.StringVar(&o.StateDir, "state-dir", "", "the server's state `DIR`")
	flags.StringVar(&o.StateNamespace, "state-namespace", "", "`NAMESPACE` of the server's state ConfigMaps")
	addClusterFlags(flags, &o.Cluster, kubeconfigUsage)
}
