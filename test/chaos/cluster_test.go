//go:build linux

package chaos

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	// account is the name of the replicas' service account, and of its Role.
	account = "issuer-discovery"
	// tokenLifetime outlasts any run.
	tokenLifetime = 24 * time.Hour
)

func stateVerbs() []string { return []string{"list", "watch", "create", "update"} }

// joinCluster makes a namespace in a real kube-apiserver, and an account with only the rights that the docs
// ask for. It returns the flags that use them.
func (w *world) joinCluster() []string {
	w.cluster = harness.SharedAPIServer(w.t)
	w.namespace = w.name + "-" + strings.ToLower(rand.Text())
	token := w.token(account)
	ctx := w.t.Context()
	rbac := w.cluster.Client.RbacV1()
	subjects := []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.namespace, Name: account}}
	if w.rbac {
		_, err := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: w.namespace},
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:auth-delegator"},
		}, metav1.CreateOptions{})
		w.check(err)
		w.awaitAccess(authorizationv1.ResourceAttributes{Group: "authentication.k8s.io", Resource: "tokenreviews", Verb: "create"}, true)
		w.callerToken = w.token("relying-party")
	}
	_, err := rbac.Roles(w.namespace).Create(ctx, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	w.check(err)
	_, err = rbac.RoleBindings(w.namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: account}, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: account},
	}, metav1.CreateOptions{})
	w.check(err)
	w.grant(stateVerbs()...)
	return []string{"--kubeconfig=" + w.cluster.Kubeconfig(w.t, token), "--state-namespace=" + w.namespace}
}

func (w *world) token(serviceAccount string) string {
	return w.cluster.Token(w.t, harness.TokenRequest{Namespace: w.namespace, ServiceAccount: serviceAccount, Lifetime: tokenLifetime})
}

// grant replaces what the replicas may do with ConfigMaps.
func (w *world) grant(verbs ...string) {
	_, err := w.cluster.Client.RbacV1().Roles(w.namespace).Update(w.t.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Name: account},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}},
	}, metav1.UpdateOptions{})
	w.check(err)
	update := authorizationv1.ResourceAttributes{Namespace: w.namespace, Resource: "configmaps", Verb: "update"}
	w.awaitAccess(update, slices.Contains(verbs, "update"))
}

// awaitAccess waits out the moment that a change of RBAC takes to have effect.
func (w *world) awaitAccess(request authorizationv1.ResourceAttributes, allowed bool) {
	w.await("the cluster to apply a change of RBAC", func() error {
		review, err := w.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(w.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + w.namespace + ":" + account,
				ResourceAttributes: &request,
			},
		}, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != allowed {
			err = fmt.Errorf("%+v has the answer %+v", request, review.Status)
		}
		return err
	})
}

// allowOnly is an outage of the ConfigMaps.
func allowOnly(verb string) func(*world) (end func()) {
	return func(w *world) func() {
		w.beginStateFault()
		w.stateUnreadable = verb != "list"
		w.grant(verb)
		return func() { w.grant(stateVerbs()...) }
	}
}

// asCaller adds the relying parties' credentials to a client, in RBAC mode.
func (w *world) asCaller(client *http.Client) *http.Client {
	if w.rbac {
		return harness.WithToken(client, w.callerToken)
	}
	return client
}

// checkAccess asks with a new token, which the cluster has to review, and as callers who may not read.
func (w *world) checkAccess() {
	token := w.token("newcomer")
	for _, r := range w.replicas() {
		anonymous := w.ca.Client(r.address)
		for code, client := range map[int]*http.Client{
			http.StatusOK:           harness.WithToken(anonymous, token),
			http.StatusForbidden:    harness.WithToken(anonymous, w.cluster.StrangerToken),
			http.StatusUnauthorized: anonymous,
		} {
			w.check(harness.Expect(code, client, issuer+route.JWKSPath))
		}
	}
}
