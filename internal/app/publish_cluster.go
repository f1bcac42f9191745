package app

import (
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// clusterUse is empty unless --kubeconfig or --context may be meant for a destination.
func (o *PublishOptions) clusterUse() string {
	mayHaveConfigMap := o.ConfigFile != "" || slices.ContainsFunc(o.Args, config.IsConfigMap)
	if mayHaveConfigMap && o.DestinationKubeconfig == "" && o.Cluster.IsSet() {
		return "configmap:// destinations"
	}
	return ""
}

func (p *Publisher) hasConfigMap() bool {
	return slices.ContainsFunc(p.fleet.providers.list.Issuers, func(i *config.Issuer) bool { return config.IsConfigMap(i.PublishTo) })
}

// checkDestinationCluster refuses --destination-kubeconfig if DEST has no use for it. If the cluster can't be found,
// it defers that error, since copies elsewhere may still have revoked keys to lose.
func (p *Publisher) checkDestinationCluster() error {
	o := &p.options
	switch {
	case o.DestinationKubeconfig != "" && o.ConfigFile == "" && !p.hasConfigMap():
		return errors.New("--destination-kubeconfig: has no effect, since DEST is no ConfigMap; " +
			"remove it, or write configmap://NAMESPACE/NAME")
	case o.DestinationKubeconfig != "":
		p.deferError(usage.FlagError("destination-kubeconfig", p.copies.CheckCluster()))
	case p.hasConfigMap() && p.fleet.cluster == nil:
		if err := p.copies.CheckCluster(); err != nil {
			const hint = "a cluster is needed for configmap:// destinations; for another cluster, give --destination-kubeconfig"
			p.deferError(fmt.Errorf("%w\n%s", err, hint))
		}
	}
	return nil
}

// checkClusterFlagsAreUsed refuses a kubeconfig that nothing in --config needs. The caller drops the error if the state
// knows of a ConfigMap that the file no longer names, since that is yet to be emptied.
func (p *Publisher) checkClusterFlagsAreUsed() error {
	o := &p.options
	if o.ConfigFile == "" || p.hasConfigMap() {
		return nil
	}
	if o.DestinationKubeconfig != "" {
		return errors.New("--destination-kubeconfig: has no effect, since no publishTo is a ConfigMap; remove it")
	}
	hasOtherUse := o.StateNamespace != "" || p.fleet.providers.hasTemplates()
	if o.Cluster.IsSet() && !hasOtherUse {
		return errors.New("--kubeconfig, --context: with --config only --state-namespace, issuerTemplates and configmap:// destinations " +
			"use them; set sources[].apiserver for each issuer in the file, or leave them out")
	}
	return nil
}
