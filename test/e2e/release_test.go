//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// release is the chart in a namespace of its own, which enforces Pod Security "restricted".
type release struct {
	*node
	t *testing.T
	// kubectl is that command with the namespace, and url is the Service's.
	namespace, kubectl, url string
}

func (n *node) newRelease(t *testing.T, namespace string) release {
	r := release{n, t, namespace, "kubectl --namespace " + namespace, "https://issuer-discovery." + namespace + ".svc"}
	r.run(t, "kubectl create namespace "+namespace+"; kubectl label namespace "+namespace+" pod-security.kubernetes.io/enforce=restricted")
	t.Cleanup(func() {
		// The subtest's context has ended.
		if t.Failed() {
			state, _ := n.try(n.owner, r.kubectl+" get pods,events; "+r.kubectl+" logs --selector app.kubernetes.io/name --prefix --tail=15")
			t.Log(state)
		}
		_, _ = n.try(n.owner, r.kubectl+" delete deployments,jobs,pods --all --wait=false --request-timeout=5s")
	})
	return r
}

func (r release) helm(args string) string {
	r.t.Helper()
	return r.run(r.t, "helm --kubeconfig "+r.kubeconfig+" --namespace "+r.namespace+" "+args)
}

// install installs or upgrades to a version, which is today or released, and returns the notes.
func (r release) install(version, values string, flags ...string) string {
	r.t.Helper()
	chart := r.chart(version)
	valuesFile := harness.TempFile(r.t, "values.yaml", []byte(values))
	notes := r.helm(fmt.Sprintf("upgrade --install issuer-discovery %s --set image.tag=%s --values %s %s",
		chart, version, valuesFile, strings.Join(flags, " ")))
	r.awaitRollout()
	return notes
}

func (r release) chart(version string) string {
	roots := map[string]string{"today": harness.Root(r.t), "released": filepath.Join(harness.BinDir(r.t), "released")}
	return roots[version] + "/deploy/chart"
}

// awaitRollout waits until the old pods have gone too.
func (r release) awaitRollout() {
	r.t.Helper()
	r.await(r.t, r.kubectl+" rollout status deployment --timeout=10s; test -z \"$("+r.kubectl+
		" get pods --output 'jsonpath={.items[*].metadata.deletionTimestamp}')\"")
}

// syncVolumes is the runbook's way to have the kubelet update mounted files at once.
func (r release) syncVolumes() {
	r.t.Helper()
	r.run(r.t, r.kubectl+` annotate pods --all --overwrite synced="$(date +%s%N)"`)
}

func (r release) configMap(name, key, content string) {
	r.t.Helper()
	file := harness.TempFile(r.t, key, []byte(content))
	r.run(r.t, fmt.Sprintf("%s create configmap %s --from-file=%s=%s --dry-run=client --output yaml | %[1]s apply --filename -",
		r.kubectl, name, key, file))
}

func (r release) ca() string {
	r.t.Helper()
	return r.run(r.t, r.kubectl+` get configmap issuer-discovery-ca --output 'jsonpath={.data.ca\.crt}'`)
}

// servers returns a client for each of the server's pods, which trusts only the chart's CA.
func (r release) servers() (clients []*http.Client) {
	r.t.Helper()
	ca := r.ca()
	podIPs := r.run(r.t, r.kubectl+" get pods --selector app.kubernetes.io/component=server --output 'jsonpath={.items[*].status.podIP}'")
	for _, ip := range strings.Fields(podIPs) {
		clients = append(clients, harness.WithToken(podClient(ca, ip), r.AdminToken))
	}
	if len(clients) == 0 {
		r.t.Fatal("the release has no server")
	}
	return clients
}

// awaitKeys waits until every pod publishes just these keys under a path.
func (r release) awaitKeys(path string, keys ...*harness.Key) {
	r.t.Helper()
	for _, client := range r.servers() {
		harness.WaitForKeys(r.t, client, r.url+path+route.JWKSPath, keys...)
	}
}

const podManifest = `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  hostAliases: %[4]s
  containers:
  - name: main
    image: localhost/tools:test
    command: %[2]s
    env: [{name: SSL_CERT_FILE, value: /ca/ca.crt}, {name: WANT, value: %[3]q}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    volumeMounts: [{name: ca, mountPath: /ca}, {name: identity, mountPath: /identity}]
  volumes:
  - {name: ca, configMap: {name: issuer-discovery-ca}}
  - {name: identity, projected: {sources: [{serviceAccountToken: {path: token, audience: orders}}]}}
`

// startPod starts a pod that has the chart's CA and a token for the audience orders.
func (r release) startPod(name, command, want, hostAliases string) {
	r.t.Helper()
	manifest := harness.TempFile(r.t, "pod.yaml", fmt.Appendf(nil, podManifest, name, command, want, hostAliases))
	r.await(r.t, r.kubectl+" apply --filename "+manifest)
}

// startOrders starts the Service orders, which verifies its callers with the release's documents.
func (r release) startOrders() {
	r.t.Helper()
	r.startPod("orders", "[/workload, verify, '"+r.url+"']", "", "[]")
	r.run(r.t, r.kubectl+" expose pod orders --port 8080")
	service := r.run(r.t, r.kubectl+" get service orders --output 'jsonpath={.spec.clusterIP}'")
	r.await(r.t, "curl --silent --show-error --max-time 2 http://"+service+":8080")
}

// call starts a pod that calls a URL without a pause, and waits for its first answers. The answers must have want.
// stop ends it, and fails the test if any call has failed.
func (r release) call(name, url, want string) (stop func()) {
	r.t.Helper()
	r.startPod(name, "[/workload, call, '"+url+"']", want, "[]")
	r.await(r.t, r.kubectl+" logs "+name+" | grep .")
	return func() {
		r.t.Helper()
		log := r.await(r.t, r.kubectl+" logs "+name)
		if _, failure, failed := strings.Cut(log, "FAILED"); failed {
			r.t.Errorf("%d calls of %s failed, the first with%.300s", strings.Count(log, "FAILED"), name, failure)
		}
		r.t.Logf("%s, calls and the last answer: %s", name, log[strings.LastIndex(log, "\n")+1:])
		r.run(r.t, r.kubectl+" delete pod "+name)
	}
}

// podClient reaches a pod on the sandbox's own bridge, whatever the URL names.
func podClient(ca, ip string) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	return &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, network, ip+":8443")
		},
	}}
}
