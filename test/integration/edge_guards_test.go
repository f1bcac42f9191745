package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAWatcherThatHasNeverWrittenLeavesAnotherClustersConfigMapAlone(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	first := harness.ECKey(t)
	publish := func(key *harness.Key, flags ...string) harness.Command {
		flags = append(flags, "--service-account-issuer="+kubeadmIssuer, publishKeyFlag(t, key))
		return harness.Command{Args: append([]string{"publish", h.dest("plant")}, flags...)}
	}
	watcher := publish(harness.ECKey(t), "--watch", publishQuickly, "--destination-kubeconfig="+h.grant(t, "plant")).Listen(t)
	watcher.WaitForLog(t, "the ConfigMap is missing")
	publishRun(t, publish(first, h.adminFlag(t)), 0)
	watcher.WaitForLog(t, "many clusters call themselves")
	h.awaitKeys(t, "plant", first)
}

func TestAnEdgeCannotKeepItsIssuerFromEnding(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	edges := map[string]metav1.ObjectMeta{
		"finalizer": {Finalizers: []string{"example.com/keep"}},
		"moved":     {Annotations: map[string]string{"clusterctl.cluster.x-k8s.io/delete-for-move": ""}},
	}
	key := harness.ECKey(t)
	for name, meta := range edges {
		h.create(t, name, corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"jwks": string(key.PublicPEM)}})
	}
	f := newEditedFleet(t)
	f.writeWithTemplates(fmt.Sprintf(`{objects: {kind: ConfigMap, namespaces: [%s], key: jwks}, url: "%s/{name}"}`, h.name, publicIssuer))
	ca := harness.NewCA(t)
	flags := append(ca.Issue(t, publishedHost).Flags(), "--authorization-mode=AlwaysAllow")
	server := f.serve(append(flags, "--kubeconfig="+h.api.Kubeconfig(t, h.api.AdminToken))...)
	awaitKeys := func(keys ...*harness.Key) {
		t.Helper()
		for name := range edges {
			harness.WaitForKeys(t, ca.Client(server.Address), publicIssuer+"/"+name+route.JWKSPath, keys...)
		}
	}
	awaitKeys(key)
	for name := range edges {
		publishMust(t, h.configMaps.Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	awaitKeys()
	server.Restart(t)
	server.WaitReady(t)
	awaitKeys()
}
