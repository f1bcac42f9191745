package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/charttls"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	caName     = "issuer-discovery-ca"
	tlsName    = "issuer-discovery-tls"
	newDNSName = "tls: {extraDNSNames: [oidc.example.com]}"
)

// renderedCA is a chart that renders the three objects, as the first releases did.
var renderedCA = filepath.Join("testdata", "rendered-ca")

// tool runs helm or kubectl in the release's namespace, and any Job that it makes.
func (r chartRelease) tool(t *testing.T, name, stdin string, args ...string) string {
	t.Helper()
	args = append(args, "--namespace="+r.namespace, "--kubeconfig="+r.api.Kubeconfig(t, r.api.AdminToken))
	got := runWithJobs(t, r.api, r.namespace, harness.Command{Path: harness.Program(t, name), Args: args, Stdin: stdin})
	if got.Code != 0 {
		t.Fatal(args, got.Stderr)
	}
	return got.Stdout
}

// expectCertificate checks that the CA is still ca, and that it has signed the pods' certificate for the Service and more names.
func (r chartRelease) expectCertificate(t *testing.T, ca string, names ...string) {
	t.Helper()
	serving := r.secret(t, tlsName)
	if r.ca(t) != ca || string(r.secret(t, caName)["tls.crt"]) != ca {
		t.Fatal("the CA has changed")
	}
	pair, err := tls.X509KeyPair(serving["tls.crt"], serving["tls.key"])
	rbacCheck(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	for _, name := range append(names, "issuer-discovery."+r.namespace+".svc") {
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); err != nil {
			t.Error(err)
		}
	}
}

func (r chartRelease) ca(t *testing.T) string {
	t.Helper()
	return r.configMap(t, caName)["ca.crt"]
}

func chartJob(t *testing.T, objects chartObjects) *batchv1.Job {
	t.Helper()
	for key := range objects {
		if strings.HasPrefix(key, "Job/") {
			return new(chartDecode[batchv1.Job](t, objects, key))
		}
	}
	t.Fatal("no Job was rendered")
	return nil
}

func TestChartRendersTheSameTwiceAndNoKey(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", "commonLabels: {a: b, c: d}\nreviews: {enabled: true}", "tls: {certManager: {createCA: true}}"} {
		first := chartHelm(t, "identity", values)
		second := chartHelm(t, "identity", values)
		if first.Code != 0 || first.Stdout != second.Stdout || strings.Contains(first.Stdout, "kind: Secret") {
			t.Errorf("%q renders\n%s%s\nand then\n%s", values, first.Stdout, first.Stderr, second.Stdout)
		}
	}
}

// Argo CD leaves hooks out when it decides whether to sync.
func TestANewNameChangesMoreThanTheHookAndRestartsNoPod(t *testing.T) {
	t.Parallel()
	before := chartRender(t, "")
	after := chartRender(t, newDNSName)
	if before["ConfigMap/"] == after["ConfigMap/"] || before["Deployment/"] != after["Deployment/"] {
		t.Errorf("a new name gives\n%s\n%s", after["ConfigMap/"], after["Deployment/"])
	}
}

func TestTheJobsPodIsPlacedLikeTheServersAndSelectedByNothing(t *testing.T) {
	t.Parallel()
	objects := chartRender(t, `
serviceMonitor: {enabled: true}
podLabels: {sidecar.istio.io/inject: "true", app.kubernetes.io/name: issuer-discovery, team: a}
podAnnotations: {linkerd.io/inject: enabled}
imagePullSecrets: [{name: pull}]
nodeSelector: {a: b}
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {}, podAntiAffinity: {}}
extraContainers: [{name: sidecar, image: sidecar}]
`)
	pod := chartJob(t, objects).Spec.Template
	// Every other selector of the chart is this one, or narrower.
	widest := chartDecode[corev1.Service](t, objects, "Service/-admin").Spec.Selector
	if labels.SelectorFromSet(widest).Matches(labels.Set(pod.Labels)) || pod.Labels["team"] != "a" {
		t.Errorf("it has the labels %v", pod.Labels)
	}
	if pod.Labels["sidecar.istio.io/inject"] != "false" || pod.Annotations["linkerd.io/inject"] != "disabled" {
		t.Errorf("it would have a sidecar: %v", pod)
	}
	spec := pod.Spec
	server := chartDecode[appsv1.Deployment](t, objects, "Deployment/").Spec.Template.Spec
	isPlaced := spec.NodeSelector["a"] == "b" && len(spec.Tolerations) == 1 && spec.Affinity.NodeAffinity != nil
	fitsQuota := spec.Containers[0].Resources.String() == server.Containers[0].Resources.String()
	if !isPlaced || !fitsQuota || spec.Affinity.PodAntiAffinity != nil || len(spec.ImagePullSecrets) != 1 || len(spec.Containers) != 1 {
		t.Errorf("it has the spec %v", spec)
	}
}

func TestACAThatHelmRenderedStaysInItsRelease(t *testing.T) {
	t.Parallel()
	for _, serverSide := range []string{"true", "false"} {
		t.Run("server-side="+serverSide, func(t *testing.T) {
			t.Parallel()
			release := newChartRelease(t, harness.SharedAPIServer(t))
			release.tool(t, "helm", "", "install", "issuer-discovery", renderedCA, "--server-side="+serverSide)
			ca := release.ca(t)
			first := release.secret(t, tlsName)["tls.crt"]

			release.tool(t, "helm", "", "upgrade", "issuer-discovery", filepath.Join(harness.Root(t), "deploy", "chart"), "--no-hooks")
			release.expectCertificate(t, ca)
			if !bytes.Equal(first, release.secret(t, tlsName)["tls.crt"]) {
				t.Error("a good certificate was replaced")
			}
			release.upgrade(t, newDNSName)
			release.expectCertificate(t, ca, "oidc.example.com")
			release.tool(t, "kubectl", "", "delete", "secret", tlsName)
			release.upgrade(t, "")
			release.expectCertificate(t, ca)
			release.tool(t, "helm", "", "rollback", "issuer-discovery", "1")
			release.expectCertificate(t, ca)

			// Without that CA, the release is like a new one.
			release.tool(t, "kubectl", "", "delete", "secret", caName)
			release.upgrade(t, "rbac: {create: false}\nserviceAccount: {create: false}")
			release.expectRights(t, "issuer-discovery-tls-job", map[string]bool{"get secrets " + release.namespace + " " + caName: false})
			ca = release.ca(t)
			release.tool(t, "helm", "", "uninstall", "issuer-discovery")
			release.expectCertificate(t, ca)
		})
	}
}

func TestKubectlApplyKeepsTheCAThroughRepeatsChangesAndPruning(t *testing.T) {
	t.Parallel()
	release := newChartRelease(t, harness.SharedAPIServer(t))
	apply := func(values string, flags ...string) {
		manifests := chartHelm(t, release.namespace, values, "--skip-tests").Stdout
		release.tool(t, "kubectl", manifests, append([]string{"apply", "--filename=-"}, flags...)...)
	}
	release.tool(t, "kubectl", release.tool(t, "helm", "", "template", renderedCA), "apply", "--filename=-")
	ca := release.ca(t)
	apply("")
	kept := release.tool(t, "kubectl", "", "get", "secret/"+caName, "secret/"+tlsName, "configmap/"+caName, "--output=yaml")
	if strings.Count(kept, "sync-options: Prune=false") != 3 || strings.Count(kept, "compare-options: IgnoreExtraneous") != 3 {
		t.Error("Argo CD would prune an object, or call it out of sync")
	}
	prune := []string{
		"--prune=true", "--selector=app.kubernetes.io/name=issuer-discovery",
		"--prune-allowlist=core/v1/Secret", "--prune-allowlist=core/v1/ConfigMap",
	}
	apply("", prune...)
	release.expectCertificate(t, ca)
	apply(newDNSName, prune...)
	apply("reviews: {enabled: true}", prune...)
	// This Job has run already, and doesn't again.
	apply(newDNSName, prune...)
	release.expectCertificate(t, ca, "oidc.example.com", "issuer-discovery-reviews."+release.namespace+".svc")

	here := " " + release.namespace + " "
	release.expectRights(t, "issuer-discovery-tls-job", map[string]bool{
		"get secrets" + here + caName: true, "get secrets" + here + "other": false, "list secrets" + here: false,
		"create secrets" + here: false, "delete secrets" + here + caName: false,
		"create configmaps" + here: false, "update configmaps" + here + "issuer-discovery": false,
	})
	release.expectRights(t, serverDeployment, map[string]bool{"get secrets" + here + caName: false, "get secrets" + here + tlsName: false})
}

func TestTheJobWaitsForItsRightsMendsWhatItMayAndNeverReplacesACA(t *testing.T) {
	t.Parallel()
	release := newChartRelease(t, harness.SharedAPIServer(t))
	objects := chartSplit(t, chartHelm(t, release.namespace, "commonLabels: {team: a}").Stdout)
	command := jobCommand(t, release.api, chartJob(t, objects))
	early := command.Start(t)
	early.WaitForLog(t, "forbidden")
	release.tool(t, "kubectl", objects["Role/-tls-job"]+"\n---\n"+objects["RoleBinding/-tls-job"], "apply", "--filename=-")
	if got := early.Wait(t); got.Code != 0 {
		t.Fatal(got.Stderr)
	}
	ca := release.ca(t)
	release.expectCertificate(t, ca)
	labelled := release.tool(t, "kubectl", "", "get", "secrets,configmaps", "--selector=team=a", "--output=name")
	if len(strings.Fields(labelled)) != 3 {
		t.Errorf("commonLabels are on %q", labelled)
	}

	const damage = `--patch={"stringData":{"tls.key":"damaged"}}`
	for _, fault := range [][]string{{"delete", "secret", tlsName}, {"delete", "configmap", caName}, {"patch", "secret", tlsName, damage}} {
		release.tool(t, "kubectl", "", fault...)
		if got := command.Run(t); got.Code != 0 {
			t.Fatal(fault, got.Stderr)
		}
		release.expectCertificate(t, ca)
	}

	release.tool(t, "kubectl", "", "patch", "secret", caName, damage)
	damaged := release.secret(t, caName)
	got := command.Run(t)
	expectParts(t, got.Stderr, "Secret "+release.namespace+"/"+caName+": the CA is unusable", "restore it, or delete it")
	if got.Code != 1 || !maps.EqualFunc(damaged, release.secret(t, caName), bytes.Equal) {
		t.Errorf("with a damaged CA it exits %d, or has changed it", got.Code)
	}
	release.expectCertificate(t, ca)

	release.tool(t, "kubectl", "", "delete", "secret", caName)
	if got := command.Run(t); got.Code != 0 || release.ca(t) == ca {
		t.Fatal("there is no new CA:", got.Stderr)
	}
	release.expectCertificate(t, release.ca(t))
}

func TestARunThatIsOvertakenBeforeAnyWriteKeepsTheOthersCAAndNames(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	for _, overtakenAt := range []string{"secrets/" + caName, "configmaps/" + caName, "secrets/" + tlsName} {
		release := newChartRelease(t, api)
		fast := charttls.Release{Client: api.Client.CoreV1(), Namespace: release.namespace, Name: "issuer-discovery"}
		slow := fast
		fast.DNSNames = []string{"fast.example.com"}
		slow.DNSNames = []string{"issuer-discovery." + release.namespace + ".svc"}
		var ca string
		overtake := sync.OnceFunc(func() {
			rbacCheck(t, fast.Ensure(t.Context(), time.Now()))
			ca = release.ca(t)
		})
		config := api.Config(api.AdminToken)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
				if request.Method != http.MethodGet && strings.HasSuffix(request.URL.Path, overtakenAt) {
					overtake()
				}
				return next.RoundTrip(request)
			})
		})
		slow.Client = corev1client.NewForConfigOrDie(config)
		if slow.Ensure(t.Context(), time.Now()) != nil {
			rbacCheck(t, slow.Ensure(t.Context(), time.Now()))
		}
		release.expectCertificate(t, ca, "fast.example.com")

		err := fast.Ensure(t.Context(), time.Now().AddDate(11, 0, 0))
		if err == nil || !strings.Contains(err.Error(), "it expired at") {
			t.Errorf("after eleven years: %v", err)
		}
	}
}

func TestAFailedHookLeavesTheReleaseAsItWas(t *testing.T) {
	t.Parallel()
	release := newChartRelease(t, harness.SharedAPIServer(t))
	release.upgrade(t, "")
	ca := release.ca(t)
	secrets := release.api.Client.CoreV1().Secrets(release.namespace)
	replaceCA := func(data map[string][]byte) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: caName}, Type: corev1.SecretTypeTLS, Data: data}
		_, err := secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
		rbacCheck(t, err)
	}
	good := release.secret(t, caName)
	// A pair that is no CA's.
	replaceCA(release.secret(t, tlsName))
	if got := release.tryUpgrade(t, ""); got.Code == 0 {
		t.Fatal("the upgrade succeeded")
	}
	replaceCA(good)
	release.expectCertificate(t, ca)
	release.upgrade(t, "")
	release.expectCertificate(t, ca)
}
