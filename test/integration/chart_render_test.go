package integration

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	chartOpen   = "authorizationMode: AlwaysAllow\n"
	chartPublic = chartOpen +
		"issuers: [https://oidc.example.com/blue/, https://kubernetes.default.svc.cluster.local, 'https://Old.example.com:8443']\n"
	chartFleet = "config: {issuers: [{url: https://oidc.example.com/blue, sources: [{apiserver: {}}]}]}\n"
)

// chartHelm runs helm template.
func chartHelm(t *testing.T, namespace, values string, flags ...string) harness.Result {
	t.Helper()
	return chartCommand(t, "template", namespace, values, flags...).Run(t)
}

// chartCommand is a helm verb on the chart, for the release issuer-discovery.
func chartCommand(t *testing.T, verb, namespace, values string, flags ...string) harness.Command {
	t.Helper()
	args := []string{
		verb, "issuer-discovery", filepath.Join(harness.Root(t), "deploy", "chart"),
		"--namespace=" + namespace, "--values=" + harness.TempFile(t, "values.yaml", []byte(values)),
		// A later flag replaces it.
		"--kubeconfig=" + harness.TempFile(t, "kubeconfig", nil),
	}
	return harness.Command{Path: harness.Tool(t, "helm"), Args: append(args, flags...)}
}

// chartObjects holds manifests by KIND/NAME, with the release's name cut from the front of NAME.
type chartObjects map[string]string

func chartRender(t *testing.T, values string) chartObjects {
	t.Helper()
	got := chartHelm(t, "identity", values)
	if got.Code != 0 {
		t.Fatal(got.Stderr)
	}
	return chartSplit(t, got.Stdout)
}

func chartSplit(t *testing.T, manifests string) chartObjects {
	t.Helper()
	objects := chartObjects{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		rbacCheck(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind != "" {
			objects[object.Kind+"/"+strings.TrimPrefix(object.Metadata.Name, "issuer-discovery")] = document
		}
	}
	return objects
}

func chartDecode[T any](t *testing.T, objects chartObjects, key string) T {
	t.Helper()
	var object T
	if objects[key] == "" {
		t.Fatalf("%s wasn't rendered", key)
	}
	rbacCheck(t, yaml.UnmarshalStrict([]byte(objects[key]), &object))
	return object
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, reasons := range map[string][]string{
		"ingress: {enabled: true}": {"ingress.enabled needs authorizationMode=AlwaysAllow", "ingress.enabled needs an explicit issuer"},
		"httpRoute: {enabled: true}": {
			"httpRoute.enabled needs authorizationMode=AlwaysAllow", "httpRoute.enabled needs an explicit issuer", "needs httpRoute.parentRefs",
		},
		chartOpen + "ingress: {enabled: true}\nissuers: [https://kubernetes.default.svc]":         {"with a public host name"},
		chartPublic + "httpRoute: {enabled: true, parentRefs: [{name: g}]}\ntls: {secretName: s}": {"needs tls.caConfigMap"},
		chartFleet + "keyRetention: 1h\nextraMetadata: {a: b}": {
			"config needs authorizationMode=AlwaysAllow", "keyRetention has no effect", "extraMetadata has no effect",
		},
		"sources: {apiserver: false}\ntls: {enabled: false}\npublisher: {enabled: true}": {
			"names no source", "needs issuers", "jwks_uri must be https", "needs publisher.destination",
		},
		chartOpen + "apiAudiences: [a]\nalerts: {enabled: true}": {"apiAudiences has no effect", "needs serviceMonitor.enabled"},
		"service: {loadBalancerSourceRanges: [10.0.0.0/8]}":      {"needs service.type=LoadBalancer"},
		"tls: {certManager: {createCA: true, issuerRef: {name: a}, publicNamesOnly: true}}\nreviews: {enabled: true}": {
			"keep one", "exposed under a public", "needs a .svc name",
		},
		"networkPolicy: {enabled: true}\nserviceMonitor: {enabled: true}": {"needs networkPolicy.adminFrom"},
		"replicaCount: 3\nissuers: [http://a.example]\nkeyRetention: 7d\nrevokedKeyIDs: ['a b']": {
			"replicaCount", "/issuers/0", "/keyRetention", "/revokedKeyIDs/0",
		},
	} {
		got := chartHelm(t, "identity", values)
		for _, reason := range reasons {
			if got.Code == 0 || !strings.Contains(got.Stderr, reason) {
				t.Errorf("%s\ngave exit %d and %s\nwant %s", values, got.Code, got.Stderr, reason)
			}
		}
	}
}

func TestChartValuesHaveTheirEffect(t *testing.T) {
	t.Parallel()
	// Each entry of want is an object and text that it holds. "!" in front of either means absent.
	for name, c := range map[string]struct {
		values string
		want   [][2]string
	}{
		"defaults": {"", [][2]string{
			{"Deployment/", "replicas: 2"},
			{"Deployment/", "--shutdown-delay=5s"},
			{"Deployment/", "!subPath"},
			{"Deployment/", "!issuer-discovery-ca"},
			{"PodDisruptionBudget/", "maxUnavailable: 1"},
			{"!Ingress/"},
			{"!Deployment/-publisher"},
			{"!Service/-reviews"},
			{"Deployment/", "!review"},
		}},
		"least of all": {chartOpen + "replicas: 1\nstate: {configMaps: false, emptyDir: false}\ntls: {secretName: mine}", [][2]string{
			{"!ClusterRole/identity:issuer-discovery:reviews"}, {"!Role/-state"}, {"!PodDisruptionBudget/"}, {"!Role/-tls-job"},
			{"Deployment/", "!--state-"}, {"Deployment/", `secretName: "mine"`},
		}},
		"flags": {
			"apiAudiences: [a]\nkeyRetention: 24h\nrefreshInterval: 3s\ncacheMaxAge: 1m\nlogFormat: json\nshutdownDelaySeconds: 40\n" +
				"service: {port: 8443}\nsources: {jwksURLs: [https://a.example/k]}\nextraArgs: [-v=1]",
			[][2]string{
				{"Deployment/", "--api-audiences=a"},
				{"Deployment/", "--key-retention=24h"},
				{"Deployment/", "--refresh-interval=3s"},
				{"Deployment/", "--cache-max-age=1m"},
				{"Deployment/", "--log-format=json"},
				{"Deployment/", "terminationGracePeriodSeconds: 70"},
				{"Deployment/", "--from-jwks-url=https://a.example/k"},
				{"Deployment/", "- -v=1"},
				{"Deployment/", "jwks-uri=https://issuer-discovery.identity.svc:8443/openid/v1/jwks"},
			},
		},
		"capacity": {
			"maxConnections: 9000\nmetricsPerIssuer: false\nresources: {limits: {memory: 1Gi}}\n" +
				"publisher: {enabled: true, destination: s3://b, extraEnv: [{name: GOMEMLIMIT, value: 9MiB}]}",
			[][2]string{
				{"Deployment/", "--max-connections=9000"}, {"Deployment/", "--metrics-per-issuer=false"}, {"Deployment/", "value: 768MiB"},
				{"Deployment/-publisher", "--metrics-per-issuer=false"}, {"Deployment/-publisher", "value: 9MiB"}, {"Deployment/-publisher", "!768MiB"},
			},
		},
		"a memory limit in other units": {"resources: {limits: {memory: 300M}}", [][2]string{{"Deployment/", "!GOMEMLIMIT"}}},
		"cert-manager": {
			"tls: {certManager: {issuerRef: {kind: ClusterIssuer, name: internal}}, extraDNSNames: [a.example]}\nclusterDomain: blue.local",
			[][2]string{
				{"Certificate/", `["issuer-discovery.identity.svc","issuer-discovery.identity.svc.blue.local","a.example"]`},
				{"Certificate/", `secretName: "issuer-discovery-tls"`}, {"Deployment/", `secretName: "issuer-discovery-tls"`}, {"!Role/-tls-job"},
			},
		},
		"HTTPRoute": {chartPublic + "httpRoute: {enabled: true, parentRefs: [{name: edge}]}", [][2]string{
			{"HTTPRoute/-oidc.example.com", `value: "/blue"`},
			{"HTTPRoute/-old.example.com", "name: edge"},
			{"!HTTPRoute/-kubernetes.default.svc.cluster.local"},
			{"BackendTLSPolicy/", `name: "issuer-discovery-ca"`},
			{"Deployment/", "jwks-uri=https://oidc.example.com/blue/openid/v1/jwks"},
		}},
		"a default issuer first": {
			chartOpen + "issuers: [https://kubernetes.default.svc, https://oidc.example.com]\ningress: {enabled: true}", [][2]string{
				{"Deployment/", "jwks-uri=https://oidc.example.com/openid/v1/jwks"},
			},
		},
		"a load balancer and svc in a public name": {
			"issuers: [https://oidc.svc.example.com]\nservice: {type: LoadBalancer}\ntls: {certManager: {issuerRef: {name: internal}}}", [][2]string{
				{"Certificate/", `"oidc.svc.example.com"]`}, {"Deployment/", "!jwks-uri"},
			},
		},
		"plain HTTP for a fleet": {
			chartOpen + chartFleet + "httpRoute: {enabled: true, parentRefs: [{name: edge}]}\ntls: {enabled: false}", [][2]string{
				{"HTTPRoute/-oidc.example.com", `value: "/"`},
				{"!BackendTLSPolicy/"},
				{"!Role/-tls-job"},
				{"Deployment/", "--insecure-http"},
				{"Service/", "appProtocol: http,"},
			},
		},
		"a fleet's revocations": {chartOpen + chartFleet + "revokedKeyIDs: [leaked]\npublisher: {enabled: true}", [][2]string{
			{"ConfigMap/", "config.yaml: |"},
			{"ConfigMap/", "one a line.\n    leaked"},
			{"Deployment/", "--config="},
			{"Deployment/", "--revoked-keys-file="},
			{"Deployment/-publisher", "--config="},
			{"Deployment/-publisher", "--revoked-keys-file="},
		}},
		"names and labels": {
			"nameOverride: oidc\nfullnameOverride: mine\ncommonLabels: {team: a, app.kubernetes.io/name: b}\n" +
				"serviceAccount: {name: me, annotations: {role: r}}",
			[][2]string{
				{"Deployment/mine", `serviceAccountName: "me"`},
				{"Deployment/mine", "        team: a"},
				{"Service/mine", "team: a"},
				{"Service/mine", "name: oidc"},
				{"ServiceAccount/me", "role: r"},
				{"RoleBinding/mine-state", `"name":"me"`},
				{"ClusterRole/identity:mine:reviews", "team: a"},
			},
		},
		"accounts and roles of your own": {
			"serviceAccount: {create: false}\nrbac: {create: false}\n" +
				"publisher: {enabled: true, destination: gs://b, serviceAccountName: p, podLabels: {use: identity}}",
			[][2]string{
				{"!ServiceAccount/"}, {"!ServiceAccount/p"}, {"!Role/-state"}, {"!ClusterRole/identity:issuer-discovery:reviews"},
				{"Deployment/-publisher", `serviceAccountName: "p"`}, {"Deployment/-publisher", "use: identity"}, {"Deployment/", "!use: identity"},
			},
		},
		"an account of your own for the Job": {"tls: {jobServiceAccountName: mine}", [][2]string{
			{"!ServiceAccount/mine"}, {"!Role/mine"}, {"!ServiceAccount/-tls-job"}, {"!Role/-tls-job"},
		}},
		"a budget and a monitor": {
			"podDisruptionBudget: {minAvailable: 50%}\nserviceMonitor: {enabled: true, interval: 15s, relabelings: [{action: keep}]}\n" +
				"dashboard: {enabled: true}",
			[][2]string{
				{"PodDisruptionBudget/", "minAvailable: 50%"},
				{"PodDisruptionBudget/", "!maxUnavailable"},
				{"ServiceMonitor/", "interval: 15s"},
				{"ServiceMonitor/", "action: keep"},
				{"ConfigMap/-dashboard", `grafana_dashboard: "1"`},
				{"ConfigMap/-dashboard", "{{code}}"},
			},
		},
		"a test that can't reach the keys": {
			"issuers: [https://other.example.com]\njwksURI: https://keys.example.com/k", [][2]string{{"!Pod/-test"}},
		},
		"a test from outside": {
			chartPublic + "ingress: {enabled: true}", [][2]string{{"Pod/-test", `["doctor","https://oidc.example.com/blue/"]`}},
		},
		"a test through a load balancer": {
			"issuers: [https://oidc.example.com]\nservice: {type: LoadBalancer}",
			[][2]string{{"Pod/-test", `"https://oidc.example.com","--certificate-authority=`}},
		},
		"no budget": {"podDisruptionBudget: {enabled: false}", [][2]string{{"!PodDisruptionBudget/"}}},
		"GKE's Ingress": {
			chartPublic + "ingress: {enabled: true}",
			[][2]string{{"Deployment/", "--health-check-path=/"}, {"Service/", "cloud.google.com/app-protocols"}},
		},
		"an ACME issuer": {
			chartPublic +
				"httpRoute: {enabled: true, parentRefs: [{name: g}]}\ntls: {certManager: {issuerRef: {name: acme}, publicNamesOnly: true}}",
			[][2]string{
				{"Certificate/", `dnsNames: ["oidc.example.com","old.example.com"]`},
				{"BackendTLSPolicy/", "hostname: oidc.example.com\n    wellKnownCACertificates: System"},
			},
		},
		"cert-manager's own CA": {"tls: {certManager: {createCA: true}}", [][2]string{
			{"Certificate/-root", "isCA: true"},
			{"Issuer/", "secretName: issuer-discovery-root"},
			{"Certificate/", "kind: Issuer\n    name: issuer-discovery"},
			{"!Role/-tls-job"},
		}},
		"reviews": {chartPublic + "ingress: {enabled: true}\nservice: {type: LoadBalancer}\ntls: {certManager: {issuerRef: {name: internal}}}\n" +
			"reviews:\n networkPolicy: {enabled: true, from: [{podSelector: {}}]}\n enabled: true\n policies:\n " +
			policyForAll("orders", "a", ""), [][2]string{
			{"Service/-reviews", "targetPort: reviews"}, {"Service/-reviews", "!LoadBalancer"}, {"Service/", "!reviews"}, {"Ingress/", "!reviews"},
			{"NetworkPolicy/-reviews", "8444, protocol: TCP}]\n    from:"}, {"NetworkPolicy/-reviews", "port: 8443"}, {"Certificate/", reviewsHost},
			{"ConfigMap/", "kind: ReviewPolicies"}, {"Deployment/", "--review-address=:8444"},
		}},
		"reviews behind the other NetworkPolicy": {
			"reviews: {enabled: true}\nnetworkPolicy: {enabled: true, from: [{podSelector: {}}]}", [][2]string{
				{"NetworkPolicy/-reviews", "8444, protocol: TCP}]\n    from:"}, {"NetworkPolicy/-reviews", "!8081"},
			},
		},
		"publisher": {
			"publisher: {enabled: true, destination: s3://b/p, serviceAccountAnnotations: {role: writer}, extraEnv: [{name: AWS_REGION, value: r}]}",
			[][2]string{
				{"Deployment/-publisher", "replicas: 1\n  strategy: {type: Recreate}"},
				{"Deployment/-publisher", "AWS_REGION"},
				{"Deployment/-publisher", "!jwks-uri"},
				{"ServiceAccount/-publisher", "role: writer"},
				{"ServiceAccount/", "!writer"},
				{"Deployment/", "!AWS_REGION"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := chartRender(t, c.values)
			for _, want := range c.want {
				key, noObject := strings.CutPrefix(want[0], "!")
				text, noText := strings.CutPrefix(want[1], "!")
				if manifest, ok := objects[key]; ok == noObject || strings.Contains(manifest, text) == noText {
					t.Errorf("want %q, got:\n%s", want, manifest)
				}
			}
		})
	}
}

func TestChartRevokesAKeyWithoutReplacingPods(t *testing.T) {
	t.Parallel()
	publishers := []string{"publisher: {enabled: true, destination: s3://b}\n", chartOpen + chartFleet + "publisher: {enabled: true}\n"}
	for _, values := range publishers {
		before := chartRender(t, values)
		after := chartRender(t, values+"revokedKeyIDs: [leaked]")
		for _, key := range []string{"Deployment/", "Deployment/-publisher"} {
			if before[key] != after[key] {
				t.Errorf("the first revocation changes\n%s\ninto\n%s", before[key], after[key])
			}
		}
	}
}

func TestChartExposesThePublicIssuersAndNeverTheAdminPort(t *testing.T) {
	t.Parallel()
	objects := chartRender(t, chartPublic+`
jwksURI: https://keys.example.com/blue.json?v=1
ingress: {enabled: true}
service: {type: LoadBalancer}
networkPolicy: {enabled: true}
publisher: {enabled: true, destination: s3://b}
podLabels: {app.kubernetes.io/component: mine}
`)
	var routes []string
	for _, rule := range chartDecode[networkingv1.Ingress](t, objects, "Ingress/").Spec.Rules {
		for _, path := range rule.HTTP.Paths {
			routes = append(routes, rule.Host+path.Path)
			if strings.Contains(path.Path, ".") != (*path.PathType == networkingv1.PathTypeImplementationSpecific) {
				t.Errorf("%s has the type %s", path.Path, *path.PathType)
			}
		}
	}
	wantRoutes := []string{
		"keys.example.com/blue.json",
		"keys.example.com/blue.json" + route.ConfigurationPath,
		"keys.example.com/blue.json" + route.JWKSPath,
		"oidc.example.com/blue",
		"old.example.com/",
	}
	if !slices.Equal(routes, wantRoutes) {
		t.Errorf("the Ingress routes %q, want %q", routes, wantRoutes)
	}

	service := chartDecode[corev1.Service](t, objects, "Service/").Spec
	if len(service.Ports) != 1 || service.Ports[0].TargetPort.StrVal != "documents" {
		t.Errorf("the Service has %+v", service.Ports)
	}
	for key, want := range map[string]bool{"Deployment/": true, "Deployment/-publisher": false} {
		pod := chartDecode[appsv1.Deployment](t, objects, key).Spec.Template
		if labels.SelectorFromSet(service.Selector).Matches(labels.Set(pod.Labels)) != want {
			t.Errorf("the Service selects %v, and %s has %v", service.Selector, key, pod.Labels)
		}
	}
	rules := chartDecode[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy/").Spec.Ingress
	if len(rules) != 1 || len(rules[0].Ports) != 1 || rules[0].Ports[0].Port.IntVal != 8443 {
		t.Errorf("the NetworkPolicy admits %+v", rules)
	}
}

func TestPlainManifestsAreInStepWithTheChartAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("the generator is a shell script")
	}
	deploy := filepath.Join(harness.Root(t), "deploy")
	generate := harness.Command{
		Path: filepath.Join(deploy, "generate.sh"),
		Args: []string{"--check"},
		Env:  []string{"HELM=" + harness.Tool(t, "helm")},
	}
	if got := generate.Run(t); got.Code != 0 {
		t.Error(got.Stdout, got.Stderr)
	}
	manifests, err := os.ReadFile(filepath.Join(deploy, "manifests", "issuer-discovery.yaml"))
	rbacCheck(t, err)
	if strings.Contains(string(manifests), "kind: Secret") {
		t.Error("they hold a Secret")
	}
}

func TestChartGivesAServiceAValidNameWhateverTheReleaseIsCalled(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"1st", "a.b", strings.Repeat("9", 53)} {
		got := harness.Command{Path: harness.Tool(t, "helm"), Args: []string{
			"template",
			release,
			filepath.Join(harness.Root(t), "deploy", "chart"),
			"--set=reviews.enabled=true,serviceMonitor.enabled=true",
			"--kubeconfig=" + harness.TempFile(t, "kubeconfig", nil),
		}}.Run(t)
		var services int
		for key := range chartSplit(t, got.Stdout) {
			if name, ok := strings.CutPrefix(key, "Service/"); ok && validation.IsDNS1035Label(name) == nil {
				services++
			}
		}
		if services != 3 {
			t.Errorf("%s has %d valid Services:\n%s%s", release, services, got.Stdout, got.Stderr)
		}
	}
}
