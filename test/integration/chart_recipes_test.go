package integration

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	serverDeployment    = "issuer-discovery"
	publisherDeployment = "issuer-discovery-publisher"
)

// pageReader follows a page's commands in a directory of its own.
type pageReader struct {
	t   *testing.T
	dir string
}

func newPageReader(t *testing.T) pageReader {
	if runtime.GOOS == "windows" {
		t.Skip("the pages' commands are for a POSIX shell")
	}
	return pageReader{t, t.TempDir()}
}

func (p pageReader) save(name, content string) {
	harness.ReplaceFile(p.t, filepath.Join(p.dir, name), []byte(content))
}

// run has the commands act on one cluster, as its administrator.
func (p pageReader) run(api *harness.APIServer, script string) {
	p.t.Helper()
	kubeconfig := api.Kubeconfig(p.t, api.AdminToken)
	path := filepath.Dir(harness.Tool(p.t, "kubectl")) + ":" + filepath.Dir(harness.Tool(p.t, "helm"))
	script = strings.ReplaceAll(script, "deploy/chart", filepath.Join(harness.Root(p.t), "deploy", "chart"))
	got := runWithJobs(p.t, api, metav1.NamespaceAll, harness.Command{
		Path: "/bin/sh", Args: []string{"-ec", script}, Dir: p.dir,
		Env: []string{"KUBECONFIG=" + kubeconfig, "PATH=" + path, "REPOSITORY=localhost/never-pulled"},
	})
	if got.Code != 0 {
		p.t.Fatalf("%s\n%s", script, got.Stderr)
	}
}

// start runs a Deployment's command as its pod would: with the content of its volumes, and the rights of its account.
func (r chartRelease) start(t *testing.T, deployment string) *harness.Server {
	t.Helper()
	pod, err := r.createPod(t, deployment)
	rbacCheck(t, err)
	container := pod.Spec.Containers[0]
	var paths []string
	for _, mount := range container.VolumeMounts {
		dir := t.TempDir()
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.ConfigMap != nil {
			for name, content := range r.configMap(t, volume.ConfigMap.Name) {
				harness.ReplaceFile(t, filepath.Join(dir, name), []byte(content))
			}
		}
		if volume.Secret != nil {
			for name, content := range r.secret(t, volume.Secret.SecretName) {
				harness.ReplaceFile(t, filepath.Join(dir, name), content)
			}
		}
		paths = append(paths, mount.MountPath, dir)
	}
	var args []string
	for _, arg := range container.Args {
		// The harness chooses loopback addresses, and reads the log as JSON.
		if !strings.Contains(arg, "-address=") && !strings.HasPrefix(arg, "--log-format=") {
			args = append(args, strings.NewReplacer(paths...).Replace(arg))
		}
	}
	token := r.api.Token(t, harness.TokenRequest{Namespace: r.namespace, ServiceAccount: pod.Spec.ServiceAccountName})
	return harness.Command{Args: args, Env: []string{"KUBECONFIG=" + r.api.Kubeconfig(t, token)}}.Listen(t)
}

// serve starts the release's server with a certificate for the pages' host, and returns a client for it.
func (r chartRelease) serve(t *testing.T) (*harness.Server, *http.Client) {
	t.Helper()
	ca := harness.NewCA(t)
	issued := ca.Issue(t, "oidc.example.com")
	secrets := r.api.Client.CoreV1().Secrets(r.namespace)
	secret, err := secrets.Get(t.Context(), "issuer-discovery-tls", metav1.GetOptions{})
	rbacCheck(t, err)
	for name, file := range map[string]string{"tls.crt": issued.CertFile, "tls.key": issued.KeyFile} {
		secret.Data[name], err = os.ReadFile(file)
		rbacCheck(t, err)
	}
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	rbacCheck(t, err)
	server := r.start(t, serverDeployment)
	server.WaitReady(t)
	return server, ca.Client(server.Address)
}

// expectRights takes requests of the form "VERB RESOURCE NAMESPACE NAME", where "-" is none, and whether each is to be allowed.
func (r chartRelease) expectRights(t *testing.T, account string, requests map[string]bool) {
	t.Helper()
	harness.Eventually(t, "the rights of "+account, func() error {
		for request, allowed := range requests {
			words := strings.Split(strings.ReplaceAll(request, " - ", "  ")+" ", " ")
			review, err := r.api.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User:               "system:serviceaccount:" + r.namespace + ":" + account,
					Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + r.namespace},
					ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: words[0], Resource: words[1], Namespace: words[2], Name: words[3]},
				},
			}, metav1.CreateOptions{})
			rbacCheck(t, err)
			if review.Status.Allowed != allowed {
				return fmt.Errorf("%s: allowed is %t", request, review.Status.Allowed)
			}
		}
		return nil
	})
}

// verifyAt checks a token as a relying party that has only just fetched the documents at url.
func verifyAt(ctx context.Context, client *http.Client, url, tokenIssuer, token string) error {
	ctx = oidc.InsecureIssuerURLContext(oidc.ClientContext(ctx, client), tokenIssuer)
	provider, err := oidc.NewProvider(ctx, url)
	if err != nil {
		return err
	}
	_, err = provider.Verifier(&oidc.Config{ClientID: "vault"}).Verify(ctx, token)
	return err
}

// The recipes use fixed names, so they share a hub of their own, and one other cluster.
func TestTheRecipesForClusterAPIAndForAnEdgeWorkAsWritten(t *testing.T) {
	t.Parallel()
	var blocks []string
	for _, block := range harness.Blocks(t, "docs/templates.md") {
		if block.Heading == "From Cluster API to a verified token" && block.Language == "yaml" {
			blocks = append(blocks, block.Text)
		}
	}
	var controlPlane struct {
		Spec struct {
			KubeadmConfigSpec struct {
				ClusterConfiguration struct {
					APIServer struct {
						ExtraArgs []struct{ Name, Value string }
					}
				}
			}
		}
	}
	rbacCheck(t, yaml.Unmarshal([]byte(blocks[2]), &controlPlane))
	flags := controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs
	issuer := flags[0].Value
	jwksURI := flags[1].Value
	hub := harness.StartAPIServer(t, harness.APIServerConfig{})
	other := harness.StartAPIServer(t, harness.APIServerConfig{
		Issuers: []string{issuer},
		Flags:   []string{"--" + flags[1].Name + "=" + jwksURI},
	})

	t.Run("Cluster API", func(t *testing.T) {
		page := newPageReader(t)
		page.save("publisher.yaml", blocks[0])
		page.save("server.yaml", blocks[1])
		hub.ServiceAccount(t, "clusters", "default")
		page.run(hub, harness.Recipe(t, "docs/templates.md", "From Cluster API to a verified token", "sh"))
		followClusterAPI(t, hub, other, issuer, jwksURI)
	})
	t.Run("an edge", func(t *testing.T) {
		const stock = "https://kubernetes.default.svc.cluster.local"
		other.Stop()
		other.Start(t, harness.APIServerConfig{Issuers: []string{stock}})
		followEdge(t, hub, other, stock)
	})
}

func followClusterAPI(t *testing.T, api, workload *harness.APIServer, issuer, jwksURI string) {
	public := chartRelease{api, "issuer-discovery"}
	private := chartRelease{api, "issuer-publisher"}
	private.expectRights(t, publisherDeployment, map[string]bool{
		"watch secrets clusters": true, "get configmaps issuers blue": true, "update configmaps issuers blue": true,
		"create configmaps issuers":      true,
		"delete configmaps issuers blue": false, "update configmaps clusters a": false, "watch secrets issuers": false,
	})
	rights := map[string]bool{
		"watch configmaps issuers": true, "update configmaps issuers blue": false, "update configmaps issuer-publisher issuer-discovery": false,
	}
	for _, namespace := range []string{"clusters", "issuers", public.namespace, private.namespace, "-"} {
		for _, verb := range []string{"get", "list", "watch"} {
			rights[verb+" secrets "+namespace+" blue-sa"] = false
		}
	}
	public.expectRights(t, serverDeployment, rights)

	publisher := private.start(t, publisherDeployment)
	server, client := public.serve(t)
	clusters := management{chartRelease: public, t: t, tenants: "clusters"}
	first := workload.Key
	clusters.put("blue", first.PublicPEM, first.PrivatePEM, "")
	harness.WaitForKeys(t, client, jwksURI, first)
	token := workload.Token(t, harness.TokenRequest{Audiences: []string{"vault"}})
	rbacCheck(t, verifyAt(t.Context(), client, issuer, issuer, token))
	expectParts(t, harness.Get(t, client, issuer+discovery.ConfigurationPath).Body, `"issuer":"`+issuer+`"`, `"jwks_uri":"`+jwksURI+`"`)

	// The publisher retains a key, and the server must not keep one that it has revoked.
	second := clusters.create("blue")
	harness.WaitForKeys(t, client, jwksURI, first, second)
	clusters.put("blue", first.PublicPEM, first.PrivatePEM, second.ID)
	harness.WaitForKeys(t, client, jwksURI, first)

	clusters.delete("blue")
	harness.WaitForKeys(t, client, jwksURI)
	if verifyAt(t.Context(), client, issuer, issuer, token) == nil {
		t.Error("a deleted cluster's token is still accepted")
	}
	rbacCheck(t, api.Client.CoreV1().ConfigMaps("issuers").Delete(t.Context(), "blue", metav1.DeleteOptions{}))
	server.Await(t, "the issuer to end", func() error { return expectIssuers(t, server, "down", 0) })
	// A new cluster shows that the publisher has had the time to write the old one's ConfigMap again.
	green := clusters.create("green")
	harness.WaitForKeys(t, client, strings.Replace(jwksURI, "blue", "green", 1), green)
	harness.WaitForKeys(t, client, jwksURI)
	rbacCheck(t, expectIssuers(t, server, "down", 0))
	publisher.WaitReady(t)
}

func expectIssuers(t *testing.T, server *harness.Server, state string, want float64) error {
	if got := server.Metric(t, `issuer_discovery_issuers{state="`+state+`"}`); got != want {
		return fmt.Errorf("%v issuers are %s", got, state)
	}
	return nil
}

func followEdge(t *testing.T, hub, edge *harness.APIServer, tokenIssuer string) {
	const page, url = "docs/edge.md", "https://oidc.example.com/edges/plant-7"
	reader := newPageReader(t)
	hub.ServiceAccount(t, "edges", "default")
	hubRelease := newChartRelease(t, hub)
	hubRelease.upgrade(t, harness.Recipe(t, page, "Set up the hub", "yaml"))
	server, client := hubRelease.serve(t)
	reader.run(hub, harness.Recipe(t, page, "Admit an edge", "sh", "hub.example.com:6443", hub.Address, "hub-ca.crt", hub.CA.File))

	values := harness.Recipe(t, page, "Install the edge's side", "yaml")
	reader.save("edge.yaml", values)
	reader.run(edge, harness.Recipe(t, page, "Install the edge's side", "sh"))
	edgeRelease := chartRelease{edge, "issuer-discovery"}
	publisher := edgeRelease.start(t, publisherDeployment)
	harness.WaitForKeys(t, client, url+discovery.JWKSPath, edge.Key)
	rbacCheck(t, verifyAt(t.Context(), client, url, tokenIssuer, edge.Token(t, harness.TokenRequest{Audiences: []string{"vault"}})))
	copies := hub.Client.CoreV1().ConfigMaps("edges")
	publisher.Await(t, "a heartbeat", func() error {
		found, err := copies.Get(t.Context(), "plant-7", metav1.GetOptions{})
		rbacCheck(t, err)
		_, err = time.Parse(time.RFC3339, found.Annotations[kube.ConfirmedAtAnnotation])
		return err
	})
	rbacCheck(t, expectIssuers(t, server, "healthy", 1))

	publisher.Kill()
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"2020-01-02T03:04:05Z"}}}`, kube.ConfirmedAtAnnotation)
	_, err := copies.Patch(t.Context(), "plant-7", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	rbacCheck(t, err)
	server.Await(t, "the silence", func() error { return expectIssuers(t, server, "degraded", 1) })
	expectParts(t, harness.Run(t, "keys", "--admin-address="+server.AdminAddress).Stdout, "last read 2020-01-02", "has been silent since")
	harness.WaitForKeys(t, client, url+discovery.JWKSPath, edge.Key)

	edgeRelease.upgrade(t, values+"revokedKeyIDs: ['"+edge.Key.ID+"']")
	edgeRelease.start(t, publisherDeployment)
	harness.WaitForKeys(t, client, url+discovery.JWKSPath)

	reader.run(hub, harness.Recipe(t, page, "End an edge", "sh"))
	server.Await(t, "the issuer to end", func() error { return expectIssuers(t, server, "down", 0) })
	harness.WaitForKeys(t, client, url+discovery.JWKSPath)
}

func TestARoleForOneNameIsEnoughForATemplateThatNamesItsObject(t *testing.T) {
	t.Parallel()
	api := harness.SharedAPIServer(t)
	tenant := newChartRelease(t, api).namespace
	// The name is this test's own, since one template looks in every namespace.
	name := tenant + "-keys"
	key := harness.ECKey(t)
	for _, each := range []string{name, "other"} {
		_, err := api.Client.CoreV1().Secrets(tenant).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: each}, Data: map[string][]byte{"k": key.PublicPEM},
		}, metav1.CreateOptions{})
		rbacCheck(t, err)
	}
	for _, namespaces := range []string{"namespaces: [" + tenant + "]", ""} {
		release := newChartRelease(t, api)
		release.upgrade(t, chartOpen+strings.Replace(chartTemplate("Secret", "name: "+name+", "+namespaces), "/{name}", "", 1))
		release.expectRights(t, serverDeployment, map[string]bool{
			"list secrets " + tenant + " " + name: true, "list secrets " + tenant + " other": false, "watch secrets " + tenant: false,
		})
		server, client := release.serve(t)
		harness.WaitForKeys(t, client, templateHost+tenant+discovery.JWKSPath, key)
		rbacCheck(t, expectIssuers(t, server, "healthy", 1))
		if failing := server.Metric(t, "issuer_discovery_failing_watches"); failing != 0 {
			t.Errorf("%v watches fail:\n%s", failing, server.Log())
		}
	}
}
