package integration

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// stateUser is a service account that may do some things with the ConfigMaps of its namespace.
type stateUser struct {
	api                     *harness.APIServer
	namespace, name, config string
}

func newStateUser(t *testing.T, api *harness.APIServer, namespace, account string, verbs ...string) stateUser {
	token := api.Token(t, harness.TokenRequest{Namespace: namespace, ServiceAccount: account})
	u := stateUser{api, namespace, "system:serviceaccount:" + namespace + ":" + account, api.Kubeconfig(t, token)}
	_, err := api.Client.RbacV1().Roles(namespace).Create(t.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: account},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}},
	}, metav1.CreateOptions{})
	rbacCheck(t, err)
	_, err = api.Client.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: account},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: account},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: account}},
	}, metav1.CreateOptions{})
	rbacCheck(t, err)
	harness.Eventually(t, "the Role to apply", func() error {
		review, err := api.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               u.name,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Resource: "configmaps", Verb: "list"},
			},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return io.ErrNoProgress
		}
		return err
	})
	return u
}

// requests counts those that have ended, by verb. A list of one name counts as a get.
func (u stateUser) requests(t *testing.T) map[string]int {
	counts := map[string]int{}
	for _, event := range u.api.AuditEvents(t) {
		switch {
		case event.User.Username != u.name || event.Stage != "ResponseComplete":
		case event.Verb == "list" && event.ObjectRef.Name != "":
			counts["get"]++
		default:
			counts[event.Verb]++
		}
	}
	return counts
}

func (u stateUser) awaitRequests(t *testing.T, verb string, least int) map[string]int {
	harness.Eventually(t, fmt.Sprint(least, " times ", verb), func() error {
		if got := u.requests(t); got[verb] < least {
			return fmt.Errorf("%v", got)
		}
		return nil
	})
	return u.requests(t)
}

func TestReplicasFollowTheirConfigMaps(t *testing.T) {
	t.Parallel()
	api := harness.StartAPIServer(t, harness.APIServerConfig{Audit: true})
	ca := harness.NewCA(t)
	kept := harness.ECKey(t)
	leaked := harness.ECKey(t)
	keyFile := harness.KeyFile(t, kept, leaked)
	revoking := "--revoked-keys-file=" + harness.TempFile(t, "revoked", []byte(leaked.ID))
	serve := func(t *testing.T, u stateUser, more ...string) *harness.Server {
		more = append(more, "--service-account-key-file="+keyFile, "--state-namespace="+u.namespace, "--kubeconfig="+u.config)
		return harness.Serve(t, publicFlags(t, ca, more...)...)
	}
	verbs := []string{"list", "watch", "create", "update"}

	t.Run("a revocation needs no listing", func(t *testing.T) {
		first := newStateUser(t, api, "watched", "first", verbs...)
		one := serve(t, first, "--refresh-interval=1h")
		if got := first.awaitRequests(t, "create", 2); got["get"] > 0 {
			t.Errorf("new records are read before they are written: %v", got)
		}
		second := newStateUser(t, api, "watched", "second", verbs...)
		serve(t, second, revoking)
		harness.WaitForKeys(t, ca.Client(one.Address), publicJWKS, kept)
		if got := first.requests(t); got["list"] != 1 {
			t.Errorf("got %v", got)
		}
	})

	t.Run("a restart needs one listing, and nothing else at rest", func(t *testing.T) {
		first := newStateUser(t, api, "resting", "first", verbs...)
		server := serve(t, first)
		first.awaitRequests(t, "create", 2)
		server.Kill()

		// Each watch outlasts many intervals.
		restarted := newStateUser(t, api, "resting", "restarted", verbs...)
		serve(t, restarted, "--refresh-interval=100ms")
		got := restarted.awaitRequests(t, "watch", 2)
		delete(got, "watch")
		if !maps.Equal(got, map[string]int{"list": 1}) {
			t.Errorf("besides its watches, a restart has made the requests %v", got)
		}
	})

	t.Run("a Role without watch is enough", func(t *testing.T) {
		u := newStateUser(t, api, "listed", "old", "list", "create", "update")
		server := serve(t, u, "--refresh-interval=100ms")
		u.awaitRequests(t, "watch", 3)
		serve(t, u, revoking)
		harness.WaitForKeys(t, ca.Client(server.Address), publicJWKS, kept)
		if log := server.Log(); strings.Count(log, "grant watch") != 1 || strings.Contains(log, `"ERROR"`) {
			t.Errorf("the log is %s", log)
		}
		if server.Metric(t, "issuer_discovery_state_healthy") != 1 {
			t.Error("the state isn't healthy")
		}
	})

	t.Run("a record that loses its label gets it back", func(t *testing.T) {
		u := newStateUser(t, api, "unlabelled", "first", verbs...)
		serve(t, u, "--refresh-interval=1h")
		u.awaitRequests(t, "create", 2)
		configMaps := api.Client.CoreV1().ConfigMaps(u.namespace)
		all, err := configMaps.List(t.Context(), metav1.ListOptions{})
		rbacCheck(t, err)
		name := all.Items[0].Name
		patch := []byte(`{"metadata":{"labels":null}}`)
		_, err = configMaps.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		rbacCheck(t, err)
		awaitText(t, "managed-by:issuer-discovery", func() string {
			found, err := configMaps.Get(t.Context(), name, metav1.GetOptions{})
			rbacCheck(t, err)
			return fmt.Sprint(found.Labels)
		})
	})
}
