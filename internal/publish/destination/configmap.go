package destination

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

// DataKey returns the key under which a ConfigMap has a document.
func DataKey(name string) string { return dataKeys[name] }

// dataKeys say where a ConfigMap has each document. It has one JWKS, whatever the jwks_uri is.
var dataKeys = map[string]string{route.ConfigurationPath[1:]: "openid-configuration", route.JWKSPath[1:]: "jwks"}

// maxConflicts is how often a write is tried again because something else in the object has changed.
const maxConflicts = 3

// ConfigMap is a copy in one object, for one pass. It reads the object once, and a write replaces only what was read then.
type ConfigMap struct {
	Address
	cluster Connector

	isRead bool
	// found is nil if the object is missing.
	found *corev1.ConfigMap
}

// Connector gives the client of a cluster, as a [Cluster] does.
type Connector interface {
	Connect() (corev1client.ConfigMapsGetter, error)
}

// NewConfigMap returns the ConfigMap at an address, which is yet to be read.
func NewConfigMap(d Address, cluster Connector) *ConfigMap {
	return &ConfigMap{Address: d, cluster: cluster}
}

// Get returns a document, from the object as it was first read.
func (m *ConfigMap) Get(ctx context.Context, name string) (*Object, error) {
	if !m.isRead {
		err := m.request(ctx, "reading", func(ctx context.Context, client corev1client.ConfigMapInterface) (err error) {
			m.found, err = m.read(ctx, client)
			return err
		})
		if err != nil {
			return nil, err
		}
		m.isRead = true
	}
	return documentIn(m.found, name), nil
}

// PutAll makes the writes in one request, and sets the heartbeat's annotation, or removes it if confirmedAt is empty.
func (m *ConfigMap) PutAll(ctx context.Context, writes map[string][]byte, confirmedAt string) error {
	return m.request(ctx, "writing", func(ctx context.Context, client corev1client.ConfigMapInterface) error {
		current := m.found
		for conflicts := 0; ; conflicts++ {
			written, err := m.send(ctx, client, current, writes, confirmedAt)
			if err == nil {
				m.found = written
			}
			if !errors.Is(err, ErrChanged) || conflicts == maxConflicts {
				return err
			}
			// A new label, or another watcher's heartbeat, is no reason to leave a revoked key in.
			var readErr error
			current, readErr = m.read(ctx, client)
			if readErr != nil || !hasSameDocuments(current, m.found) {
				return err
			}
		}
	})
}

// ConfirmedAt returns the heartbeat's annotation, as it was last read or written.
func (m *ConfigMap) ConfirmedAt() string {
	if m.found == nil {
		return ""
	}
	return m.found.Annotations[kube.ConfirmedAtAnnotation]
}

func (m *ConfigMap) request(ctx context.Context, doing string, call func(context.Context, corev1client.ConfigMapInterface) error) error {
	// No error is marked as transient, since client-go has its own retries.
	return retry(ctx, doing, m.String(), func(ctx context.Context) error {
		client, err := m.cluster.Connect()
		if err != nil {
			return err
		}
		return call(ctx, client.ConfigMaps(m.bucket))
	})
}

func (m *ConfigMap) read(ctx context.Context, client corev1client.ConfigMapInterface) (*corev1.ConfigMap, error) {
	found, err := client.Get(ctx, m.path, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, explainCluster(err, m.grant())
	}
	return found, nil
}

func (m *ConfigMap) send(
	ctx context.Context, client corev1client.ConfigMapInterface, current *corev1.ConfigMap, writes map[string][]byte, confirmedAt string,
) (*corev1.ConfigMap, error) {
	if current == nil {
		empty := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: m.path}}
		written, err := client.Create(ctx, edited(empty, writes, confirmedAt), metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no namespace %s; create it, or correct its name", m.bucket)
		}
		fix := fmt.Sprintf("the ConfigMap is missing, so run kubectl create configmap %s --namespace=%s, or grant create on configmaps there",
			m.path, m.bucket)
		return written, explainCluster(err, fix)
	}
	if len(writes) > 0 && current.Immutable != nil && *current.Immutable {
		return nil, errors.New("the ConfigMap is immutable; delete it, and create it again without that field")
	}
	written, err := client.Update(ctx, edited(current, writes, confirmedAt), metav1.UpdateOptions{})
	return written, explainCluster(err, m.grant())
}

func (m *ConfigMap) grant() string {
	return fmt.Sprintf("grant get and update on configmaps with resourceNames [%s], by a Role in the namespace %s", m.path, m.bucket)
}

// edited keeps the resourceVersion, which makes the update conditional.
func edited(current *corev1.ConfigMap, writes map[string][]byte, confirmedAt string) *corev1.ConfigMap {
	next := current.DeepCopy()
	if next.Data == nil {
		next.Data = map[string]string{}
	}
	for name, body := range writes {
		key := dataKeys[name]
		// Kubernetes refuses a key that is in both maps.
		if _, isBinary := next.BinaryData[key]; isBinary {
			next.BinaryData[key] = body
		} else {
			next.Data[key] = string(body)
		}
	}
	delete(next.Annotations, kube.ConfirmedAtAnnotation)
	if confirmedAt != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, kube.ConfirmedAtAnnotation, confirmedAt)
	}
	return next
}

func documentIn(found *corev1.ConfigMap, name string) *Object {
	if found == nil {
		return nil
	}
	if text, ok := found.Data[dataKeys[name]]; ok {
		return &Object{Body: []byte(text)}
	}
	if body, ok := found.BinaryData[dataKeys[name]]; ok {
		return &Object{Body: append([]byte{}, body...)} // No body would mean that it is too large.
	}
	return nil
}

func hasSameDocuments(a, b *corev1.ConfigMap) bool {
	if a == nil || b == nil || a.UID != b.UID {
		return false
	}
	for name := range dataKeys {
		x := documentIn(a, name)
		y := documentIn(b, name)
		if (x == nil) != (y == nil) || x != nil && !bytes.Equal(x.Body, y.Body) {
			return false
		}
	}
	return true
}

// explainCluster takes the fix for a refusal by RBAC.
func explainCluster(err error, grant string) error {
	if _, isAnswer := errors.AsType[*apierrors.StatusError](err); !isAnswer {
		return err
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return refusal(errCredentials, err.Error(), "renew the token or the certificate in the destination's kubeconfig")
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return errors.New("its namespace is being deleted; publish to another one")
	case apierrors.IsForbidden(err):
		return refusal(errPermission, err.Error(), grant)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return fmt.Errorf("%w; %s", ErrChanged, oneWriter)
	case apierrors.IsTooManyRequests(err):
		return refusal(errThrottled, err.Error(), slowDown)
	case apierrors.IsInternalError(err), apierrors.IsServiceUnavailable(err), apierrors.IsServerTimeout(err), apierrors.IsTimeout(err):
		return refusal(errUnavailable, err.Error(), tryAgain)
	}
	return fmt.Errorf("%.400q", err.Error())
}
