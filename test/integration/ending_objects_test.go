package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const clusterLabel = "cluster.x-k8s.io/cluster-name"

// secretTemplate selects Cluster API's Secrets. Each has its issuer below base, and its copy in a directory of its name.
func secretTemplate(namespace, selector, base string) string {
	const template = `{objects: {kind: Secret, namespaces: [%s], labelSelector: %q, nameSuffix: -sa, key: tls.crt}, url: %q, publishTo: %q}`
	return fmt.Sprintf(template, namespace, selector, base+"/{name}", "copies/{name}")
}

// newSecrets returns a management cluster without the chart.
func newSecrets(t *testing.T, api *harness.APIServer) management {
	release := newChartRelease(t, api)
	return management{chartRelease: release, t: t, tenants: release.namespace, ca: harness.NewCA(t)}
}

// watchedSecrets is a server and a publisher with one template, one file and one store.
type watchedSecrets struct {
	management
	fleet     *editedFleet
	server    *harness.Server
	publisher *harness.Server
}

func newWatchedSecrets(t *testing.T) *watchedSecrets {
	api := harness.SharedAPIServer(t)
	w := &watchedSecrets{management: newSecrets(t, api), fleet: newEditedFleet(t)}
	w.fleet.flags = []string{"--state-namespace=" + w.namespace, "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
	w.selectBy(clusterLabel)
	return w
}

func (w *watchedSecrets) selectBy(selector string) {
	w.fleet.writeWithTemplates(secretTemplate(w.tenants, selector, templateHost+w.tenants))
}

func (w *watchedSecrets) start(delayFlag string) {
	w.t.Helper()
	w.server = w.fleet.serve(append(openServeFlags(w.t, w.ca, publishedHost), delayFlag)...)
	w.publisher = w.fleet.watch(delayFlag)
}

func (w *watchedSecrets) stop() {
	w.t.Helper()
	stopGracefully(w.t, w.server)
	stopGracefully(w.t, w.publisher)
}

func (w *watchedSecrets) patch(cluster, metadata string) {
	w.t.Helper()
	patch := []byte(`{"metadata": ` + metadata + "}")
	secrets := w.api.Client.CoreV1().Secrets(w.tenants)
	_, err := secrets.Patch(w.t.Context(), cluster+"-sa", types.MergePatchType, patch, metav1.PatchOptions{})
	publishMust(w.t, err)
}

// awaitEverywhere waits for a cluster's keys in the server's answer and in the copy.
func (w *watchedSecrets) awaitEverywhere(cluster string, keys ...*harness.Key) {
	w.t.Helper()
	w.awaitKeys(w.server, cluster, keys...)
	awaitCopy(w.t, w.publisher, w.fleet.path("copies/"+cluster), keys...)
}

// wantBlueNotEnded wants a 404 and an intact copy. It first lets another cluster end, so that both processes have had their chance.
func (w *watchedSecrets) wantBlueNotEnded(keys ...*harness.Key) {
	w.t.Helper()
	w.awaitEverywhere("witness", w.create("witness"))
	w.delete("witness")
	w.awaitEverywhere("witness")
	w.awaitCode(w.server, "blue", http.StatusNotFound)
	wantCopy(w.t, w.fleet.path("copies/blue"), keys...)
}

func TestASecretThatIsDeletedForAMoveNeverEndsButStillLosesRevokedKeys(t *testing.T) {
	t.Parallel()
	w := newWatchedSecrets(t)
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	w.put("blue", harness.PublicPEM(kept, leaked), nil, "")
	w.start(endNow)
	w.awaitEverywhere("blue", kept, leaked)

	w.patch("blue", `{"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}`)
	w.delete("blue")
	w.wantBlueNotEnded(kept, leaked)
	for _, process := range []*harness.Server{w.server, w.publisher} {
		if removed := awaitRemoved(t, process, w.url("blue")); !removed.EndsAt.IsZero() {
			t.Errorf("it is to end at %s", removed.EndsAt)
		}
	}

	t.Log("a new process, which hasn't seen the annotation, doesn't end it either")
	w.stop()
	w.start(endNow)
	w.wantBlueNotEnded(kept, leaked)
	w.stop()
	publishRun(t, w.fleet.publish(endNow, publishRevokeFlag(t, leaked.ID)), 0)
	wantCopy(t, w.fleet.path("copies/blue"), kept)

	t.Log("the cluster is moved back, and then really deleted")
	w.start(endLater)
	w.put("blue", kept.PublicPEM, nil, "")
	w.awaitEverywhere("blue", kept)
	// The copy had that key all along, so only a new one shows that the publisher has seen the Secret.
	added := harness.ECKey(t)
	w.put("blue", harness.PublicPEM(kept, added), nil, "")
	w.awaitEverywhere("blue", kept, added)
	w.delete("blue")
	w.awaitEverywhere("blue")
}

func TestASecretThatLosesItsLabelEndsAtOnce(t *testing.T) {
	t.Parallel()
	w := newWatchedSecrets(t)
	blue := w.create("blue")
	green := w.create("green")
	w.start(endLater)
	w.awaitEverywhere("blue", blue)
	w.awaitEverywhere("green", green)
	const unlabelled = `{"labels": {"` + clusterLabel + `": null}}`
	w.patch("blue", unlabelled)
	w.awaitEverywhere("blue")

	t.Log("another loses it while nothing runs, and the first gets it back")
	w.stop()
	w.patch("green", unlabelled)
	w.start(endLater)
	w.awaitEverywhere("green")
	w.awaitEverywhere("blue")
	w.patch("blue", `{"labels": {"`+clusterLabel+`": "blue"}}`)
	w.awaitEverywhere("blue", blue)
}

func TestObjectsThatAnEditLeavesOutEndOnlyAfterTheDelay(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*watchedSecrets){
		"a removed template":  func(w *watchedSecrets) { w.fleet.write() },
		"a narrowed selector": func(w *watchedSecrets) { w.selectBy(clusterLabel + "=green") },
	} {
		for way, isLive := range map[string]bool{"live": true, "while nothing runs": false} {
			t.Run(name+", "+way, func(t *testing.T) {
				t.Parallel()
				w := newWatchedSecrets(t)
				blue := w.create("blue")
				green := w.create("green")
				w.start(endLater)
				w.awaitEverywhere("blue", blue)
				w.awaitEverywhere("green", green)

				if isLive {
					edit(w)
				} else {
					w.stop()
					edit(w)
					w.start(endLater)
				}
				awaitRemoved(t, w.server, w.url("blue"))
				awaitRemoved(t, w.publisher, w.url("blue"))
				w.awaitCode(w.server, "blue", http.StatusNotFound)
				w.stop()
				publishRun(t, w.fleet.publish("--check"), 1, w.url("blue")+" is removed")
				wantCopy(t, w.fleet.path("copies/blue"), blue)

				w.start(endNow)
				w.awaitEverywhere("blue")
				if name == "a removed template" {
					w.awaitEverywhere("green")
				} else {
					w.awaitEverywhere("green", green)
				}
			})
		}
	}
}

func TestAFileWithOnlyATemplateIsTheSameFleetOnceItsSelectorIsNarrowed(t *testing.T) {
	t.Parallel()
	w := newWatchedSecrets(t)
	w.fleet.lasting = ""
	w.selectBy(clusterLabel)
	blue := w.create("blue")
	green := w.create("green")
	publishRun(t, w.fleet.publish(), 0)

	w.selectBy(clusterLabel + "=green")
	publishRun(t, w.fleet.publish(endLater), 0, w.url("blue")+" is removed")
	wantCopy(t, w.fleet.path("copies/blue"), blue)
	publishRun(t, w.fleet.publish(endNow), 0)
	wantCopy(t, w.fleet.path("copies/blue"))
	wantCopy(t, w.fleet.path("copies/green"), green)
}

func TestARefusedObjectEndsOnlyWhenItIsDeleted(t *testing.T) {
	t.Parallel()
	w := newWatchedSecrets(t)
	key := w.create("blue")
	w.start(endNow)
	w.awaitEverywhere("blue", key)

	var tooMany strings.Builder
	for i := range 200 {
		fmt.Fprintf(&tooMany, "id-%d,", i)
	}
	w.put("blue", key.PublicPEM, nil, tooMany.String())
	w.wantBlueNotEnded(key)
	w.stop()
	w.start(endNow)
	w.wantBlueNotEnded(key)
	for _, process := range []*harness.Server{w.server, w.publisher} {
		if removed := reportOf(t, process).Removed; len(removed) > 0 {
			t.Errorf("a refused object counts as removed: %v", removed)
		}
	}

	w.delete("blue")
	w.awaitEverywhere("blue")
}
