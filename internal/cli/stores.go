package cli

import (
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/issuerdiscovery/issuer-discovery/internal/app"
	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// storeFlags are for a command that changes the state of another process.
type storeFlags struct {
	stateDir       string
	stateNamespace string
	cluster        app.ClusterOptions
}

func (o *storeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&o.stateDir, "state-dir", "", "the server's state `DIR`")
	flags.StringVar(&o.stateNamespace, "state-namespace", "", "`NAMESPACE` of the server's state ConfigMaps")
	addClusterFlags(flags, &o.cluster, "kubeconfig `FILE` for --state-namespace; by default KUBECONFIG, the pod's account, then ~/.kube/config")
}

func (o *storeFlags) stores() (stores []state.Store, _ error) {
	if o.stateDir == "" && o.stateNamespace == "" {
		return nil, errors.New("--state-dir, --state-namespace: give the server's store; a server without one remembers nothing past a restart")
	}
	if o.stateDir != "" {
		// A mistyped directory would pass for a store that remembers nothing.
		if _, err := os.ReadDir(o.stateDir); err != nil {
			return nil, usage.FlagError("state-dir", input.FileError(o.stateDir, err))
		}
		stores = append(stores, state.Directory(o.stateDir))
	}
	if o.stateNamespace == "" {
		if o.cluster.IsSet() {
			return nil, errors.New("--kubeconfig, --context: only --state-namespace uses them; add that, or leave them out")
		}
		return stores, nil
	}
	if err := config.CheckNamespace(o.stateNamespace); err != nil {
		return nil, usage.FlagError("state-namespace", err)
	}
	cluster, err := o.cluster.Find()
	if err != nil {
		return nil, err
	}
	store, err := state.ConfigMaps(cluster, o.stateNamespace)
	return append(stores, store), usage.FlagError("state-namespace", err)
}
