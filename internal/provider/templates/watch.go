package templates

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube/heartbeat"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// notListed stands in for the keys of an object that is known only from a record, or from an earlier watch.
var notListed = &config.InlineKeys{Err: errors.New("the cluster hasn't listed the object yet")}

// watch is the objects of one template in one namespace, or in all. Provider.mu guards it.
type watch struct {
	selection
	template *config.Issuer
	logger   *slog.Logger
	changes  *changes
	// position is the watch's index in Provider.watches. It is retired once no template needs it.
	position int
	retired  bool
	// cluster is the apiserver's address, and is empty until there is a client.
	cluster string
	// stop is nil until the watch has started.
	stop    context.CancelFunc
	started time.Time

	objects map[types.NamespacedName]*object
	quotas  map[string]*quota
	// overfull has the namespaces with more refused objects than are kept, each with the listNumber at which one was last dropped.
	overfull map[string]int

	// listNumber counts the lists. The last began at listBegan, and the last that ended at listedAt.
	listNumber          int
	listBegan, listedAt time.Time
	listing             bool
	// err is why changes are missed now. failure has the first such error, for the issuers' sources.
	err     error
	failure *config.InlineKeys
}

func (w *watch) listed() bool { return !w.listedAt.IsZero() }

func (w *watch) hasStarted() bool { return w.stop != nil }

// awaitsFirstList reports whether the watch has neither listed nor failed.
func (w *watch) awaitsFirstList() bool { return !w.listed() && w.err == nil }

// covers reports whether the watch would list an object, if that has the labels.
func (w *watch) covers(o record.Object) bool {
	return o.Kind == w.kind && (w.namespace == "" || w.namespace == o.Namespace) && w.selectsName(o.Name)
}

// hasSameScope reports whether the watch looks where an object was found, and for the same labels. Otherwise the object may only
// be missing because of an edit, or a wrong kubeconfig context. An edit of the name or the suffix is for covers to notice.
func (w *watch) hasSameScope(o record.Object) bool {
	isOtherCluster := o.Cluster != "" && w.cluster != "" && o.Cluster != w.cluster
	return o.LabelSelector == w.labelSelector && !isOtherCluster
}

func nameOf(o record.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

func (w *watch) retire() {
	w.retired = true
	if w.hasStarted() {
		w.stop()
	}
}

// put takes a new version of an object, and has the quota of its namespace admit or refuse it.
func (w *watch) put(c content) {
	w.changes.objects.Insert(objectNameOf(c.Object))
	name := nameOf(c.Object)
	if old := w.objects[name]; old != nil && old.uid != c.uid {
		w.remove(name)
	}
	o := w.objects[name]
	q := w.quotas[c.Namespace]
	if q == nil {
		q = &quota{}
		w.quotas[c.Namespace] = q
	}
	if o == nil {
		o = &object{heartbeat: &heartbeat.Heartbeat{}}
	} else {
		q.count(o, -1)
	}
	if o.Object != c.Object {
		o.template = nil
	}
	o.content = c
	o.listNumber = w.listNumber
	q.admit(o, w.template.KeyRetention, time.Now())
	if o.withdrawsAll() {
		o.withdrawal = o.keys
	}
	o.hadIssuer = o.hadIssuer || o.refusal == nil
	if o.hadIssuer || q.refused < maxRefusedToDescribe {
		w.objects[name] = o
		q.count(o, 1)
	} else {
		delete(w.objects, name)
		w.overfull[c.Namespace] = w.listNumber
	}
}

// assume adds an object that is known from elsewhere, until the first list shows whether it is there.
func (w *watch) assume(uid string, o record.Object, revoked []revocation.Entry) {
	known := w.objects[nameOf(o)]
	if known == nil || known.keys == notListed && o.Created.After(known.Created) {
		w.put(content{Object: o, uid: uid, keys: notListed, revoked: revoked})
	}
}

// takeOver is assume for an object of the watch that this one replaces.
func (w *watch) takeOver(from *object) {
	w.assume(from.uid, from.Object, from.revoked)
	if o := w.objects[nameOf(from.Object)]; o != nil && o.uid == from.uid {
		o.heartbeat = from.heartbeat
	}
}

// deleted takes an object's last version, from a watch that has seen it deleted or lose its labels.
func (w *watch) deleted(c content) {
	o := w.objects[nameOf(c.Object)]
	if o != nil && o.uid == c.uid {
		o.moved = c.moved
		o.Object = c.Object
	} else {
		w.changes.gone = append(w.changes.gone, deletion{c, w})
	}
	w.remove(nameOf(c.Object))
}

func (w *watch) remove(name types.NamespacedName) {
	o := w.objects[name]
	if o == nil {
		return
	}
	w.changes.objects.Insert(objectNameOf(o.Object))
	if w.hasSameScope(o.Object) {
		w.changes.gone = append(w.changes.gone, deletion{o.content, w})
	}
	q := w.quotas[name.Namespace]
	delete(w.objects, name)
	q.count(o, -1)
	if q.issuers+q.refused == 0 {
		delete(w.quotas, name.Namespace)
	}
}

// knowsAll reports whether the watch has every object of a namespace that the last list had, and any since.
func (w *watch) knowsAll(namespace string) bool {
	list, wasOverfull := w.overfull[namespace]
	return w.listed() && (!wasOverfull || list < w.listNumber && !w.listing)
}
