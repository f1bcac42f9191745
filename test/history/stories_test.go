package history

import (
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func (w *world) stories() []func() {
	changes := []func(){
		w.addKey, w.addKey, w.dropKey, w.dropKey, w.replaceKeys, w.bringBackKey, w.revoke, w.revoke, w.unrevoke,
		w.changeRetention, w.swapSource, w.toggleAlias, w.togglePresence, w.togglePresence,
	}
	change := func() { pick(w, changes...)() }
	restarts := []func(){
		func() { w.whileStopped(func() {}, pick(w, w.replicas...)) },
		func() { w.whileStopped(func() {}, w.replicas...) },
		func() { w.whileStopped(change, pick(w, w.replicas...)) },
		func() { w.whileStopped(change, w.replicas...) },
		func() { w.whileTheStoreIsDown(w.addKey) },
		func() { w.whileTheStoreIsDown(w.dropKey) },
	}
	return slices.Concat(changes, restarts)
}

func (w *world) whileStopped(change func(), replicas ...*replica) {
	// What happens just before a stop must have been seen from outside.
	w.pass(lag)
	for _, r := range replicas {
		w.stop(r)
	}
	change()
	w.pass(pick(w, time.Second, 20*time.Second))
	for _, r := range replicas {
		w.start(r)
	}
}

func (w *world) whileTheStoreIsDown(change func()) {
	w.pass(lag)
	w.notef("the store goes down")
	w.store.SetDown(true)
	change()
	w.pass(5 * time.Second)
	w.store.SetDown(false)
	w.pass(lag)
}

func (w *world) addKey() {
	c := pick(w, w.clusters...)
	if len(c.listed) < 4 {
		c.listed = append(c.listed, w.newKey(c))
		w.writeKeys(c)
	}
}

func (w *world) dropKey() {
	c := pick(w, w.clusters...)
	if len(c.listed) > 1 {
		c.listed = c.listed[1:]
		w.writeKeys(c)
	}
}

func (w *world) replaceKeys() {
	c := pick(w, w.clusters...)
	c.listed = []jwks.Key{w.newKey(c)}
	w.writeKeys(c)
}

func (w *world) bringBackKey() {
	c := pick(w, w.clusters...)
	c.listed = []jwks.Key{pick(w, c.ever...)}
	w.writeKeys(c)
}

func (w *world) revoke() {
	w.revoked.Insert(pick(w, pick(w, w.clusters...).ever...).ID())
	w.writeRevocations()
}

func (w *world) unrevoke() {
	w.revoked.Clear()
	w.writeRevocations()
	w.pass(lag)
	stores := []state.Store{w.store}
	if err := state.Unrevoke(w.t.Context(), stores, testkeys.Must(state.ListRevocations(w.t.Context(), stores))); err != nil {
		w.failf("%v", err)
	}
}

func (w *world) anEntry() *cluster { return pick(w, w.clusters[:entries]...) }

func (w *world) changeRetention() {
	w.anEntry().retention = pick(w, 0, 10*time.Second, time.Hour)
	w.writeConfiguration()
}

func (w *world) swapSource() {
	c := w.anEntry()
	c.file += "x"
	c.listed = []jwks.Key{pick(w, c.listed[0], w.newKey(c))}
	w.writeKeys(c)
	w.writeConfiguration()
}

func (w *world) toggleAlias() {
	c := w.anEntry()
	c.hasAlias = !c.hasAlias
	w.writeConfiguration()
}

// togglePresence spares the first entry, by which a replica that starts knows its fleet.
func (w *world) togglePresence() {
	c := pick(w, w.clusters[1:]...)
	c.isAbsent = !c.isAbsent
	w.writeKeys(c)
	w.writeConfiguration()
}
