package cli

import (
	"github.com/spf13/pflag"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

// clusterFlags say which cluster to talk to.
type clusterFlags struct {
	kubeconfig string
	context    string
}

func (c *clusterFlags) add(flags *pflag.FlagSet, kubeconfigUsage string) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVar(&c.context, "context", "", "`NAME` of the kubeconfig context to use in place of the current one")
}

// watchClient makes no network call.
func (c *clusterFlags) watchClient() (corev1client.CoreV1Interface, error) {
	cluster, err := kube.Find(kube.Options{Kubeconfig: c.kubeconfig, Context: c.context})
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
