package harness

import (
	"cmp"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TokenRequest describes a token. The zero value asks for one of default/workload, for the cluster's
// own audience.
type TokenRequest struct {
	Namespace, ServiceAccount string
	Audiences                 []string
	// Lifetime is an hour by default, and ten minutes at least.
	Lifetime time.Duration
	// Pod binds the token to a pod, which runs on Node if that is set. Node alone binds it to the node.
	Pod, Node string
}

// ServiceAccount creates a service account and its namespace, unless they exist.
func (s *APIServer) ServiceAccount(t testing.TB, namespace, name string) {
	t.Helper()
	core := s.Client.CoreV1()
	_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	checkCreated(t, err)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err = core.ServiceAccounts(namespace).Create(t.Context(), account, metav1.CreateOptions{})
	checkCreated(t, err)
}

// Token returns a token from the TokenRequest API, after creating whatever the request names.
func (s *APIServer) Token(t testing.TB, request TokenRequest) string {
	t.Helper()
	namespace := cmp.Or(request.Namespace, "default")
	account := cmp.Or(request.ServiceAccount, "workload")
	s.ServiceAccount(t, namespace, account)
	core := s.Client.CoreV1()
	spec := authenticationv1.TokenRequestSpec{
		Audiences:         request.Audiences,
		ExpirationSeconds: new(int64(cmp.Or(request.Lifetime, time.Hour).Seconds())),
	}
	if request.Node != "" {
		_, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: request.Node}}, metav1.CreateOptions{})
		checkCreated(t, err)
		spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: request.Node}
	}
	if request.Pod != "" {
		_, err := core.Pods(namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: request.Pod},
			Spec: corev1.PodSpec{
				ServiceAccountName: account,
				NodeName:           request.Node,
				Containers:         []corev1.Container{{Name: "main", Image: "localhost/never-pulled"}},
			},
		}, metav1.CreateOptions{})
		checkCreated(t, err)
		spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: request.Pod}
	}
	tokenRequest := &authenticationv1.TokenRequest{Spec: spec}
	issued, err := core.ServiceAccounts(namespace).CreateToken(t.Context(), account, tokenRequest, metav1.CreateOptions{})
	check(t, err)
	return issued.Status.Token
}

func checkCreated(t testing.TB, err error) {
	t.Helper()
	if !apierrors.IsAlreadyExists(err) {
		check(t, err)
	}
}

// Delegate returns the token of a new account that may review tokens, and do nothing else of note.
func (s *APIServer) Delegate(t testing.TB) string {
	t.Helper()
	name := "guard-" + strings.ToLower(rand.Text())
	token := s.Token(t, TokenRequest{ServiceAccount: name})
	_, err := s.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:auth-delegator"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}},
	}, metav1.CreateOptions{})
	check(t, err)
	return token
}
