package state

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

const (
	namePrefix   = "issuer-discovery-state-"
	managedLabel = "app.kubernetes.io/managed-by"
	manager      = "issuer-discovery"
	dataKey      = "state.json"

	// A page leaves room for records of over a hundred keys each, and a short one for any.
	pageLength, shortPageLength = 200, 8
	maxPageSize                 = 32 << 20
)

// IsRecord reports whether a ConfigMap's name is one that a store gives. It ignores the label, which can change.
func IsRecord(name string) bool { return strings.HasPrefix(name, namePrefix) }

// ConfigMaps returns the store that keeps each record in a ConfigMap. It needs list, create and update, and
// delete to remove one.
func ConfigMaps(cluster *rest.Config, namespace string) (Store, error) {
	cluster, httpClient, err := kube.NewClient(cluster, maxPageSize)
	if err != nil {
		return nil, err
	}
	httpClient.Timeout = fetch.Timeout
	client, err := corev1client.NewForConfigAndClient(cluster, httpClient)
	if err != nil {
		return nil, err
	}
	return &configMaps{client: client.ConfigMaps(namespace), namespace: namespace}, nil
}

type configMaps struct {
	client    corev1client.ConfigMapInterface
	namespace string
}

func (c *configMaps) String() string { return "ConfigMaps in namespace " + c.namespace }

func (c *configMaps) Locate(name string) string {
	return "ConfigMap " + c.namespace + "/" + namePrefix + name
}

func (c *configMaps) Flag() (name, value string) { return "state-namespace", c.namespace }

func (c *configMaps) List(ctx context.Context) (map[string]Record, error) {
	records := map[string]Record{}
	options := metav1.ListOptions{LabelSelector: managedLabel + "=" + manager, Limit: pageLength}
	for {
		page, err := c.client.List(ctx, options)
		if errors.Is(err, kube.ErrUnreadable) && options.Limit > shortPageLength {
			options.Limit = shortPageLength
			continue
		} else if err != nil {
			return nil, withAdvice(err)
		}
		for i := range page.Items {
			if name, ok := strings.CutPrefix(page.Items[i].Name, namePrefix); ok {
				records[name] = recordOf(&page.Items[i])
			}
		}
		if page.Continue == "" {
			return records, nil
		}
		options.Continue = page.Continue
	}
}

func (c *configMaps) Get(ctx context.Context, name string) (Record, error) {
	found, err := c.find(ctx, name)
	if found == nil {
		return Record{}, withAdvice(err)
	}
	return recordOf(found), nil
}

// find lists by name, which spares the Role a verb. It returns nil if there is no such ConfigMap.
func (c *configMaps) find(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	found, err := c.client.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + namePrefix + name})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func recordOf(configMap *corev1.ConfigMap) Record {
	// Without its data key a ConfigMap is a corrupt record, not a missing one.
	return Record{Data: append([]byte{}, configMap.Data[dataKey]...), Version: configMap.ResourceVersion}
}

func (c *configMaps) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	stored, err := c.write(ctx, name, data, previous)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return "", errChanged
	case err != nil:
		return "", withAdvice(err)
	}
	return stored.ResourceVersion, nil
}

func (c *configMaps) write(ctx context.Context, name string, data []byte, previous string) (*corev1.ConfigMap, error) {
	if previous == "" {
		return c.client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: namePrefix + name, Labels: map[string]string{managedLabel: manager}},
			Data:       map[string]string{dataKey: string(data)},
		}, metav1.CreateOptions{})
	}
	// Starting from the stored object keeps what others have added to it.
	current, err := c.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if current == nil || current.ResourceVersion != previous {
		return nil, errChanged
	}
	metav1.SetMetaDataLabel(&current.ObjectMeta, managedLabel, manager)
	if current.Data == nil {
		current.Data = map[string]string{}
	}
	current.Data[dataKey] = string(data)
	return c.client.Update(ctx, current, metav1.UpdateOptions{})
}

func (c *configMaps) Remove(ctx context.Context, name string) error {
	err := c.client.Delete(ctx, namePrefix+name, metav1.DeleteOptions{})
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; grant delete on ConfigMaps there", err)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func withAdvice(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; grant list, create and update on ConfigMaps there", err)
	}
	return err
}
