package templates

import (
	"crypto/sha256"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

// digest tells one version of an object from another. A resource version can't, since a restored etcd uses them again.
type digest [sha256.Size]byte

// digestOf leaves out all that a renewal of the heartbeat changes.
func digestOf(o apiObject) digest {
	rest := o.DeepCopyObject().(apiObject)
	delete(rest.GetAnnotations(), kube.ConfirmedAtAnnotation)
	rest.SetResourceVersion("")
	rest.SetManagedFields(nil)
	encoded, _ := rest.Marshal() // No Secret or ConfigMap fails to encode.
	return sha256.Sum256(encoded)
}

func (w *watch) beginList() {
	w.listNumber++
	w.listBegan = time.Now()
	w.listing = true
}

// confirm reports whether the watch already has this version of an object, and if so counts it as listed and notes its heartbeat.
func (w *watch) confirm(name types.NamespacedName, d digest, annotations map[string]string) bool {
	o := w.objects[name]
	if o == nil || o.digest != d {
		return false
	}
	o.listNumber = w.listNumber
	o.heartbeat.Observe(annotations, time.Now())
	return true
}

// putVersion is put for an object that a later list can confirm. One that is past a limit is read again by each list,
// since there may be room by then.
func (w *watch) putVersion(c content, d digest, annotations map[string]string) {
	c.Cluster = w.cluster
	w.put(c)
	o := w.objects[nameOf(c.Object)]
	if o == nil {
		return
	}
	o.heartbeat.Observe(annotations, time.Now())
	o.digest = digest{}
	if o.refusal == nil && o.keys == c.keys {
		o.digest = d
	}
}

// lacks reports whether the list under way hasn't had the object so far.
func (w *watch) lacks(o *object) bool { return o.listNumber != w.listNumber || o.keys == notListed }

// missing returns the UIDs of the objects that endList would remove.
func (w *watch) missing() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, o := range w.objects {
		if w.lacks(o) {
			uids.Insert(types.UID(o.uid))
		}
	}
	return uids
}

// endList removes what the list didn't have. Until then, a part of a list takes nothing away.
func (w *watch) endList() {
	for name, o := range w.objects {
		if w.lacks(o) {
			w.remove(name)
		}
	}
	w.changes.watches = w.changes.watches || !w.listed()
	w.listedAt = w.listBegan
	w.listing = false
}

// report notes whether the watch works, and logs when that changes.
func (w *watch) report(err error) {
	switch {
	case err == nil && w.err == nil:
	case err == nil:
		w.logger.Info("the objects are watched again", "objects", w.String())
		w.setFailure(nil)
	case w.err == nil:
		w.setFailure(w.describeFailure(err))
		w.logger.Error("a template's watch failed; new, changed and deleted objects go unnoticed until it recovers", "err", w.err)
	default:
		w.err = w.describeFailure(err)
		w.changes.watches = true
	}
}

func (w *watch) describeFailure(err error) error {
	return fmt.Errorf("%s can't be watched, so their issuers stay as they are: %w", w, err)
}

// setFailure begins a failure, or with nil ends it. Either changes what each object's issuer reads.
func (w *watch) setFailure(err error) {
	w.err = err
	w.failure = nil
	if err != nil {
		w.failure = &config.InlineKeys{Err: err}
	}
	w.changes.watches = true
	for _, o := range w.objects {
		w.changes.objects.Insert(objectNameOf(o.Object))
	}
}
