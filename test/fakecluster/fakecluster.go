// Package fakecluster holds Secrets in memory, for tests that run on a fake clock. It ignores label selectors, and
// like an old apiserver it can't stream a list.
package fakecluster

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

// Cluster is an apiserver that can be taken down.
type Cluster struct {
	// ConnectDelay holds back a client's first list. Set it while no client is starting.
	ConnectDelay time.Duration

	tracker clienttesting.ObjectTracker
	fake    clienttesting.Fake

	mu      sync.Mutex
	down    bool
	watches []watcher
	uids    int
	events  []string
	// changes lets a watch start where a list ended, which the tracker's own watches can't do for a deletion.
	// A resource version is a number of changes.
	changes []change
}

type watcher struct {
	*watch.RaceFreeFakeWatcher
	namespace string
}

type change struct {
	kind   watch.EventType
	secret *corev1.Secret
}

// New returns a cluster with no objects.
func New() *Cluster {
	c := &Cluster{tracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())}
	c.fake.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if create, ok := action.(clienttesting.CreateAction); ok {
			event := create.GetObject().(*corev1.Event)
			c.events = append(c.events, fmt.Sprintf("%s/%s %s: %s", event.Namespace, event.InvolvedObject.Name, event.Reason, event.Message))
			return true, event, nil
		} else if c.down {
			return true, nil, errors.New("the cluster is down")
		}
		_, object, err := clienttesting.ObjectReaction(c.tracker)(action)
		if list, ok := object.(metav1.ListInterface); ok {
			list.SetResourceVersion(strconv.Itoa(len(c.changes)))
		}
		return true, object, err
	})
	c.fake.AddWatchReactor(secrets.Resource, func(action clienttesting.Action) (bool, watch.Interface, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		options := action.(clienttesting.WatchActionImpl).ListOptions
		if c.down || options.SendInitialEvents != nil {
			return true, nil, errors.New("the cluster is down")
		}
		seen, err := strconv.Atoi(options.ResourceVersion)
		if err != nil {
			return true, nil, err
		}
		w := watcher{watch.NewRaceFreeFake(), action.GetNamespace()}
		for _, missed := range c.changes[seen:] {
			w.send(missed)
		}
		c.watches = append(c.watches, w)
		return true, w, nil
	})
	return c
}

// send leaves out a change in another namespace.
func (w watcher) send(c change) {
	if w.namespace == "" || w.namespace == c.secret.Namespace {
		w.Action(c.kind, c.secret.DeepCopy())
	}
}

// announce gives the Secret its resource version, and tells the watches.
func (c *Cluster) announce(kind watch.EventType, secret *corev1.Secret) {
	secret.ResourceVersion = strconv.Itoa(len(c.changes) + 1)
	c.changes = append(c.changes, change{kind, secret})
	for _, w := range c.watches {
		w.send(change{kind, secret})
	}
}

// Connect returns a client.
func (c *Cluster) Connect() (corev1client.CoreV1Interface, error) {
	time.Sleep(c.ConnectDelay)
	return &fake.FakeCoreV1{Fake: &c.fake}, nil
}

// SetDown ends the watches, and has requests fail or not. Put and Delete still work.
func (c *Cluster) SetDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		w.Stop()
	}
	c.down = down
	c.watches = nil
}

// BreakWatches sends each watch an error.
func (c *Cluster) BreakWatches(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		w.Error(&metav1.Status{Status: metav1.StatusFailure, Code: 500, Message: message})
	}
}

// Put creates or changes a Secret with the data key "key".
func (c *Cluster) Put(namespace, name string, data []byte, revoked string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespace,
			Name:        name,
			Annotations: map[string]string{"issuer-discovery/revoked-key-ids": revoked},
		},
		Data: map[string][]byte{"key": data},
	}
	// Neither call can fail, since the object is known to be there or not.
	if old, err := c.tracker.Get(secrets, namespace, name); err == nil {
		secret.UID = old.(*corev1.Secret).UID
		secret.CreationTimestamp = old.(*corev1.Secret).CreationTimestamp
		_ = c.tracker.Update(secrets, secret, namespace)
		c.announce(watch.Modified, secret)
		return
	}
	c.uids++
	secret.UID = types.UID(fmt.Sprint("uid-", c.uids))
	secret.CreationTimestamp = metav1.Unix(int64(c.uids), 0)
	_ = c.tracker.Create(secrets, secret, namespace)
	c.announce(watch.Added, secret)
}

// Delete removes a Secret, if it is there.
func (c *Cluster) Delete(namespace, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, err := c.tracker.Get(secrets, namespace, name); err == nil {
		_ = c.tracker.Delete(secrets, namespace, name)
		c.announce(watch.Deleted, old.(*corev1.Secret))
	}
}

// DeleteForMove annotates a Secret and then deletes it, as clusterctl move does once another cluster has a copy.
func (c *Cluster) DeleteForMove(namespace, name string) {
	c.Annotate(namespace, name, "clusterctl.cluster.x-k8s.io/delete-for-move", "")
	c.Delete(namespace, name)
}

// Annotate sets an annotation of a Secret, until the next Put.
func (c *Cluster) Annotate(namespace, name, annotation, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, err := c.tracker.Get(secrets, namespace, name); err == nil {
		secret := old.(*corev1.Secret)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotation, value)
		_ = c.tracker.Update(secrets, secret, namespace)
		c.announce(watch.Modified, secret)
	}
}

// Events returns a line for each Event that has been written.
func (c *Cluster) Events() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.events
}
