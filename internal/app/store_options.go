package app

import (
	"errors"
	"os"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
)

// StoreOptions name the stores of another process, for a command that edits them.
type StoreOptions struct {
	StateDir       string
	StateNamespace string
	Cluster        ClusterOptions
}

func (o *StoreOptions) open() ([]state.Store, error) {
	var stores []state.Store
	if o.StateDir == "" && o.StateNamespace == "" {
		return nil, errors.New("--state-dir, --state-namespace: give the server's store; a server without one remembers nothing past a restart")
	}
	if o.StateDir != "" {
		// A mistyped directory would pass for a store that remembers nothing.
		if _, err := os.ReadDir(o.StateDir); err != nil {
			return nil, usage.FlagError("state-dir", input.FileError(o.StateDir, err))
		}
		stores = append(stores, state.Directory(o.StateDir))
	}
	if o.StateNamespace == "" {
		if o.Cluster.IsSet() {
			return nil, errors.New("--kubeconfig, --context: only --state-namespace uses them; add that, or leave them out")
		}
		return stores, nil
	}
	if err := config.CheckNamespace(o.StateNamespace); err != nil {
		return nil, usage.FlagError("state-namespace", err)
	}
	cluster, err := o.Cluster.Find()
	if err != nil {
		return nil, err
	}
	store, err := state.ConfigMaps(cluster, o.StateNamespace)
	return append(stores, store), usage.FlagError("state-namespace", err)
}
