//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	open      = "authorizationMode: AlwaysAllow\n"
	quick     = "refreshInterval: 1s\ncacheMaxAge: 1s\n"
	mountKeys = "extraVolumes: [{name: keys, configMap: {name: keys}}, {name: out, emptyDir: {}}]\n" +
		"extraVolumeMounts: [{name: keys, mountPath: /keys, readOnly: true}, {name: out, mountPath: /out}]\n"
	withKeyFile = mountKeys + "keyRetention: 1h\nsources: {keyFiles: [/keys/other.pub]}\n"
)

func TestOnARealNode(t *testing.T) {
	n := startNode(t)
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(release){
			"defaults": podsVerifyTokensAndTheNotesWorkAsPasted, "conformance": theConformanceClientPasses, "upgrade": anUpgradeLosesNothing,
			"fleet": aFleetReloadsAndARevocationOutlastsARollback, "publisher": thePublisherWritesTheDocuments,
			"applied": theChartAppliedFromHelmTemplateKeepsItsCA, "traefik": traefikChecksThePodsCertificate,
			"adopted": theJobKeepsTheCAThatTheReleasedChartRendered,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(n.newRelease(t, name))
			})
		}
	})
	// These restart kube-apiserver. The outage comes last: it takes 30 s, and the node's components are then slow to watch again.
	t.Run("rotation", func(t *testing.T) { noTokenIsRefusedThroughARotation(n.newRelease(t, "rotation")) })
	t.Run("outage", func(t *testing.T) { keysLastThroughARestartWhileTheAPIServerIsDown(n.newRelease(t, "outage")) })
}

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func podsVerifyTokensAndTheNotesWorkAsPasted(r release) {
	paste := func(notes string) {
		_, commands, _ := strings.Cut(notes, "try:\n\n")
		commands, _, _ = strings.Cut(commands, "\n\n")
		expect(r.t, r.run(r.t, commands), r.Key.ID, "0 failures", "valid: system:serviceaccount:defaults:issuer-discovery")
		expect(r.t, r.helm("test issuer-discovery"), "Succeeded")
	}
	notes := r.install("today", "")
	r.startOrders()
	r.call("checkout", "http://orders:8080", "hello, checkout")()
	paste(notes)
	complaint := regexp.MustCompile("level=(WARN|ERROR)")
	if log := r.run(r.t, r.kubectl+" logs --selector app.kubernetes.io/component=server"); complaint.MatchString(log) {
		r.t.Errorf("a default install complains:\n%s", log)
	}

	notes = r.install("today", "issuers: ["+harness.Issuer+"]\napiAudiences: [discovery]\nreviews:\n  enabled: true\n  policies:\n"+
		"  - {name: orders, audiences: [orders], allow: [{namespace: defaults, serviceAccount: default, usernamePrefix: ''}]}")
	expect(r.t, notes, "Issuer         "+harness.Issuer)
	paste(notes)
	r.call("reviewed", "https://issuer-discovery-reviews.defaults.svc/policies/orders/auth", "")()
}

func theConformanceClientPasses(r release) {
	r.install("today", open+"replicas: 1\ntls: {extraDNSNames: [kubernetes.default.svc]}")
	service := r.run(r.t, r.kubectl+" get service issuer-discovery --output 'jsonpath={.spec.clusterIP}'")
	r.startPod("client", "[/conformance, --token-path=/identity/token, --audience=orders]",
		"", "[{ip: "+service+", hostnames: [kubernetes.default.svc]}]")
	r.await(r.t, r.kubectl+" wait --for='jsonpath={.status.phase}=Succeeded' pod/client --timeout=5s")
	// It falls back only because the certificate isn't kube-apiserver's.
	expect(r.t, r.run(r.t, r.kubectl+" logs client"), "validating with external discovery", "OK: Got valid claims from token!")
}

// retain has a release with a key file retain one key and list another.
func (r release) retain(version, values string) (retained, listed *harness.Key) {
	retained = harness.ECKey(r.t)
	listed = harness.ECKey(r.t)
	r.configMap("keys", "other.pub", string(retained.PublicPEM))
	r.install(version, withKeyFile+values)
	r.awaitKeys("", r.Key, retained)
	r.configMap("keys", "other.pub", string(listed.PublicPEM))
	r.syncVolumes()
	r.awaitKeys("", r.Key, retained, listed)
	r.await(r.t, r.kubectl+" get configmaps --selector app.kubernetes.io/managed-by=issuer-discovery --output yaml | grep -qF -e "+listed.ID)
	return retained, listed
}

func anUpgradeLosesNothing(r release) {
	retained, listed := r.retain("released", open)
	ca := r.ca()
	stop := r.call("load", r.url+route.JWKSPath, retained.ID)
	// With --reuse-values, today's templates get none of today's defaults.
	r.install("today", "", "--reuse-values", "--wait")
	r.awaitKeys("", r.Key, retained, listed)
	r.install("today", withKeyFile+open+"reviews: {enabled: true}")
	r.awaitKeys("", r.Key, retained, listed)
	stop()
	if r.ca() != ca {
		r.t.Error("the CA has changed")
	}
	expect(r.t, r.run(r.t, r.kubectl+" get replicasets --output wide"), "issuer-discovery:released", "issuer-discovery:today")
}

func aFleetReloadsAndARevocationOutlastsARollback(r release) {
	other := harness.ECKey(r.t)
	pods := r.kubectl + " get pods --selector app.kubernetes.io/component=server --output name"
	r.configMap("keys", "other.pub", string(other.PublicPEM))
	r.configMap("revoked", "revoked-keys", "")
	values := open + mountKeys + "replicas: 1\nrevokedKeysConfigMap: revoked\nconfig:\n  issuers:\n  - {url: " + r.url +
		"/other, sources: [{file: {path: /keys/other.pub}}]}\n"
	r.install("today", values)
	r.awaitKeys("/other", other)
	before := r.run(r.t, pods)
	expect(r.t, r.helm("test issuer-discovery"), "Succeeded")

	r.install("today",
		values+"  - {url: "+harness.Issuer+", hosts: ["+strings.TrimPrefix(r.url, "https://")+"], sources: [{apiserver: {}}]}\n")
	r.syncVolumes()
	r.awaitKeys("", r.Key)
	r.configMap("revoked", "revoked-keys", other.ID+"\n")
	r.syncVolumes()
	r.awaitKeys("/other")
	if after := r.run(r.t, pods); after != before {
		r.t.Errorf("the pods were %s, and are %s", before, after)
	}

	r.helm("rollback issuer-discovery 1")
	r.configMap("revoked", "revoked-keys", "")
	r.run(r.t, r.kubectl+" rollout restart deployment")
	r.awaitRollout()
	r.awaitKeys("/other")
}

func thePublisherWritesTheDocuments(r release) {
	r.configMap("keys", "none", "")
	r.install("today", mountKeys+"replicas: 0\npublisher: {enabled: true, destination: /out}")
	podUID := r.run(r.t, r.kubectl+" get pods --selector app.kubernetes.io/component=publisher --output 'jsonpath={.items[0].metadata.uid}'")
	out := "/var/lib/kubelet/pods/" + podUID + "/volumes/kubernetes.io~empty-dir/out"
	expect(r.t, r.await(r.t, "cat "+out+route.JWKSPath+" "+out+route.ConfigurationPath), r.Key.ID, harness.Issuer+route.JWKSPath)
	r.await(r.t, r.kubectl+" get configmaps --output yaml | grep -qF -e "+r.Key.ID)
}

func keysLastThroughARestartWhileTheAPIServerIsDown(r release) {
	values := open + "replicas: 1\nextraMetadata: {note: '$$(A): \"b\"', level: '1'}\n"
	retained, listed := r.retain("today", values)
	r.install("today", withKeyFile+values+"revokedKeyIDs: ['"+listed.ID+"']")
	r.syncVolumes()
	r.awaitKeys("", r.Key, retained)
	client := r.servers()[0]
	expect(r.t, harness.Get(r.t, client, r.url+route.ConfigurationPath).Body, `"level":"1","note":"$$(A): \"b\""`)
	container := r.run(r.t, r.kubectl+
		" get pods --selector app.kubernetes.io/component=server --output 'jsonpath={.items[0].status.containerStatuses[0].containerID}'")

	r.Stop()
	id := strings.TrimPrefix(container, "containerd://")
	r.run(r.t, "ctr --namespace k8s.io tasks kill --signal SIGKILL "+id)
	r.await(r.t, fmt.Sprintf("! ctr --namespace k8s.io tasks list | grep '%s.*RUNNING'", id))
	harness.WaitForKeys(r.t, client, r.url+route.JWKSPath, r.Key, retained)
	r.restart(r.Key)
}

func noTokenIsRefusedThroughARotation(r release) {
	old := r.Key
	next := harness.RSAKey(r.t)
	r.install("today", quick)
	r.startOrders()
	signer := func(pod string) string {
		return r.run(r.t, r.kubectl+" exec "+pod+" -- /busybox cut -d. -f1 /identity/token | base64 -d 2>/dev/null || true")
	}
	stopOld := r.call("old-token", "http://orders:8080", "hello")

	r.restart(old, next)
	r.awaitKeys("", old, next)
	r.restart(next, old)
	stopNew := r.call("new-token", "http://orders:8080", "hello")
	expect(r.t, signer("old-token"), old.ID)
	expect(r.t, signer("new-token"), next.ID)

	// The kubelet would replace the server's own token within an hour.
	r.run(r.t, r.kubectl+" rollout restart deployment")
	r.awaitRollout()
	stopOld()
	r.restart(next)
	r.awaitKeys("", next)
	stopNew()
}
