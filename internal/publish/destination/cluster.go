package destination

import (
	"path/filepath"
	"sync"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// Cluster has the ConfigMaps. Its client is made when it is first needed, and anew when the kubeconfig changes.
type Cluster struct {
	options kube.Options

	mu         sync.Mutex
	client     corev1client.CoreV1Interface
	digest     string
	tokenKeyID string
}

// NewCluster returns the Cluster that the options describe.
func NewCluster(options kube.Options) *Cluster { return &Cluster{options: options} }

// TokenKeyID names the key that signed the kubeconfig's token. It is empty unless that is a JWT, and before the first Connect.
func (c *Cluster) TokenKeyID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tokenKeyID
}

// Connect makes no network call. The client has no rate limit, since the passes have their own.
func (c *Cluster) Connect() (corev1client.ConfigMapsGetter, error) {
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
	found, httpClient, err := kube.NewClient(found, MaxObjectSize)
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
