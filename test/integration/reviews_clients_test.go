package integration

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestClientsThatAskForDiscoveryGetAReviewAsFromTheAPIServer(t *testing.T) {
	t.Parallel()
	const user = "system:serviceaccount:shop:checkout"
	api := harness.SharedAPIServer(t)
	kubeconfig := "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)
	server := serveReviews(t, api.CA, policiesHeader+policyForAll("orders", "orders", ""), kubeconfig)
	host := "https://" + server.ReviewAddress + "/policies/orders"
	token := api.Token(t, harness.TokenRequest{Namespace: "shop", ServiceAccount: "checkout", Audiences: []string{"orders"}})

	t.Run("kubectl", func(t *testing.T) {
		kubectl := harness.Program(t, "kubectl")
		const review = "{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: %s, %s: [orders]}}"
		for field, want := range map[string]harness.Result{"audiences": {Stdout: user}, "audience": {Code: 1}} {
			file := harness.TempFile(t, "review.yaml", fmt.Appendf([]byte("---\n"), review, token, field))
			for _, address := range []string{api.URL, host} {
				args := []string{kubeconfig, "--server=" + address, "create", "-f", file, "-o=jsonpath={.status.user.username}"}
				got := harness.Command{Path: kubectl, Args: args}.Run(t)
				if want.Code != 0 {
					expectParts(t, got.Stderr, "unknown field")
					got.Stderr = ""
				}
				if got != want {
					t.Errorf("%s, with spec.%s: %+v", address, field, got)
				}
			}
		}
		for _, command := range []string{"version", "api-resources"} {
			if got := (harness.Command{Path: kubectl, Args: []string{kubeconfig, "--server=" + host, command}}).Run(t); got.Code != 0 {
				t.Errorf("kubectl %s: %+v", command, got)
			}
		}
	})

	t.Run("the page's kubectl", func(t *testing.T) {
		script := harness.Recipe(t, reviewsPage, "kubectl", "sh", reviewsHost, server.ReviewAddress, reviewsCA, api.CA.File,
			"kubectl ", harness.Program(t, "kubectl")+" ", "blue.token", harness.TempFile(t, "token", []byte(token)))
		got := harness.Command{Path: "sh", Args: []string{"-ec", script}}.Run(t)
		expectParts(t, got.Stdout+got.Stderr, "authenticated: true", user)
	})

	t.Run("a RESTMapper and the dynamic client", func(t *testing.T) {
		config := &rest.Config{Host: host, TLSClientConfig: rest.TLSClientConfig{CAFile: api.CA.File}, QPS: -1}
		client := discovery.NewDiscoveryClientForConfigOrDie(config)
		_, _, err := client.ServerGroupsAndResources()
		rbacCheck(t, err)
		groups, err := restmapper.GetAPIGroupResources(client)
		rbacCheck(t, err)
		kind := schema.GroupKind{Group: "authentication.k8s.io", Kind: "TokenReview"}
		mapping, err := restmapper.NewDiscoveryRESTMapper(groups).RESTMapping(kind)
		rbacCheck(t, err)
		review := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"token": token}}}
		review.SetGroupVersionKind(mapping.GroupVersionKind)
		got, err := dynamic.NewForConfigOrDie(config).Resource(mapping.Resource).Create(t.Context(), review, metav1.CreateOptions{})
		rbacCheck(t, err)
		name, _, _ := unstructured.NestedString(got.Object, "status", "user", "username")
		if name != user || mapping.Resource.Version != "v1" || mapping.Scope.Name() != "root" {
			t.Errorf("%+v gives %v", mapping, got)
		}
	})
}
