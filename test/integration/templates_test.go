package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const templateHost = "https://oidc.example.com/"

// chartTemplate is the values for one template. fields are further ones of its objects.
func chartTemplate(kind, fields string) string {
	const values = "config: {issuerTemplates: [{objects: {kind: %s, key: k, %s}, url: '%s{namespace}/{name}'}]}\n"
	return fmt.Sprintf(values, kind, fields, templateHost)
}

// management is a cluster with the one release of docs/templates.md that serves Secrets, and a namespace of Cluster API's Secrets.
type management struct {
	chartRelease
	t       *testing.T
	tenants string
	ca      *harness.CA
}

// newManagement adds fields to the page's template.
func newManagement(t *testing.T, api *harness.APIServer, fields ...string) management {
	m := management{chartRelease: newChartRelease(t, api), t: t, tenants: newChartRelease(t, api).namespace, ca: harness.NewCA(t)}
	values := harness.Recipe(t, "docs/templates.md", "What the server can read", "yaml", "[clusters]", "["+m.tenants+"]")
	for _, field := range fields {
		values += "    " + field + "\n"
	}
	m.upgrade(t, values+"publisher: {enabled: true}\n")
	return m
}

// flags have the chart's configuration, and the permissions of one of its service accounts.
func (m management) flags(account string, more ...string) []string {
	return append(more,
		"--config="+harness.TempFile(m.t, "config.yaml", []byte(m.configMap(m.t, "issuer-discovery")["config.yaml"])),
		"--kubeconfig="+m.api.Kubeconfig(m.t, m.api.Token(m.t, harness.TokenRequest{Namespace: m.namespace, ServiceAccount: account})))
}

func (m management) serve(flags ...string) *harness.Server {
	serveFlags := slices.Concat(flags, m.ca.Issue(m.t, "oidc.example.com").Flags(), []string{"--authorization-mode=AlwaysAllow", "-v=1"})
	return harness.Serve(m.t, m.flags("issuer-discovery", serveFlags...)...)
}

func (m management) url(cluster string) string { return templateHost + m.tenants + "/" + cluster }

// put writes a cluster's Secret as Cluster API does.
func (m management) put(cluster string, public, private []byte, revoked string) {
	m.t.Helper()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: cluster + "-sa", Labels: map[string]string{"cluster.x-k8s.io/cluster-name": cluster},
			Annotations: map[string]string{"issuer-discovery/revoked-key-ids": revoked, corev1.LastAppliedConfigAnnotation: string(private)},
		},
		Type: "cluster.x-k8s.io/secret", Data: map[string][]byte{"tls.crt": public, "tls.key": private},
	}
	secrets := m.api.Client.CoreV1().Secrets(m.tenants)
	_, err := secrets.Update(m.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(m.t.Context(), secret, metav1.CreateOptions{})
	}
	rbacCheck(m.t, err)
}

func (m management) create(cluster string) *harness.Key {
	key := harness.ECKey(m.t)
	m.put(cluster, key.PublicPEM, key.PrivatePEM, "")
	return key
}

func (m management) delete(cluster string) {
	rbacCheck(m.t, m.api.Client.CoreV1().Secrets(m.tenants).Delete(m.t.Context(), cluster+"-sa", metav1.DeleteOptions{}))
}

func (m management) awaitCode(server *harness.Server, cluster string, code int) {
	m.t.Helper()
	server.Await(m.t, cluster+"'s answer", func() error {
		return harness.Expect(code, m.ca.Client(server.Address), m.url(cluster)+discovery.JWKSPath)
	})
}

func (m management) awaitKeys(server *harness.Server, cluster string, keys ...*harness.Key) {
	m.t.Helper()
	harness.WaitForKeys(m.t, m.ca.Client(server.Address), m.url(cluster)+discovery.JWKSPath, keys...)
}

// recordCounts says how many records there are of each kind, such as "keys".
type recordCounts map[string]int

func (c recordCounts) add(name string) { c[strings.TrimPrefix(filepath.Ext(name), ".")]++ }

// awaitRecords returns the content of the records in a directory and in the release's ConfigMaps.
func (m management) awaitRecords(dir string, want recordCounts) (content string) {
	m.t.Helper()
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=issuer-discovery"}
	harness.Eventually(m.t, "the records", func() error {
		stored, err := m.api.Client.CoreV1().ConfigMaps(m.namespace).List(m.t.Context(), ours)
		rbacCheck(m.t, err)
		content = fmt.Sprint(stored.Items)
		inConfigMaps := recordCounts{}
		for _, item := range stored.Items {
			inConfigMaps.add(item.Name)
		}
		inFiles := recordCounts{}
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range files {
			inFiles.add(strings.TrimSuffix(file, ".json"))
			data, _ := os.ReadFile(file)
			content += string(data)
		}
		if !maps.Equal(inConfigMaps, want) || !maps.Equal(inFiles, want) {
			return fmt.Errorf("the ConfigMaps are %v and the files %v, want %v", inConfigMaps, inFiles, want)
		}
		return nil
	})
	return content
}

func (m management) awaitEvent(text string) (all string) {
	m.t.Helper()
	harness.Eventually(m.t, "an Event", func() error {
		warnings := metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=Secret"}
		events, err := m.api.Client.CoreV1().Events(m.tenants).List(m.t.Context(), warnings)
		all = fmt.Sprint(events, err)
		if !strings.Contains(all, text) {
			return fmt.Errorf("there are %s", all)
		}
		return nil
	})
	return all
}

func TestCreatingAClustersSecretIsAllThatItsIssuerNeeds(t *testing.T) {
	t.Parallel()
	m := newManagement(t, harness.SharedAPIServer(t))
	dir := t.TempDir()
	server := m.serve("--state-dir="+dir, "--state-namespace="+m.namespace)
	jwksFlag := "--service-account-jwks-uri=" + m.url("blue") + discovery.JWKSPath
	workload := harness.StartAPIServer(t, harness.APIServerConfig{Issuers: []string{m.url("blue")}, Flags: []string{jwksFlag}})
	m.awaitCode(server, "blue", http.StatusNotFound)

	first := workload.Key
	second := harness.ECKey(t)
	m.put("blue", first.PublicPEM, first.PrivatePEM, "")
	m.awaitKeys(server, "blue", first)
	ctx := oidc.ClientContext(t.Context(), m.ca.Client(server.Address))
	provider, err := oidc.NewProvider(ctx, m.url("blue"))
	rbacCheck(t, err)
	workloadToken := workload.Token(t, harness.TokenRequest{Audiences: []string{"vault"}})
	_, err = provider.Verifier(&oidc.Config{ClientID: "vault"}).Verify(ctx, workloadToken)
	rbacCheck(t, err)
	shownKeys := harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout
	expectParts(t, shownKeys, "Object: Secret "+m.tenants+"/blue-sa, with the UID ")

	// Someone has put the private half where the public one belongs, and then a part of it.
	m.put("blue", second.PrivatePEM, second.PrivatePEM, "")
	m.awaitKeys(server, "blue", first, second)
	m.put("blue", second.PrivatePEM[:100], second.PrivatePEM, first.ID)
	m.awaitKeys(server, "blue", second)
	records := m.awaitRecords(dir, recordCounts{"fleet": 1, "keys": 1, "history": 1, "revocations": 1})
	shown := m.awaitEvent("InvalidKey") + records + server.Log() + server.Admin(t, "/status").Body + server.Admin(t, "/metrics").Body
	for _, key := range []*harness.Key{first, second} {
		inBase64 := base64.StdEncoding.EncodeToString(key.PrivatePEM)[60:100]
		if line := bytes.Fields(key.PrivatePEM)[4][:40]; strings.Contains(shown, string(line)) || strings.Contains(shown, inBase64) {
			t.Errorf("a private key is in:\n%s", shown)
		}
	}

	m.delete("blue")
	third := m.create("blue")
	m.awaitKeys(server, "blue", third)
	green := m.create("green")
	m.awaitKeys(server, "green", green)
	expectParts(t, harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout, "OBJECT", "Secret "+m.tenants+"/green-sa")
	for range 20 {
		m.delete("green")
		m.create("green")
	}
	m.delete("green")
	m.delete("blue")
	m.awaitKeys(server, "blue")
	m.awaitKeys(server, "green")
	// Each URL has a removal and a history. What the first object has revoked is left too, with the records of the two that have had its URL.
	m.awaitRecords(dir, recordCounts{"fleet": 1, "keys": 2, "revocations": 1, "removal": 2, "history": 2})
	got := harness.Run(t, "keys", "--check", "--admin-address="+server.AdminAddress)
	if got.Code != 0 || !strings.HasPrefix(got.Stdout, "0 issuers") {
		t.Errorf("%+v", got)
	}
}

func TestAServerThatStartsWhileTheAPIServerIsDownServesWhatItRemembers(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t, harness.APIServerConfig{})
	m := newManagement(t, api)
	dir := t.TempDir()
	kept := harness.ECKey(t)
	revoked := harness.ECKey(t)
	deleted := m.create("deleted")
	m.put("kept", harness.PublicPEM(kept, revoked), nil, revoked.ID)
	server := m.serve("--state-dir=" + dir)
	m.awaitKeys(server, "deleted", deleted)
	server.Signal(t, os.Interrupt)
	server.Wait(t)
	m.delete("deleted")
	api.Stop()

	server.Restart(t)
	m.awaitKeys(server, "kept", kept)
	m.awaitKeys(server, "deleted", deleted)
	m.awaitCode(server, "unknown", http.StatusServiceUnavailable)
	for _, shown := range []string{server.Log(), server.Admin(t, "/status").Body} {
		expectParts(t, shown, "Secrets in the namespace "+m.tenants, "connection refused")
	}
	expectParts(t, server.Admin(t, "/metrics").Body, "issuer_discovery_failing_watches 1")

	api.Start(t, harness.APIServerConfig{})
	m.awaitKeys(server, "deleted")
	m.awaitCode(server, "unknown", http.StatusNotFound)
	server.WaitReady(t)

	// A watch that breaks takes nothing away, and goes on afterwards.
	api.Stop()
	server.Await(t, "the watch to fail", func() error {
		if server.Metric(t, "issuer_discovery_failing_watches") == 0 {
			return fs.ErrNotExist
		}
		return nil
	})
	m.awaitKeys(server, "kept", kept)
	api.Start(t, harness.APIServerConfig{})
	m.awaitKeys(server, "new", m.create("new"))
}

func TestAMissingPermissionCostsOnlyItsOwnNamespace(t *testing.T) {
	t.Parallel()
	m := newManagement(t, harness.SharedAPIServer(t))
	key := m.create("blue")
	server := m.serve()
	// The chart has no Role for the namespace that this edit adds.
	file := server.Flag("--config")
	widened := strings.Replace(m.configMap(t, "issuer-discovery")["config.yaml"], "- "+m.tenants, "- "+m.tenants+"\n    - kube-system", 1)
	harness.ReplaceFile(t, file, []byte(widened))
	server.WaitForLog(t, "grant list and watch on Secrets there")
	server.Await(t, "the problem", func() error {
		got := harness.Run(t, "keys", "--check", "--admin-address="+server.AdminAddress)
		if got.Code != 1 || !strings.Contains(got.Stdout, "Secrets in the namespace kube-system") {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
	m.awaitKeys(server, "blue", key)
	m.awaitKeys(server, "green", m.create("green"))
	server.WaitReady(t)
}

func TestThePublisherEmptiesTheCopyOfAnObjectThatHasGone(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	dir := t.TempDir()
	m := newManagement(t, harness.SharedAPIServer(t), "publishTo: "+out+"/{name}")
	flags := m.flags("issuer-discovery-publisher", "publish", "--state-dir="+dir, "--state-namespace="+m.namespace)
	holds := func(cluster, want string) error {
		if got, err := os.ReadFile(filepath.Join(out, cluster, discovery.JWKSPath)); !strings.Contains(string(got), want) {
			return fmt.Errorf("the copy of %s holds %q: %w", cluster, got, err)
		}
		return nil
	}
	const empty = `{"keys":[]}`
	once := func(code int, more ...string) {
		t.Helper()
		if got := harness.Run(t, slices.Concat(flags, more)...); got.Code != code {
			t.Fatalf("%+v", got)
		}
	}
	once(0)
	blue := m.create("blue")
	green := m.create("green")
	once(0)
	rbacCheck(t, holds("blue", blue.ID))
	m.delete("blue")
	// A server that shares the stores leaves the publisher's records alone.
	m.serve("--state-dir="+dir, "--state-namespace="+m.namespace).Signal(t, os.Interrupt)
	once(1, "--check")
	rbacCheck(t, holds("blue", blue.ID))
	once(0)
	rbacCheck(t, holds("blue", empty))
	rbacCheck(t, holds("green", green.ID))

	// The old key must go even though the new object has none.
	m.delete("green")
	m.put("green", []byte("not yet"), nil, "")
	publisher := harness.Command{Args: append(flags, "--watch")}.Listen(t)
	publisher.Await(t, "an empty copy", func() error { return holds("green", empty) })
	red := m.create("red")
	publisher.Await(t, "a new copy", func() error { return holds("red", red.ID) })
	m.delete("red")
	m.delete("green")
	publisher.Await(t, "an empty copy", func() error { return holds("red", empty) })
	publisher.Await(t, "the records of the objects' keys to go", func() error {
		if left, _ := filepath.Glob(filepath.Join(dir, "*.publish.keys.json")); len(left) > 0 {
			return fmt.Errorf("%q", left)
		}
		return nil
	})
	publisher.WaitReady(t)
}

func TestChartGrantsOnlyWhatItsTemplatesName(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	release := newChartRelease(t, api)
	named := newChartRelease(t, api).namespace
	for values, allowed := range map[string][]string{
		chartFleet: {"delete configmaps " + release.namespace},
		chartTemplate("Secret", "namespaces: ["+named+"]"): {
			"watch secrets " + named, "create events " + named, "delete configmaps " + release.namespace,
		},
		chartTemplate("ConfigMap", ""): {"watch configmaps " + named, "create events " + named, "delete configmaps " + release.namespace},
	} {
		allowed = append(allowed, "watch configmaps "+release.namespace)
		release.upgrade(t, chartOpen+values)
		harness.Eventually(t, "the permissions of "+values, func() error {
			for _, request := range []string{
				"watch secrets " + named, "watch secrets default", "update secrets " + named, "watch configmaps " + named,
				"create events " + named, "delete configmaps " + named, "delete configmaps " + release.namespace,
				"watch configmaps " + release.namespace,
			} {
				words := strings.Fields(request)
				accessReviews := api.Client.AuthorizationV1().SubjectAccessReviews()
				review, err := accessReviews.Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
					User:               "system:serviceaccount:" + release.namespace + ":issuer-discovery",
					ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: words[0], Resource: words[1], Namespace: words[2]},
				}}, metav1.CreateOptions{})
				rbacCheck(t, err)
				if review.Status.Allowed != slices.Contains(allowed, request) {
					return fmt.Errorf("%s: allowed is %t", request, review.Status.Allowed)
				}
			}
			return nil
		})
	}
}

func TestChartRoutesATemplatesHosts(t *testing.T) {
	t.Parallel()
	values := func(host string) string {
		return chartOpen + "ingress: {enabled: true}\n" + strings.Replace(chartTemplate("Secret", ""), "oidc.example.com", host, 1)
	}
	for host, want := range map[string]string{"oidc.example.com": "oidc.example.com", "{name}.oidc.example.com": "*.oidc.example.com"} {
		ingress := chartDecode[networkingv1.Ingress](t, chartRender(t, values(host)), "Ingress/")
		if got := ingress.Spec.Rules; len(got) != 1 || got[0].Host != want {
			t.Errorf("%s: %v", host, got)
		}
	}
	expectParts(t, chartHelm(t, "identity", values("{name}.{namespace}.example.com")).Stderr, "a wildcard only for a host's first label")
}
