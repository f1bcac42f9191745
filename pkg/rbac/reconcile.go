package rbac

import (
	"context"
	"fmt"
	"net/http"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-helpers/auth/rbac/reconciliation"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// Outcome says what [Reconcile] did to an object.
type Outcome string

// The outcomes.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Unchanged Outcome = "unchanged"
	// Replaced is for a binding that referred to another role. That field can't be updated, so the
	// binding is made anew, without the subjects it had.
	Replaced Outcome = "replaced"
	// Protected is for an object that differs from the policy and was left so, because its annotation
	// rbac.authorization.kubernetes.io/autoupdate is "false".
	Protected Outcome = "protected"
)

// Result is the outcome for one object.
type Result struct {
	Kind    string  `json:"kind"`
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
}

// Reconcile adds to the cluster whatever it lacks of [Policy], as kube-apiserver does at start. It keeps
// the rules, subjects, labels and annotations that an administrator added, and several may run at once.
// With an error, it returns the results so far.
func Reconcile(ctx context.Context, cluster *rest.Config, extraGroups ...string) ([]Result, error) {
	role, bindings, err := Policy(extraGroups...)
	if err != nil {
		return nil, err
	}
	client, err := clientWithin(ctx, cluster)
	if err != nil {
		return nil, err
	}

	result, err := retryOnConflict(role.Kind, role.Name, func() (Outcome, error) { return reconcileRole(client, role) })
	if err != nil {
		return nil, err
	}
	results := []Result{result}
	for _, binding := range bindings {
		result, err := retryOnConflict(binding.Kind, binding.Name, func() (Outcome, error) { return reconcileBinding(client, binding) })
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
}

func reconcileRole(client *rbacclient.RbacV1Client, role *rbacv1.ClusterRole) (Outcome, error) {
	done, err := (&reconciliation.ReconcileRoleOptions{
		Role:    reconciliation.ClusterRoleRuleOwner{ClusterRole: role},
		Client:  reconciliation.ClusterRoleModifier{Client: client.ClusterRoles()},
		Confirm: true,
	}).Run()
	if err != nil {
		return "", err
	}
	return outcome(done.Operation, done.Protected), nil
}

func reconcileBinding(client *rbacclient.RbacV1Client, binding *rbacv1.ClusterRoleBinding) (Outcome, error) {
	done, err := (&reconciliation.ReconcileRoleBindingOptions{
		RoleBinding: reconciliation.ClusterRoleBindingAdapter{ClusterRoleBinding: binding},
		Client:      reconciliation.ClusterRoleBindingClientAdapter{Client: client.ClusterRoleBindings()},
		Confirm:     true,
	}).Run()
	if err != nil {
		return "", err
	}
	return outcome(done.Operation, done.Protected), nil
}

// clientWithin returns a client whose requests end with ctx, since component-helpers passes no context.
func clientWithin(ctx context.Context, cluster *rest.Config) (*rbacclient.RbacV1Client, error) {
	config, client, err := kube.NewClient(cluster, input.MaxDocument)
	if err != nil {
		return nil, err
	}
	transport := fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, fetch.Timeout, errNoAnswer)
		defer cancel()
		return client.Transport.RoundTrip(request.WithContext(ctx))
	})
	return rbacclient.NewForConfigAndClient(config, &http.Client{Transport: transport})
}

// retryOnConflict repeats a reconciliation that lost a race to update, which component-helpers doesn't.
func retryOnConflict(kind, name string, reconcile func() (Outcome, error)) (Result, error) {
	result := Result{Kind: kind, Name: name}
	err := retry.RetryOnConflict(wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.1, Jitter: 2}, func() (err error) {
		result.Outcome, err = reconcile()
		return err
	})
	switch {
	case apierrors.IsForbidden(err):
		return Result{}, fmt.Errorf("%s %s: %w; use an administrator's credentials", kind, name, err)
	case err != nil:
		return Result{}, fmt.Errorf("%s %s: %w", kind, name, err)
	}
	return result, nil
}

func outcome(operation reconciliation.ReconcileOperation, protected bool) Outcome {
	switch {
	case operation == reconciliation.ReconcileNone:
		return Unchanged
	case protected:
		return Protected
	case operation == reconciliation.ReconcileCreate:
		return Created
	case operation == reconciliation.ReconcileRecreate:
		return Replaced
	}
	return Updated
}
