package rbac

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const (
	bootstrapName = "system:service-account-issuer-discovery"
	extraName     = "issuer-discovery:extra-groups"
)

// Policy returns the ClusterRole that grants both documents and its binding to all service accounts,
// as kube-apiserver creates them. Extra groups follow in a second binding, which can be deleted on its
// own. The role opens kube-apiserver's copies of the documents to them as well.
func Policy(extraGroups ...string) (*rbacv1.ClusterRole, []*rbacv1.ClusterRoleBinding, error) {
	var errs []error
	for _, group := range extraGroups {
		if group == "" || group != strings.TrimSpace(group) || group != sanitize.Escape(group) {
			errs = append(errs, fmt.Errorf("the group %q is empty, or has a space at one end or an unprintable character; "+
				"write it as the cluster names it", group))
		}
	}
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}

	var paths []string
	for _, path := range documents {
		paths = append(paths, path, path+"/")
	}
	role := &rbacv1.ClusterRole{
		TypeMeta:   typeMeta("ClusterRole"),
		ObjectMeta: bootstrapMeta(),
		Rules:      []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: paths}},
	}
	bindings := []*rbacv1.ClusterRoleBinding{binding(bootstrapMeta(), []string{serviceaccount.AllServiceAccountsGroup})}
	if len(extraGroups) > 0 {
		meta := metav1.ObjectMeta{Name: extraName, Labels: map[string]string{"app.kubernetes.io/managed-by": "issuer-discovery"}}
		bindings = append(bindings, binding(meta, slices.Compact(slices.Sorted(slices.Values(extraGroups)))))
	}
	return role, bindings, nil
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

func bootstrapMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        bootstrapName,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func binding(meta metav1.ObjectMeta, groups []string) *rbacv1.ClusterRoleBinding {
	result := &rbacv1.ClusterRoleBinding{
		TypeMeta:   typeMeta("ClusterRoleBinding"),
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: bootstrapName},
	}
	for _, group := range groups {
		result.Subjects = append(result.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
	}
	return result
}
