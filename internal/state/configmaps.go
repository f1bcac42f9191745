package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	namePrefix   = record.ConfigMapPrefix
	managedLabel = "app.kubernetes.io/managed-by"
	manager      = "issuer-discovery"
	selector     = managedLabel + "=" + manager
	dataKey      = "state.json"

	// A page leaves room for records of over a hundred keys each, and a short one for any.
	pageLength      = 200
	shortPageLength = 8
	maxPageSize     = 32 << 20
)

// ConfigMaps returns the store that keeps each record in a ConfigMap. It needs list, create and update, delete to remove
// one, and watch to be spared a listing at each interval.
func ConfigMaps(cluster *rest.Config, namespace string) (Store, error) {
	config, httpClient, err := kube.NewClient(cluster, maxPageSize)
	if err != nil {
		return nil, err
	}
	httpClient.Timeout = fetch.Timeout
	client, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	config, httpClient, err = kube.NewWatchClient(cluster)
	if err != nil {
		return nil, err
	}
	watchClient, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &configMaps{
		client:      client.ConfigMaps(namespace),
		watchClient: watchClient.ConfigMaps(namespace),
		namespace:   namespace,
		kept:        map[string][]byte{},
	}, nil
}

type configMaps struct {
	client, watchClient corev1client.ConfigMapInterface
	namespace           string

	mu sync.Mutex
	// kept has each record's ConfigMap as it was last read or written. As protobuf, it takes half the room.
	kept map[string][]byte
	// listedAt is the resource version of the last complete listing.
	listedAt string
}

func (c *configMaps) String() string { return "ConfigMaps in namespace " + c.namespace }

func (c *configMaps) Locate(name string) string {
	return "ConfigMap " + c.namespace + "/" + namePrefix + name
}

func (c *configMaps) Flag() (name, value string) { return "state-namespace", c.namespace }

func (c *configMaps) List(ctx context.Context, _ Known) (map[string]Record, error) {
	records := map[string]Record{}
	// With a resource version, the list could come from a stale cache, and newer records would pass for deleted.
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageLength}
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
				c.keep(name, &page.Items[i])
			}
		}
		if page.Continue == "" {
			c.endListing(records, page.ResourceVersion)
			return records, nil
		}
		options.Continue = page.Continue
	}
}

func (c *configMaps) endListing(records map[string]Record, resourceVersion string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.kept, func(name string, _ []byte) bool { return records[name].Data == nil })
	c.listedAt = resourceVersion
}

// keep takes nil if there is no such ConfigMap.
func (c *configMaps) keep(name string, configMap *corev1.ConfigMap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if configMap == nil {
		delete(c.kept, name)
		return
	}
	// An update without them leaves them as they are.
	configMap.ManagedFields = nil
	c.kept[name], _ = configMap.Marshal() // It has no field that can fail.
}

// recall returns nil if there was no such ConfigMap.
func (c *configMaps) recall(name string) *corev1.ConfigMap {
	c.mu.Lock()
	defer c.mu.Unlock()
	var configMap corev1.ConfigMap
	if c.kept[name] == nil || configMap.Unmarshal(c.kept[name]) != nil {
		return nil
	}
	return &configMap
}

func (c *configMaps) Recall(name string) (Record, bool) { return recordOf(c.recall(name)), true }

func (c *configMaps) Get(ctx context.Context, name string) (Record, error) {
	found, err := c.find(ctx, name)
	return recordOf(found), withAdvice(err)
}

// find lists by name, which spares the Role a verb. It returns nil if there is no such ConfigMap.
func (c *configMaps) find(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	found, err := c.client.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + namePrefix + name})
	if err != nil {
		return nil, err
	}
	if len(found.Items) == 0 {
		c.keep(name, nil)
		return nil, nil
	}
	c.keep(name, &found.Items[0])
	return &found.Items[0], nil
}

func recordOf(configMap *corev1.ConfigMap) Record {
	if configMap == nil {
		return Record{}
	}
	return Record{
		// Without its data key a ConfigMap is a corrupt record, not a missing one.
		Data:    append([]byte{}, configMap.Data[dataKey]...),
		Version: configMap.ResourceVersion,
		// No list or watch finds it until a write has put the label back.
		Unsaved: configMap.Labels[managedLabel] != manager,
	}
}

func (c *configMaps) Put(ctx context.Context, name string, data []byte, previous string) (string, error) {
	stored, err := c.write(ctx, name, data, previous)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), previous != "" && apierrors.IsNotFound(err):
		return "", errChanged
	case err != nil:
		return "", withAdvice(err)
	}
	c.keep(name, stored)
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
	current := c.recall(name)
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
	} else if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	c.keep(name, nil)
	return nil
}

func withAdvice(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; grant list, create and update on ConfigMaps there", err)
	}
	return err
}
