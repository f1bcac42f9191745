package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/app/usage"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

// destinationCluster says where the configmap:// destinations are.
func (o *publishFlags) destinationCluster() kube.Options {
	if o.destinationKubeconfig != "" {
		return kube.Options{Kubeconfig: o.destinationKubeconfig}
	}
	return kube.Options{Kubeconfig: o.issuers.cluster.kubeconfig, Context: o.issuers.cluster.context}
}

// clusterUse returns nothing unless --kubeconfig or --context may be meant for a destination.
func (o *publishFlags) clusterUse(args []string) string {
	mayHaveConfigMap := o.issuers.configFile != "" || slices.ContainsFunc(args, config.IsConfigMap)
	if mayHaveConfigMap && o.destinationKubeconfig == "" && o.issuers.cluster != (clusterFlags{}) {
		return "configmap:// destinations"
	}
	return ""
}

func (p publishPlan) hasConfigMap() bool {
	return slices.ContainsFunc(p.fleet.list.Issuers, func(i *config.Issuer) bool { return config.IsConfigMap(i.PublishTo) })
}

// checkCluster defers the error of a cluster that can't be found, since other copies may still have revoked keys to lose.
func (o *publishFlags) checkCluster(plan *publishPlan) error {
	switch {
	case o.destinationKubeconfig != "" && plan.fleet.file == nil && !plan.hasConfigMap():
		return errors.New("--destination-kubeconfig: has no effect, since DEST is no ConfigMap; " +
			"remove it, or write configmap://NAMESPACE/NAME")
	case o.destinationKubeconfig != "":
		plan.deferred = errors.Join(plan.deferred, usage.FlagError("destination-kubeconfig", plan.publisher.CheckCluster()))
	case plan.hasConfigMap() && plan.fleet.cluster == nil:
		if err := plan.publisher.CheckCluster(); err != nil {
			err = fmt.Errorf("%w\na cluster is needed for configmap:// destinations; "+
				"for another cluster, give --destination-kubeconfig", err)
			plan.deferred = errors.Join(plan.deferred, err)
		}
	}
	return nil
}

// unusedClusterFlag is an error unless the state knows of a ConfigMap that the file no longer names, which is yet to be emptied.
func (o *publishFlags) unusedClusterFlag(plan *publishPlan) error {
	hasOtherUse := o.issuers.stateNamespace != "" || hasTemplates(plan.fleet.list)
	switch {
	case plan.fleet.file == nil || plan.hasConfigMap():
	case o.destinationKubeconfig != "":
		return errors.New("--destination-kubeconfig: has no effect, since no publishTo is a ConfigMap; remove it")
	case o.issuers.cluster != (clusterFlags{}) && !hasOtherUse:
		return errors.New("--kubeconfig, --context: with --config only --state-namespace, issuerTemplates and configmap:// destinations " +
			"use them; set sources[].apiserver for each issuer in the file, or leave them out")
	}
	return nil
}
