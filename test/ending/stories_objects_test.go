package ending

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

func (w *world) objectStories() []story {
	return []story{
		{"a Secret is created", 2, w.createSecret},
		{"a Secret is deleted", 2, func() { w.dropSecret(w.change, false) }},
		{"a Secret is deleted for a move", 2, func() { w.dropSecret(pick(w, w.changeLive, w.changeLive, w.change), true) }},
		{"a Secret is made again", 2, w.recreateSecret},
		{"a template is removed, or returns", 2, w.toggleTemplate},
		{"a template is mistaken, and corrected in time", 2, w.mistakeTemplate},
		{"a template changes", 2, w.changeTemplate},
	}
}

func (w *world) keyStories() []story {
	return []story{
		{"a key is rotated", 5, w.rotateKey},
		{"a key is revoked", 4, w.revokeAnyKey},
		{"a key of a removed issuer is revoked", 3, w.revokeKeyOfRemoved},
	}
}

func (w *world) pickCluster(wanted func(*cluster) bool) (_ *cluster, found bool) {
	candidates := slices.DeleteFunc(slices.Clone(w.clusters), func(c *cluster) bool { return !wanted(c) })
	if len(candidates) == 0 {
		return nil, false
	}
	return pick(w, candidates...), true
}

func (w *world) createSecret() {
	if t := w.fleets[0].file.template; t != nil {
		w.change(func() { w.putSecret(w.newSecret(pick(w, t.namespaces...))) })
	}
}

func (w *world) dropSecret(how func(change func()), forMove bool) {
	if c, found := w.pickCluster(func(c *cluster) bool { return c.hasSecret }); found {
		how(func() { w.deleteSecret(c, forMove) })
	}
}

// recreateSecret gives a name a new UID, and perhaps new keys. If the old Secret is still there, it goes just before.
func (w *world) recreateSecret() {
	c, found := w.pickCluster(func(c *cluster) bool { return c.namespace != "" })
	if !found {
		return
	}
	w.change(func() {
		if c.hasSecret {
			w.deleteSecret(c, false)
		}
		if w.oneIn(2) {
			c.listed = keySet{}
			w.addKey(c)
		}
		w.putSecret(c)
	})
}

func (w *world) toggleTemplate() {
	d := w.fleets[0]
	before := d.file.template
	if w.edit(d, d.file.withTemplate(d.removedTemplate)) {
		d.removedTemplate = before
	}
}

func (w *world) mistakeTemplate() {
	d := w.fleets[0]
	if d.file.template == nil {
		return
	}
	t := *d.file.template
	switch w.random.IntN(3) {
	case 0:
		t.prefix = w.newName("typo")
	case 1:
		t.namespaces = []string{w.newName("typo")}
	default:
		w.editByMistake(d, d.file.withTemplate(nil))
		return
	}
	w.editByMistake(d, d.file.withTemplate(&t))
}

func (w *world) changeTemplate() {
	d := w.fleets[0]
	if d.file.template == nil {
		return
	}
	t := *d.file.template
	switch w.random.IntN(4) {
	case 0:
		t.prefix = w.newName("hub")
	case 1:
		t.destination = w.newName("copies")
	case 2:
		t.prefix = w.newName("hub")
		t.destination = w.newName("copies")
	default:
		t.namespaces = []string{t.namespaces[1], w.newName("team")}
	}
	w.edit(d, d.file.withTemplate(&t))
}

func hasKeySource(c *cluster) bool { return c.namespace == "" || c.hasSecret }

func (w *world) rotateKey() {
	c, _ := w.pickCluster(hasKeySource) // Key files are never deleted.
	w.change(func() {
		if c.listed.Len() > 1 || w.oneIn(2) {
			c.listed = keySet{}
		}
		w.addKey(c)
		w.writeKeys(c)
	})
}

func (w *world) revokeAnyKey() {
	c, _ := w.pickCluster(hasKeySource)
	w.revokeKey(c, pick(w, sets.List(c.own.Difference(w.revoked))...))
}

func (w *world) revokeKeyOfRemoved() {
	if len(w.removed) > 0 {
		c := w.removed[len(w.removed)-1].cluster
		w.revokeKey(c, pick(w, sets.List(w.trusted(c))...))
	}
}

// revokeKey leaves the cluster another, so that a living issuer always has a key.
func (w *world) revokeKey(c *cluster, k key) {
	if w.trusted(c).Equal(sets.New(k)) {
		w.changeLive(func() {
			w.addKey(c)
			w.writeKeys(c)
		})
	}
	w.change(func() {
		w.notef("%v is revoked", k)
		w.revoked.Insert(k)
		w.writeRevocations()
	})
}
