package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// chartRelease is the chart in a namespace that enforces Pod Security "restricted".
type chartRelease struct {
	api       *harness.APIServer
	namespace string
}

func newChartRelease(t *testing.T, api *harness.APIServer) chartRelease {
	t.Helper()
	namespace, err := api.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "identity-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	rbacCheck(t, err)
	return chartRelease{api, namespace.Name}
}

// upgrade installs or upgrades the release, and returns its notes.
func (r chartRelease) upgrade(t *testing.T, values string) string {
	t.Helper()
	got := r.tryUpgrade(t, values)
	if got.Code != 0 {
		t.Fatal(got.Stderr)
	}
	return got.Stdout
}

func (r chartRelease) tryUpgrade(t *testing.T, values string) harness.Result {
	t.Helper()
	helm := chartCommand(t, "upgrade", r.namespace, values, "--install", "--kubeconfig="+r.api.Kubeconfig(t, r.api.AdminToken))
	return runWithJobs(t, r.api, r.namespace, helm)
}

// createPod does for a Deployment what its controllers would, which puts the pod through admission.
func (r chartRelease) createPod(t *testing.T, deployment string) (*corev1.Pod, error) {
	t.Helper()
	found, err := r.api.Client.AppsV1().Deployments(r.namespace).Get(t.Context(), deployment, metav1.GetOptions{})
	rbacCheck(t, err)
	pod := &corev1.Pod{ObjectMeta: found.Spec.Template.ObjectMeta, Spec: found.Spec.Template.Spec}
	pod.GenerateName = deployment + "-"
	return r.api.Client.CoreV1().Pods(r.namespace).Create(t.Context(), pod, metav1.CreateOptions{FieldValidation: "Strict"})
}

func (r chartRelease) configMap(t *testing.T, name string) map[string]string {
	t.Helper()
	found, err := r.api.Client.CoreV1().ConfigMaps(r.namespace).Get(t.Context(), name, metav1.GetOptions{})
	rbacCheck(t, err)
	return found.Data
}

func (r chartRelease) secret(t *testing.T, name string) map[string][]byte {
	t.Helper()
	found, err := r.api.Client.CoreV1().Secrets(r.namespace).Get(t.Context(), name, metav1.GetOptions{})
	rbacCheck(t, err)
	return found.Data
}

func (r chartRelease) roots(t *testing.T) *x509.CertPool {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.configMap(t, "issuer-discovery-ca")["ca.crt"]))
	return roots
}

func TestChartKeepsItsCertificatesAcrossUpgrades(t *testing.T) {
	t.Parallel()
	release := newChartRelease(t, harness.SharedAPIServer(t))
	host := "issuer-discovery." + release.namespace + ".svc"
	notes := release.upgrade(t, "")
	inNotes := []string{
		"https://" + host + "/.well-known/openid-configuration",
		"https://" + host + "/openid/v1/jwks",
		"get configmap issuer-discovery-ca",
		"Vault, Istio and Envoy send none",
	}
	for _, want := range inNotes {
		if !strings.Contains(notes, want) {
			t.Errorf("the notes lack %q:\n%s", want, notes)
		}
	}
	roots := release.roots(t)
	first := release.secret(t, "issuer-discovery-tls")

	release.upgrade(t, "replicas: 3")
	if !maps.EqualFunc(first, release.secret(t, "issuer-discovery-tls"), bytes.Equal) {
		t.Error("an upgrade replaced the certificate")
	}

	release.upgrade(t, "tls: {extraDNSNames: [oidc.example.com]}")
	renamed := release.secret(t, "issuer-discovery-tls")
	pair, err := tls.X509KeyPair(renamed["tls.crt"], renamed["tls.key"])
	rbacCheck(t, err)
	for _, name := range []string{host, host + ".cluster.local", "oidc.example.com"} {
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); err != nil {
			t.Errorf("a client with the first CA: %v", err)
		}
	}
	if !roots.Equal(release.roots(t)) {
		t.Error("an upgrade replaced the CA")
	}
}

func TestChartWithEveryBuiltInKindPassesRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	release := newChartRelease(t, harness.SharedAPIServer(t))
	release.upgrade(t, chartPublic+`
image: {repository: "localhost:5000/mine", digest: sha256:`+strings.Repeat("0", 64)+`}
imagePullSecrets: [{name: pull}]
ingress: {enabled: true, className: edge, tlsSecretName: public, annotations: {a: b}}
networkPolicy: {enabled: true, from: [{podSelector: {}}], adminFrom: [{namespaceSelector: {}}]}
publisher: {enabled: true, destination: s3://bucket}
podAnnotations: {a: b}
nodeSelector: {a: b}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
priorityClassName: system-cluster-critical
commonLabels: {team: a}
service: {type: LoadBalancer, loadBalancerClass: example.com/lb, loadBalancerSourceRanges: [10.0.0.0/8], `+
		`externalTrafficPolicy: Local, ipFamilyPolicy: SingleStack}
reviews: {enabled: true}
securityContext: {runAsUser: 1234}
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
hostAliases: [{ip: 10.0.0.9, hostnames: [a.example]}]
extraContainers: [{name: sidecar, image: localhost/sidecar, `+
		`securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
extraObjects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: mapping}, data: {release: "{{ .Release.Name }}"}}
- "{apiVersion: v1, kind: ConfigMap, metadata: {name: text}, data: {release: {{ quote .Release.Name }}}}"
`)
	if release.configMap(t, "mapping")["release"] != "issuer-discovery" || release.configMap(t, "text")["release"] != "issuer-discovery" {
		t.Error("extraObjects aren't expanded")
	}
	for _, deployment := range []string{"issuer-discovery", "issuer-discovery-publisher"} {
		pod, err := release.createPod(t, deployment)
		rbacCheck(t, err)
		spec := pod.Spec
		container := spec.Containers[0]
		spread := spec.TopologySpreadConstraints[0]
		hasImage := strings.HasPrefix(container.Image, "localhost:5000/mine@sha256:") && len(spec.ImagePullSecrets) == 1
		hasMetadata := pod.Annotations["a"] == "b" && pod.Labels["team"] == "a"
		isPlaced := spec.NodeSelector["a"] == "b" && spec.Tolerations[0].Key == "" && spec.Affinity != nil && *spec.Priority != 0
		isSpread := spread.TopologyKey == "zone" && len(spread.LabelSelector.MatchLabels) == 3
		hasSettings := *container.SecurityContext.RunAsUser == 1234 && len(spec.HostAliases) == 1
		onlyServerHasSidecar := (len(spec.Containers) == 2) == (deployment == "issuer-discovery")
		if !hasImage || !hasMetadata || !isPlaced || !isSpread || !hasSettings || !onlyServerHasSidecar {
			t.Errorf("some values didn't reach %s: %v", deployment, pod)
		}
	}

	release.upgrade(t, "podSecurityContext: {runAsNonRoot: false}\ntls: {secretName: mine}")
	if _, err := release.createPod(t, "issuer-discovery"); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("the namespace enforces nothing: a pod that may be root got %v", err)
	}
}
