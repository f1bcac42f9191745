package bench

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// BenchmarkRules compares a review among 5,000 clusters or rules with one among one. The token is repeated, so that no
// signature check hides the cost of finding its issuer and its rule.
func BenchmarkRules(b *testing.B) {
	const many, stock, base = 5000, "https://kubernetes.default.svc.cluster.local", "https://" + fleetHost
	api := harness.StartAPIServer(b, harness.APIServerConfig{})
	key := harness.RSAKey(b)
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range many {
		namespace := "default"
		public := madeUpKey()
		if n == many-1 {
			namespace = "kube-public"
			public = key.PublicPEM
		}
		creating.Go(func() error {
			_, err := api.Client.CoreV1().ConfigMaps(namespace).Create(b.Context(), &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", n), Labels: map[string]string{"edge": ""}},
				Data:       map[string]string{"jwks": string(public)},
			}, metav1.CreateOptions{})
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}

	rule := func(path, namespace, prefix string) string {
		return fmt.Sprintf("{issuer: %q, namespace: %s, serviceAccount: checkout, usernamePrefix: %q}", base+path, namespace, prefix)
	}
	forTemplate := rule("/{namespace}/{name}", "shop", "{namespace}:{name}:")
	callersPath := fmt.Sprint("/kube-public/c", many-1)
	forCaller := rule(callersPath, "shop", "caller:")
	var forClusters, forNamespaces []string
	for n := range many - 1 {
		forClusters = append(forClusters, rule(fmt.Sprint("/default/c", n), "shop", fmt.Sprint("c", n, ":")))
		forNamespaces = append(forNamespaces, rule(callersPath, fmt.Sprint("n", n), "caller:"))
	}
	serve := func(name, namespaces string, rules ...string) *target {
		fleet := fmt.Sprintf("{apiVersion: issuer-discovery/v1, kind: Configuration, issuerTemplates: [{url: %q, tokenIssuer: %q, "+
			"objects: {kind: ConfigMap, namespaces: [%s], labelSelector: edge, key: jwks}}]}", base+"/{namespace}/{name}", stock, namespaces)
		policies := "{apiVersion: issuer-discovery/v1, kind: ReviewPolicies, policies: [{name: all, audiences: [orders], allow: [" +
			strings.Join(rules, ",\n") + "]}]}"
		server := harness.Serve(b, append(api.CA.Issue(b, fleetHost).Flags(),
			"--authorization-mode=AlwaysAllow",
			"--config="+harness.TempFile(b, "fleet.yaml", []byte(fleet)),
			"--kubeconfig="+api.Kubeconfig(b, api.AdminToken),
			"--review-address="+harness.FreeAddress(b),
			"--review-policy-file="+harness.TempFile(b, "policies.yaml", []byte(policies)))...)
		token := fakeissuer.Token(b, key, stock, fakeissuer.Object{"aud": "orders"})
		return &target{
			name:    name,
			process: server.Process,
			url:     "https://" + server.ReviewAddress + "/policies/all/auth",
			headers: []string{"Authorization: Bearer " + token},
		}
	}
	one := serve("one cluster, one rule", "kube-public", forCaller)
	others := []*target{
		serve("5,000 clusters, one rule for their template", "default, kube-public", forTemplate),
		serve("5,000 clusters, a rule for each", "default, kube-public", append(forClusters, forCaller)...),
		serve("one cluster, 5,000 rules for it", "kube-public", append(forNamespaces, forCaller)...),
	}
	compare(b, "Reviews of one token under a tokenIssuer", append([]*target{one}, others...)...)
	for _, other := range others {
		atMost(other.name+": CPU per review over that of one and one", ratio(other.cpu, one.cpu), 1.5)
	}
}
