package integration

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAnEventThatTheClusterRefusedArrivesOnceTheChartsRoleIsBack(t *testing.T) {
	t.Parallel()
	m := newManagement(t, harness.SharedAPIServer(t))
	roles := m.api.Client.RbacV1().Roles(m.tenants)
	granted, err := roles.List(t.Context(), metav1.ListOptions{})
	rbacCheck(t, err)
	role := &granted.Items[0]
	chartRules := role.Rules
	setRules := func(rules []rbacv1.PolicyRule) {
		role.Rules = rules
		role, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
		rbacCheck(t, err)
	}
	setRules([]rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list", "watch"}}})
	server := m.serve()
	server.WaitReady(t)
	m.put("blue", []byte("no key"), nil, "")
	server.WaitForLog(t, "grant create on Events")
	setRules(chartRules)
	m.awaitEvent("InvalidKey")
}
