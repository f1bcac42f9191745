package app

import (
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

// ClusterOptions are --kubeconfig and --context, which say which cluster to talk to.
type ClusterOptions kube.Options

// IsSet reports whether either option has a value.
func (o ClusterOptions) IsSet() bool { return o != ClusterOptions{} }

// Find looks for the cluster as kube.Find does.
func (o ClusterOptions) Find() (*rest.Config, error) { return kube.Find(kube.Options(o)) }

// WatchClient returns a client for long watches. It makes no network call.
func (o ClusterOptions) WatchClient() (corev1client.CoreV1Interface, error) {
	cluster, err := o.Find()
	if err != nil {
		return nil, err
	}
	// Each watch would hold a decompressor, which is larger than all else that it takes.
	cluster.DisableCompression = true
	cluster, client, err := kube.NewWatchClient(cluster)
	if err != nil {
		return nil, err
	}
	return corev1client.NewForConfigAndClient(cluster, client)
}
