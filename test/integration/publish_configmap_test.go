package integration

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const kubeadmIssuer = "https://kubernetes.default.svc.cluster.local"

func TestPublishChangesOnlyItsTwoKeysOfAConfigMap(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	key := harness.ECKey(t)
	h.create(t, "blue", corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b"}, Annotations: map[string]string{"c": "d"}},
		Data:       map[string]string{"note": "e"},
		BinaryData: map[string][]byte{"blob": {0xff}, "jwks": {0xff}},
	})
	want := h.get(t, "blue")
	flags := []string{publishKeyFlag(t, key), "--destination-kubeconfig=" + h.grant(t, "blue")}
	publishRun(t, publishTo(h.dest("blue"), append(flags, "--check")...), 1, "drifted", "openid-configuration: missing")
	publishRun(t, publishTo(h.dest("blue"), flags...), 0, "wrote jwks (found: different content)")
	h.awaitKeys(t, "blue", key)

	got := h.get(t, "blue")
	expectParts(t, got.Data["openid-configuration"], `"issuer":"`+publishedIssuer+`"`)
	want.Data["openid-configuration"] = got.Data["openid-configuration"]
	want.BinaryData["jwks"] = got.BinaryData["jwks"]
	want.ResourceVersion = got.ResourceVersion
	want.ManagedFields = got.ManagedFields
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	t.Log("a jwks_uri may be anywhere")
	const elsewhere = "https://cdn.example.com/keys.json"
	publishRun(t, publishTo(h.dest("blue"), append(flags, "--service-account-jwks-uri="+elsewhere)...), 0)
	expectParts(t, h.get(t, "blue").Data["openid-configuration"], elsewhere)
	h.awaitKeys(t, "blue", key)
}

func TestPublishSaysWhatAConfigMapNeeds(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	h.create(t, "frozen", corev1.ConfigMap{Immutable: new(true)})
	const flag = "--destination-kubeconfig="
	admin := h.adminFlag(t)
	narrow := flag + h.grant(t, "missing")
	for _, c := range []struct {
		dest, flag string
		code       int
		phrase     string
	}{
		{h.dest("missing"), narrow, 1, "kubectl create configmap missing --namespace=" + h.name},
		{h.dest("other"), narrow, 1, "grant get and update on configmaps with resourceNames [other]"},
		{h.dest("blue"), flag + h.api.Kubeconfig(t, "expired"), 1, "the credentials don't work"},
		{h.dest("frozen"), admin, 1, "is immutable"},
		{"configmap://absent/blue", admin, 1, "there is no namespace absent"},
		{h.dest("kube-root-ca.crt"), admin, 2, "choose another name"},
		{h.dest("blue"), flag + "/absent", 2, "--destination-kubeconfig: /absent"},
		{t.TempDir(), admin, 2, "--destination-kubeconfig: has no effect"},
		{h.dest("own"), "--kubeconfig=" + h.api.Kubeconfig(t, h.api.AdminToken), 0, h.dest("own") + ": updated"},
	} {
		publishRun(t, publishTo(c.dest, publishKeyFlag(t, harness.ECKey(t)), c.flag), c.code, c.phrase)
	}

	f := newEditedFleet(t)
	f.write()
	publishRun(t, f.publish(admin), 2, "--destination-kubeconfig: has no effect")
	publishRun(t, f.publish(admin, "--watch", "--admin-address="+harness.FreeAddress(t)), 2, "--destination-kubeconfig: has no effect")
	publishRun(t, f.publish("--kubeconfig="+h.api.Kubeconfig(t, h.api.AdminToken)), 2, "--kubeconfig, --context: with --config only")
}

func TestPublishWritesAConfigMapThatIsLabelledMeanwhile(t *testing.T) {
	t.Parallel()
	b := startConfigMaps(t)
	configMaps := harness.SharedAPIServer(t).Client.CoreV1().ConfigMaps(strings.TrimPrefix(b.root, "configmap://"))
	publishRun(t, b.publish("/blue", publishKeyFlag(t, harness.ECKey(t))), 0)
	var labelled atomic.Bool
	b.setFault(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && !labelled.Swap(true) {
			patch := []byte(`{"metadata": {"labels": {"a": "b"}}}`)
			if _, err := configMaps.Patch(r.Context(), "blue", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	next := harness.ECKey(t)
	publishRun(t, b.publish("/blue", publishKeyFlag(t, next)), 0)
	got, err := configMaps.Get(t.Context(), "blue", metav1.GetOptions{})
	if err != nil || got.Labels["a"] != "b" || !strings.Contains(got.Data["jwks"], next.ID) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAWatcherSetsTheHeartbeatAndASingleRunRemovesIt(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	key := harness.ECKey(t)
	const warning = "use a credential that the destination's cluster has issued"
	// The hub doesn't know the edge's key, so this token fails until the file is replaced.
	kubeconfig := h.api.Kubeconfig(t, fakeissuer.Token(t, key, publishedIssuer, fakeissuer.Object{"sub": relyingSubject}))
	publish := func(flags ...string) harness.Command {
		return publishTo(h.dest("blue"), append(flags, publishKeyFlag(t, key), "--destination-kubeconfig="+kubeconfig)...)
	}
	hasHeartbeat := func() bool { return h.get(t, "blue").Annotations[kube.ConfirmedAtAnnotation] != "" }
	watcher := publish("--watch", publishQuickly).Listen(t)
	watcher.WaitForLog(t, warning)
	awaitPublishAdmin(t, watcher, "/status", warning, true)

	harness.ReplaceFile(t, kubeconfig, []byte(publishRead(t, h.api.Kubeconfig(t, h.api.AdminToken), "")))
	h.awaitKeys(t, "blue", key)
	awaitPublishAdmin(t, watcher, "/status", warning, false)
	stopGracefully(t, watcher)
	publishRun(t, publish("--check"), 0)
	publishRun(t, publish(publishDownFlag(t)), 1)
	if !hasHeartbeat() {
		t.Fatal("there is no heartbeat")
	}
	publishRun(t, publish(), 0, ": current\n")
	if hasHeartbeat() {
		t.Error("a single run has left the heartbeat")
	}
}

func TestAStockEdgeKeepsItsConfigMapWithoutState(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	h.create(t, "plant", corev1.ConfigMap{})
	old := harness.ECKey(t)
	next := harness.ECKey(t)
	others := harness.ECKey(t)
	edge := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{kubeadmIssuer}, SigningKey: old})
	flags := []string{"--from-apiserver", "--kubeconfig=" + edge.Kubeconfig(t, edge.AdminToken)}
	hubFlag := "--destination-kubeconfig=" + h.grant(t, "plant")
	watchUntil := func(issuer string, keys ...*harness.Key) {
		t.Helper()
		watcher := harness.Command{Args: append([]string{"publish", h.dest("plant"), "--watch", hubFlag}, flags...)}.Listen(t)
		watcher.WaitReady(t)
		h.awaitKeys(t, "plant", keys...)
		got := h.get(t, "plant")
		expectParts(t, got.Data["openid-configuration"], `"issuer":"`+issuer+`"`)
		if got.Annotations[kube.ConfirmedAtAnnotation] == "" {
			t.Error("there is no heartbeat")
		}
		stopGracefully(t, watcher)
	}
	wantRefusal := func() {
		t.Helper()
		publishRun(t, harness.Command{Args: append([]string{"publish", h.dest("neighbour"), h.adminFlag(t)}, flags...)}, 1, "publish --replace")
		h.awaitKeys(t, "neighbour", others)
	}
	neighbour := []string{"publish", h.dest("neighbour"), h.adminFlag(t), "--service-account-issuer=" + kubeadmIssuer}
	publishRun(t, harness.Command{Args: append(neighbour, publishKeyFlag(t, others))}, 0)
	watchUntil(kubeadmIssuer, old)
	watchUntil(kubeadmIssuer, old)
	wantRefusal()

	issuers := []string{publishedIssuer, kubeadmIssuer}
	edge.Start(t, harness.APIServerConfig{Issuers: issuers, SigningKey: next, Keys: []*harness.Key{old, next}})
	watchUntil(publishedIssuer, old, next)
	wantRefusal()
}

func TestATemplateTurnsSecretsIntoConfigMaps(t *testing.T) {
	t.Parallel()
	h := newHubNamespace(t)
	key := harness.ECKey(t)
	secrets := h.api.Client.CoreV1().Secrets(h.name)
	for _, name := range []string{"blue-sa", "issuer-discovery-state-blue-sa"} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"tls.crt": key.PublicPEM}}
		_, err := secrets.Create(t.Context(), secret, metav1.CreateOptions{})
		publishMust(t, err)
	}
	f := newEditedFleet(t)
	f.writeWithTemplates(fmt.Sprintf(`{objects: {kind: Secret, namespaces: [%s], nameSuffix: -sa, key: tls.crt},
    url: "%s/{name}", tokenIssuer: %q, publishTo: "configmap://{namespace}/{name}-jwks"}`, h.name, publicIssuer, kubeadmIssuer))
	publishRun(t, harness.Command{Args: []string{"validate", "--config=" + f.path("fleet.yaml")}}, 0, "warnings: 0")
	f.watch("--kubeconfig=" + h.api.Kubeconfig(t, h.api.AdminToken))
	h.awaitKeys(t, "blue-jwks", key)

	publishMust(t, secrets.Delete(t.Context(), "blue-sa", metav1.DeleteOptions{}))
	h.awaitKeys(t, "blue-jwks")
	harness.Eventually(t, "the heartbeat to go", func() error {
		if h.get(t, "blue-jwks").Annotations[kube.ConfirmedAtAnnotation] != "" {
			return errors.New("it is still there")
		}
		return nil
	})
}
