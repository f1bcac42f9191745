package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/rbac"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	rbacStockName = "system:service-account-issuer-discovery"
	rbacExtraName = "issuer-discovery:extra-groups"
)

// rbacObject has the fields of a role and of a binding that aren't the apiserver's bookkeeping.
type rbacObject struct {
	APIVersion, Kind string
	Metadata         struct {
		Name                string
		Labels, Annotations map[string]string
	}
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
}

func rbacGet(t *testing.T, api *harness.APIServer, resource, name string) rbacObject {
	t.Helper()
	var object rbacObject
	request := api.Client.RbacV1().RESTClient().Get().Resource(resource).Name(name)
	body, err := request.SetHeader("Accept", "application/json").DoRaw(t.Context())
	rbacCheck(t, err)
	rbacCheck(t, json.Unmarshal(body, &object))
	return object
}

func rbacStock(t *testing.T, api *harness.APIServer) []rbacObject {
	t.Helper()
	return []rbacObject{rbacGet(t, api, "clusterroles", rbacStockName), rbacGet(t, api, "clusterrolebindings", rbacStockName)}
}

func rbacCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRBACPrintsTheAPIServersOwnPolicy(t *testing.T) {
	t.Parallel()
	want := rbacStock(t, harness.SharedAPIServer(t))

	var list struct{ Items []rbacObject }
	rbacCheck(t, json.Unmarshal([]byte(harness.Run(t, "rbac", "--output=json").Stdout), &list))
	var documents []rbacObject
	for _, document := range strings.Split(harness.Run(t, "rbac").Stdout, "---\n")[1:] {
		var object rbacObject
		rbacCheck(t, yaml.Unmarshal([]byte(document), &object))
		documents = append(documents, object)
	}
	for format, got := range map[string][]rbacObject{"JSON": list.Items, "YAML": documents} {
		if !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("%s has\n%+v\nwant\n%+v", format, got, want)
		}
	}
}

func TestRBACReportsBadInputTogetherAndPrintsGroupsAsText(t *testing.T) {
	t.Parallel()
	got := harness.Run(t, "rbac", "apply", "--apply", "--extra-group=a\nb", "--kubeconfig=missing.yaml")
	for _, want := range []string{`unexpected argument "apply"`, `--extra-group: the group "a\nb"`, "--kubeconfig: missing.yaml"} {
		if got.Code != 2 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("got %+v, want exit 2 and %s", got, want)
		}
	}

	got = harness.Run(t, "rbac", "--extra-group=cn=a,ou=b: #c", "--extra-group=no", "--context=blue")
	var extra rbacObject
	rbacCheck(t, yaml.Unmarshal([]byte(got.Stdout[strings.LastIndex(got.Stdout, "---\n"):]), &extra))
	if extra.Metadata.Name != rbacExtraName || len(extra.Subjects) != 2 || extra.Subjects[0].Name != "cn=a,ou=b: #c" ||
		extra.Subjects[1].Name != "no" {
		t.Errorf("the last object is %+v", extra)
	}
	if !strings.Contains(got.Stderr, "without --apply") {
		t.Errorf("--context was ignored in silence: %q", got.Stderr)
	}
}

// The subtests change the cluster's policy, so they take turns on a cluster of their own.
func TestRBACApply(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t, harness.APIServerConfig{})
	roles := api.Client.RbacV1().ClusterRoles()
	bindings := api.Client.RbacV1().ClusterRoleBindings()
	stock := rbacStock(t, api)
	admin := "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)

	apply := func(t *testing.T, want string, flags ...string) {
		t.Helper()
		got := harness.Run(t, append([]string{"rbac", "--apply", admin, "--output=json"}, flags...)...)
		var report struct{ Results []struct{ Outcome string } }
		if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Code != 0 || fmt.Sprint(report.Results) != want {
			t.Fatalf("got %+v, want %s", got, want)
		}
	}
	remove := func(t *testing.T) {
		t.Helper()
		rbacCheck(t, roles.Delete(t.Context(), rbacStockName, metav1.DeleteOptions{}))
		rbacCheck(t, bindings.Delete(t.Context(), rbacStockName, metav1.DeleteOptions{}))
	}
	// edit leaves each object with an administrator's entry in place of the stock one.
	edit := func(t *testing.T, autoupdate string) {
		t.Helper()
		metadata := `{"metadata":{"labels":{"team":"blue"},"annotations":{"` + rbacv1.AutoUpdateAnnotationKey + `":"` + autoupdate + `"}},`
		addRule := []byte(metadata + `"rules":[{"verbs":["get"],"nonResourceURLs":["/added"]}]}`)
		_, err := roles.Patch(t.Context(), rbacStockName, types.MergePatchType, addRule, metav1.PatchOptions{})
		rbacCheck(t, err)
		addSubject := []byte(metadata + `"subjects":[{"kind":"User","name":"added"}]}`)
		_, err = bindings.Patch(t.Context(), rbacStockName, types.MergePatchType, addSubject, metav1.PatchOptions{})
		rbacCheck(t, err)
	}

	t.Run("restores a deleted policy, which serve never does", func(t *testing.T) {
		remove(t)
		// With the administrator's credentials, serve could if it tried.
		server := rbacServe(t, api, admin)
		harness.Eventually(t, "403", func() error {
			return harness.Expect(http.StatusForbidden, server.client(api.Token(t, harness.TokenRequest{})), rbacURL+discovery.JWKSPath)
		})
		workload := server.client(api.Token(t, harness.TokenRequest{}))
		rbacExpect(t, http.StatusForbidden, workload)

		got := harness.Run(t, "rbac", "--apply", admin)
		want := "ClusterRole " + rbacStockName + " created\nClusterRoleBinding " + rbacStockName + " created\n"
		if got.Code != 0 || got.Stdout != want {
			t.Fatalf("got %+v", got)
		}
		harness.Eventually(t, "200", func() error { return harness.Expect(http.StatusOK, workload, rbacURL+discovery.JWKSPath) })
		rbacExpect(t, http.StatusOK, workload)
		if got := rbacStock(t, api); !equality.Semantic.DeepEqual(got, stock) {
			t.Errorf("the cluster has\n%+v\nwant\n%+v", got, stock)
		}
		apply(t, "[{unchanged} {unchanged}]")
	})

	t.Run("grants extra groups in a binding of their own", func(t *testing.T) {
		apply(t, "[{unchanged} {unchanged} {created}]", "--extra-group=system:unauthenticated")
		if got := rbacStock(t, api); !equality.Semantic.DeepEqual(got, stock) {
			t.Errorf("the stock objects changed: %+v", got)
		}
		server := rbacServe(t, api, admin)
		harness.Eventually(t, "anonymous callers to be let in", func() error {
			return harness.Expect(http.StatusOK, server.client(""), rbacURL+discovery.JWKSPath)
		})
		rbacExpect(t, http.StatusOK, server.client(""))
		rbacExpect(t, http.StatusOK, server.client("no-such-token"))
		rbacExpect(t, http.StatusForbidden, server.client(api.StrangerToken))
	})

	t.Run("leaves protected objects alone", func(t *testing.T) {
		edit(t, "false")
		before := rbacStock(t, api)
		apply(t, "[{protected} {protected}]")
		if got := rbacStock(t, api); !equality.Semantic.DeepEqual(got, before) {
			t.Errorf("they changed to %+v", got)
		}
	})

	t.Run("keeps additions", func(t *testing.T) {
		edit(t, "true")
		apply(t, "[{updated} {updated}]")
		got := rbacStock(t, api)
		var paths []string
		for _, rule := range got[0].Rules {
			paths = append(paths, rule.NonResourceURLs...)
		}
		if !slices.Equal(paths, append([]string{"/added"}, stock[0].Rules[0].NonResourceURLs...)) || got[0].Metadata.Labels["team"] != "blue" {
			t.Errorf("the role is %+v", got[0])
		}
		if subjects := got[1].Subjects; len(subjects) != 2 || subjects[0].Name != "added" || subjects[1] != stock[1].Subjects[0] {
			t.Errorf("the binding is %+v", got[1])
		}
	})

	t.Run("replaces a binding to another role", func(t *testing.T) {
		remove(t)
		_, err := bindings.Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: rbacStockName},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		}, metav1.CreateOptions{})
		rbacCheck(t, err)
		apply(t, "[{created} {replaced}]")
	})

	t.Run("loses nothing when many run at once", func(t *testing.T) {
		const many = 12
		for round, prepare := range []func(){func() { remove(t) }, func() { edit(t, "true") }} {
			prepare()
			rbacCheck(t, bindings.Delete(t.Context(), rbacExtraName, metav1.DeleteOptions{}))
			var running sync.WaitGroup
			for i := range many {
				running.Go(func() {
					if _, err := rbac.Reconcile(t.Context(), api.Config(api.AdminToken), fmt.Sprint("group-", i)); err != nil {
						t.Error(err)
					}
				})
			}
			running.Wait()
			if got := rbacGet(t, api, "clusterrolebindings", rbacExtraName).Subjects; len(got) != many {
				t.Errorf("the extra groups are %v", got)
			}
			if got := rbacStock(t, api)[1].Subjects; len(got) != 1+round {
				t.Errorf("the stock binding has %v", got)
			}
		}
	})

	t.Run("fails without the right, or the context", func(t *testing.T) {
		got := harness.Run(t, "rbac", "--apply", "--kubeconfig="+api.Kubeconfig(t, api.StrangerToken))
		if got.Code != 1 || !strings.Contains(got.Stderr, "an administrator's credentials") {
			t.Errorf("got %+v", got)
		}
		got = harness.Run(t, "rbac", "--apply", admin, "--context=other")
		if got.Code != 2 || !strings.Contains(got.Stderr, `no context "other"`) {
			t.Errorf("got %+v", got)
		}
	})
}
