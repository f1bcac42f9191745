package fleet

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// incidentStories are never told during a rollout.
func (w *world) incidentStories() []story {
	return []story{
		{name: "publish runs once, with no retention", weight: 4, tell: w.publishOnce},
		{name: "a server with a short retention joins for a while", weight: 1, tell: w.serveBriefly},
		{name: "a store is down for seconds at a start", weight: 2, tell: func() { w.startWithoutAStore(6 * time.Second) }},
		{name: "a store is down for longer than a start waits", weight: 1, tell: func() { w.startWithoutAStore(33 * time.Second) }},
		{name: "servers restart while the apiserver is down", weight: 1, tell: w.restartWithoutTheAPIServer},
		{name: "a tenant revokes a key, and its URL passes to the key's owner", weight: 2, tell: w.annotateAndHandOver},
		{name: "a key is revoked in a file with a typo", weight: 2, tell: w.revokeBesideATypo},
		{name: "a key is revoked in a file that keeps changing", weight: 1, tell: w.revokeInChurn},
		{name: "a key is revoked beside a bad line", weight: 1, tell: w.revokeBesideABadLine},
	}
}

// publishOnce may follow a rotation that no server has seen yet, and may have a list that no server has.
func (w *world) publishOnce() {
	w.change(func() {
		if w.oneIn(2) {
			w.rotate()
		}
		w.publish(w.restarted, &revocationList{})
		emergency := &revocationList{}
		if w.oneIn(2) {
			e := pick(w, w.file.entries)
			l := w.spell(w.anyKeyOf(e))
			l.cluster = e.cluster
			emergency.lines = []line{l}
		}
		w.publish(w.replicas[0], emergency)
	})
}

// publish runs on the entries and the stores of a server.
func (w *world) publish(beside *process, list *revocationList) {
	w.notef("publish runs beside %s, and revokes %v", beside.name, list.lines)
	p := w.newProcess("publish")
	p.replace("fleet.yaml", fleetFile{entries: w.file.entries}.yaml(list, "0s"))
	file := &files.Configuration{Path: p.path("fleet.yaml"), Logger: p.logger()}
	entries, _ := file.Load()
	if err := entries.Errors(); err != nil {
		w.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	p.create(Config{Stores: beside.stores, Provider: record.Provider{Command: "publish", File: "fleet.yaml", Once: true}})
	p.Start(ctx, entries.Update())
	p.RefreshEach(ctx, p.Issuers(), func(*Issuer) {})
	p.Flush(ctx)

	for n, e := range w.file.entries {
		w.noteListings(beside, e)
		seen := beside.shown[e.cluster]
		for _, l := range list.of(e.cluster) {
			seen.had = seen.had.Union(w.listedNow(e))
			beside.site.ban(seen, l.key, "")
		}
		published, _ := p.Issuers()[n].Keyring().Keys()
		got := keySet{}
		for _, k := range published.Keys() {
			got.Insert(w.keysByID[k.ID()])
		}
		w.checkKeys("publish: "+e.urls[0], got, promise{
			allowed: w.allowed(beside, seen),
			owed:    w.listedNow(e).Difference(banned(beside.site.possible, e)).Intersection(seen.owed),
			revoked: banned(beside.site.certain, e),
		})
	}
}

func (w *world) serveBriefly() {
	p := w.newProcess("brief", w.replicas[0].stores...)
	p.replace("fleet.yaml", w.file.yaml(p.list, "1s"))
	w.start(p, 0)
	w.change(w.rotate)
	p.stop()
	w.change(nil)
}

func (w *world) startWithoutAStore(outage time.Duration) {
	s := step{stopped: w.someToRestart(), outage: outage}
	if w.oneIn(2) {
		s.change = w.rotate
	}
	w.take(s)
}

// restartWithoutTheAPIServer also deletes a Secret, which no fleet can know until the apiserver is back.
func (w *world) restartWithoutTheAPIServer() {
	secret := w.anySecret()
	w.take(step{stopped: w.someToRestart(), change: func() {
		w.hub.SetDown(true)
		w.hub.Delete(secret.namespace, secret.name)
	}})
	w.take(step{patience: 15 * time.Second, change: func() {
		w.hub.SetDown(false)
		w.deleteSecret(secret)
	}})
}

// revokeIn returns a change that adds a line to an entry.
func (w *world) revokeIn(e entry) func() {
	l := w.spell(w.anyKeyOf(e))
	l.cluster = e.cluster
	return func() { w.addLine(l) }
}

// revokeBesideATypo breaks an entry, which must then keep its sources, take the revocation, and not count as removed.
func (w *world) revokeBesideATypo() {
	broken := pick(w, w.file.entries)
	typo := pick(w, [][2]string{{"url:", "ulr:"}, {"additionalURLs:", "additionalURL:"}, {"sources:", "keyRetension: 1 day, sources:"}})
	misspell := strings.NewReplacer(typo[0], typo[1], "../", "../other-")
	w.notef("the entry of %s gets %q", broken.cluster.name, typo[1])
	w.take(step{change: w.revokeIn(pick(w, w.file.entries)), write: func(p *process) {
		good := broken.yaml(p.list.of(broken.cluster), "24h")
		p.replace("fleet.yaml", strings.Replace(p.file.yaml(p.list, "24h"), good, misspell.Replace(good), 1))
	}})
	w.change(nil)
}

// revokeInChurn never lets the file stand still for long enough to be applied in full.
func (w *world) revokeInChurn() {
	w.revokeIn(pick(w, w.file.entries))()
	w.observe()
	for n := range 5 {
		for _, p := range w.processes {
			p.replace("fleet.yaml", p.file.yaml(p.list, "24h")+fmt.Sprintf("# %d\n", n))
		}
		pass(300 * time.Millisecond)
	}
	w.checkSettled()
	w.change(nil)
}

// revokeBesideABadLine adds a line with two keys, which must revoke neither.
func (w *world) revokeBesideABadLine() {
	anyKey := func() key { return w.anyKeyOf(pick(w, w.file.entries)) }
	bad := anyKey().id() + " -> " + anyKey().id() + "\n"
	w.take(step{
		change: func() { w.addLine(w.spell(anyKey())) },
		write:  func(p *process) { p.replace("revoked", bad+p.list.file()) },
	})
	w.change(nil)
}
