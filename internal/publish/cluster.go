package publish

import (
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// cluster is a [destination.Cluster], except in tests.
type cluster interface {
	destination.Connector
	TokenKeyID() string
}

// CheckCluster checks the settings of the cluster that has the ConfigMaps. It connects to nothing.
func (p *Publisher) CheckCluster() error {
	_, err := p.cluster.Connect()
	return err
}

// RemembersConfigMaps reports whether a started fleet has the record of a copy in a ConfigMap.
func RemembersConfigMaps(issuers *fleet.Fleet) bool {
	for _, saved := range issuers.Copies().All {
		if issuers.Owns(saved.Fleet) && config.IsConfigMap(saved.Destination) {
			return true
		}
	}
	return false
}

// credentialWarning returns nothing unless the token for another cluster is signed by one of the keys that go there.
func (p *Publisher) credentialWarning(issuer *fleet.Issuer) string {
	if !p.ClusterIsRemote || !config.IsConfigMap(issuer.Config().PublishTo) {
		return ""
	}
	id := p.cluster.TokenKeyID()
	keys, _ := issuer.Keyring().Keys()
	if _, isPublished := keys.Lookup(id); !isPublished {
		return ""
	}
	return fmt.Sprintf("the token in --destination-kubeconfig is signed by the key %.100q, which is published here, so a rotation or a "+
		"revocation can lock this publisher out; use a credential that the destination's cluster has issued", id)
}
