// Package charttls keeps the Helm chart's own CA and serving certificate in the cluster, so that the chart renders no key.
//
// The chart's hook calls [Release.EnsureWithRetries].
package charttls

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// caKey is where clients find the CA's certificate.
const caKey = "ca.crt"

const (
	retryInterval = time.Second
	// retryTimeout covers RBAC rules that arrive after the pod, as they can with kubectl apply.
	retryTimeout = time.Minute
)

// errUnusableCA is the one failure that another attempt can't mend.
var errUnusableCA = errors.New("the CA is unusable")

// Release names the Secrets NAME-ca and NAME-tls, and the ConfigMap NAME-ca.
type Release struct {
	Client          corev1client.CoreV1Interface
	Namespace, Name string
	// DNSNames are added to any that the certificate has, so runs with different names can come in any order.
	DNSNames []string
	// Labels are added to each object.
	Labels map[string]string
}

// EnsureWithRetries calls Ensure for up to a minute, until it succeeds. It tells retrying of each failure that may pass.
func (r Release) EnsureWithRetries(ctx context.Context, retrying func(error)) error {
	var last error
	// The poll's own error would say only that the time is up.
	_ = wait.PollUntilContextTimeout(ctx, retryInterval, retryTimeout, true, func(ctx context.Context) (bool, error) {
		last = r.Ensure(ctx, time.Now())
		if last == nil || errors.Is(last, errUnusableCA) {
			return true, nil
		}
		retrying(last)
		return false, nil
	})
	return last
}

// Ensure makes what is missing, and never replaces a CA. It fails if another run writes between its own read and write.
func (r Release) Ensure(ctx context.Context, now time.Time) error {
	caName := r.Name + "-ca"
	servingName := r.Name + "-tls"
	ca, err := r.ensureCA(ctx, caName, now)
	if err != nil {
		return r.objectError("Secret", caName, err)
	}
	if err := r.ensureConfigMap(ctx, caName, string(ca.certificatePEM())); err != nil {
		return r.objectError("ConfigMap", caName, err)
	}
	if err := r.ensureServingPair(ctx, servingName, ca, now); err != nil {
		return r.objectError("Secret", servingName, err)
	}
	return nil
}

func (r Release) objectError(kind, name string, err error) error {
	return fmt.Errorf("%s %s/%s: %w", kind, r.Namespace, name, err)
}

func (r Release) ensureCA(ctx context.Context, name string, now time.Time) (authority, error) {
	found, err := r.getSecret(ctx, name)
	if err != nil {
		return authority{}, err
	}
	var data secretData
	if found != nil {
		data = found.Data
	} else {
		data, err = newAuthority(r.Name+" CA", now)
		if err != nil {
			return authority{}, err
		}
	}
	ca, err := parseAuthority(data, now)
	if err != nil {
		const fix = "restore it, or delete it to get a new CA, which every client must then be given"
		return authority{}, fmt.Errorf("%w: %w; %s", errUnusableCA, err, fix)
	}
	return ca, r.putSecret(ctx, name, found, data)
}

func (r Release) ensureServingPair(ctx context.Context, name string, ca authority, now time.Time) error {
	found, err := r.getSecret(ctx, name)
	if err != nil {
		return err
	}
	var current secretData
	if found != nil {
		current = found.Data
	}
	data, err := ca.certify(current, r.Name, r.DNSNames, now)
	if err != nil {
		return err
	}
	return r.putSecret(ctx, name, found, data)
}

// getSecret returns nil for a Secret that doesn't exist.
func (r Release) getSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := r.Client.Secrets(r.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return secret, err
}

// putSecret creates the Secret if found is nil. Otherwise it sets the keys of data in it, and leaves its others.
func (r Release) putSecret(ctx context.Context, name string, found *corev1.Secret, data secretData) error {
	secrets := r.Client.Secrets(r.Namespace)
	if found == nil {
		secret := applycorev1.Secret(name, r.Namespace).WithLabels(r.Labels).WithAnnotations(keepAnnotations())
		_, err := secrets.Apply(ctx, secret.WithType(corev1.SecretTypeTLS).WithData(data), createOnly())
		return err
	}
	secret := found.DeepCopy()
	r.keep(&secret.ObjectMeta)
	secret.Data = merged(secret.Data, data)
	if equality.Semantic.DeepEqual(secret, found) {
		return nil
	}
	_, err := secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}

func (r Release) ensureConfigMap(ctx context.Context, name, certificate string) error {
	data := map[string]string{caKey: certificate}
	configMaps := r.Client.ConfigMaps(r.Namespace)
	found, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		configMap := applycorev1.ConfigMap(name, r.Namespace).WithLabels(r.Labels).WithAnnotations(keepAnnotations())
		_, err = configMaps.Apply(ctx, configMap.WithData(data), createOnly())
		return err
	}
	if err != nil {
		return err
	}
	configMap := found.DeepCopy()
	r.keep(&configMap.ObjectMeta)
	configMap.Data = merged(configMap.Data, data)
	if !equality.Semantic.DeepEqual(configMap, found) {
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return err
}

// keep marks an object that an earlier chart may have rendered, so that no tool deletes it for having left the manifest.
func (r Release) keep(object *metav1.ObjectMeta) {
	// Labels that it has stay as they are, since Argo CD may track it by one.
	object.Labels = merged(r.Labels, object.Labels)
	object.Annotations = merged(object.Annotations, keepAnnotations())
	// kubectl apply --prune looks for one of these.
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(object.Labels, "applyset.kubernetes.io/part-of")
}

func keepAnnotations() map[string]string {
	return map[string]string{
		"helm.sh/resource-policy":            "keep",
		"argocd.argoproj.io/sync-options":    "Prune=false",
		"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
	}
}

// createOnly creates through server-side apply, which RBAC can limit to a name, as it can't a POST. A manager that
// nobody has used before conflicts with any other data that is there by then.
func createOnly() metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: "issuer-discovery-" + rand.Text()}
}

// merged prefers the second map's values.
func merged[V any](first, second map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, first)
	maps.Copy(all, second)
	return all
}
