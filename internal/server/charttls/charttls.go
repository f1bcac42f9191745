// Package charttls keeps the Helm chart's own CA and serving certificate in the cluster, so that the chart renders no key.
//
// The chart's hook calls [Release.Ensure].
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
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// caKey is where clients find the CA's certificate.
const caKey = "ca.crt"

// ErrUnusableCA is the one failure that another attempt can't mend.
var ErrUnusableCA = errors.New("the CA is unusable")

// Release names the Secrets NAME-ca and NAME-tls, and the ConfigMap NAME-ca.
type Release struct {
	Client          corev1client.CoreV1Interface
	Namespace, Name string
	// DNSNames are added to any that the certificate has, so runs with different names can come in any order.
	DNSNames []string
	// Labels are added to each object.
	Labels map[string]string
}

// Ensure makes what is missing, and never replaces a CA. A write fails if another run's came first; call it again then.
func (r Release) Ensure(ctx context.Context, now time.Time) error {
	var ca authority
	err := r.ensureSecret(ctx, r.Name+"-ca", func(data secretData, exists bool) (secretData, error) {
		var err error
		if !exists {
			data, err = newAuthority(r.Name+" CA", now)
			if err != nil {
				return nil, err
			}
		}
		ca, err = parseAuthority(data, now)
		if err != nil {
			const fix = "restore it, or delete it to get a new CA, which every client must then be given"
			return nil, fmt.Errorf("%w: %w; %s", ErrUnusableCA, err, fix)
		}
		return data, nil
	})
	if err != nil {
		return err
	}
	if err := r.ensureConfigMap(ctx, r.Name+"-ca", string(ca.certificatePEM())); err != nil {
		return fmt.Errorf("ConfigMap %s/%s-ca: %w", r.Namespace, r.Name, err)
	}
	return r.ensureSecret(ctx, r.Name+"-tls", func(data secretData, _ bool) (secretData, error) {
		return ca.certify(data, r.Name, r.DNSNames, now)
	})
}

// ensureSecret gives a Secret the keys that want returns, and leaves its others.
func (r Release) ensureSecret(ctx context.Context, name string, want func(data secretData, exists bool) (secretData, error)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("Secret %s/%s: %w", r.Namespace, name, err) //nolint:staticcheck // It is a kind.
		}
	}()
	secrets := r.Client.Secrets(r.Namespace)
	found, err := secrets.Get(ctx, name, metav1.GetOptions{})
	exists := err == nil
	if !exists && !apierrors.IsNotFound(err) {
		return err
	}
	data, err := want(found.Data, exists)
	if err != nil {
		return err
	}
	if !exists {
		secret := applycorev1.Secret(name, r.Namespace).WithLabels(r.Labels).WithAnnotations(keepAnnotations())
		_, err = secrets.Apply(ctx, secret.WithType(corev1.SecretTypeTLS).WithData(data), createOnly())
		return err
	}
	secret := found.DeepCopy()
	r.keep(&secret.ObjectMeta)
	secret.Data = merged(secret.Data, data)
	if !equality.Semantic.DeepEqual(secret, found) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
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
