package publish

import (
	"fmt"
	"path/filepath"
	"sync"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// cluster has the ConfigMaps. Its client is made when it is first needed, and anew when the kubeconfig changes.
type cluster struct {
	options kube.Options

	mu     sync.Mutex
	client corev1client.CoreV1Interface
	digest string
	// tokenKeyID names the key that signed the kubeconfig's token, if that is a JWT.
	tokenKeyID string
}

// connect makes no network call. The client has no rate limit, since the passes have their own.
func (c *cluster) connect() (corev1client.CoreV1Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	digest := input.Digest(filepath.SplitList(c.options.Kubeconfig), config.MaxFileSize)
	if digest == c.digest {
		return c.client, nil
	}
	found, err := kube.Find(c.options)
	if err != nil {
		return nil, err
	}
	found, httpClient, err := kube.NewClient(found, maxObjectSize)
	if err != nil {
		return nil, err
	}
	client, err := corev1client.NewForConfigAndClient(found, httpClient)
	if err != nil {
		return nil, err
	}
	c.client = client
	c.digest = digest
	c.tokenKeyID = ""
	if parsed, err := token.Parse(found.BearerToken); err == nil {
		c.tokenKeyID = parsed.KeyID
	}
	return client, nil
}

// CheckCluster checks the settings of the cluster that has the ConfigMaps. It connects to nothing.
func (p *Publisher) CheckCluster() error {
	_, err := p.cluster.connect()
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
	p.cluster.mu.Lock()
	id := p.cluster.tokenKeyID
	p.cluster.mu.Unlock()
	keys, _ := issuer.Keyring().Keys()
	if _, isPublished := keys.Lookup(id); !isPublished {
		return ""
	}
	return fmt.Sprintf("the token in --destination-kubeconfig is signed by the key %.100q, which is published here, so a rotation or a "+
		"revocation can lock this publisher out; use a credential that the destination's cluster has issued", id)
}
