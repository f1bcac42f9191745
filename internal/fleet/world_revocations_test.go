package fleet

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// line is an entry of a revocation list, and the one key that it means.
type line struct {
	key  key
	text string
	// cluster has the line in its revokedKeyIDs. It is nil for the file and for an annotation.
	cluster *cluster
}

func (l line) String() string {
	if l.cluster != nil {
		return fmt.Sprintf("%v in the entry of %s as %q", l.key, l.cluster.name, l.text)
	}
	return fmt.Sprintf("%v as %q", l.key, l.text)
}

func joinLines(lines []line) (text string) {
	for _, l := range lines {
		text += l.text + "\n"
	}
	return text
}

// revocationList is an operator's lines, in the file and in the entries.
type revocationList struct{ lines []line }

func (r *revocationList) of(c *cluster) []line {
	return slices.DeleteFunc(slices.Clone(r.lines), func(l line) bool { return l.cluster != c })
}

func (r *revocationList) file() string { return joinLines(r.of(nil)) }

// spell returns one of the ways in which people write a key's ID.
func (w *world) spell(k key) line {
	id := k.id()
	digest := testkeys.Must(base64.RawURLEncoding.DecodeString(id))
	withColons := strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":")
	spellings := []string{id, id, id, id[1:], id[:len(id)-1], "sha256:" + id, "kid=" + id, hex.EncodeToString(digest), withColons}
	return line{key: k, text: pick(w, spellings)}
}

// withComment names a successor, which must stay.
func withComment(l line, successor key) line {
	l.text += " # replaced by " + successor.id()
	return l
}

// anyKeyOf mostly returns a key that a source lists now, since only that can come back.
func (w *world) anyKeyOf(e entry) key {
	keys := w.listedNow(e)
	if keys.Len() == 0 || w.oneIn(4) {
		keys = sets.KeySet(e.cluster.listedBy)
	}
	if keys.Len() == 0 {
		return w.newKey()
	}
	return pick(w, sets.List(keys))
}

func (w *world) revocationStories() []story {
	return []story{
		{name: "an operator revokes a key", weight: 4, tell: w.revoke},
		{name: "an operator revokes a key, and the lists are reverted", weight: 3, tell: w.revokeAndRevert},
		{name: "a list is reverted", weight: 3, tell: func() { w.revert(pick(w, w.processes)) }},
		{name: "a tenant revokes a key", weight: 2, tell: func() { w.annotate(w.anySecret()) }},
		{name: "a tenant replaces a key, and says so", weight: 2, tell: w.replaceByAnnotation},
		{name: "a tenant revokes a key, and the Secret is restored", weight: 2, tell: w.annotateAndRestore},
		{name: "an annotation is reverted", weight: 1, tell: w.revertAnnotation},
		{name: "a key is unrevoked", weight: 4, tell: w.unrevoke},
	}
}

// addLine gives it to one replica or both.
func (w *world) addLine(l line) {
	for _, p := range pick(w, [][]*process{w.replicas[:1], w.replicas[1:], w.replicas}) {
		w.notef("%s revokes %v", p.name, l)
		p.list.lines = append(p.list.lines, l)
	}
	w.live.list.lines = append(w.live.list.lines, l)
}

func (w *world) revoke() {
	e := pick(w, w.issuersOf(w.live))
	l := w.spell(w.anyKeyOf(e))
	switch {
	case e.namespace == "" && w.oneIn(2):
		l.cluster = e.cluster
	case w.oneIn(3):
		l = withComment(l, w.anyKeyOf(pick(w, w.file.entries)))
	}
	w.change(func() { w.addLine(l) })
}

func (w *world) revert(processes ...*process) {
	w.change(func() {
		for _, p := range processes {
			w.notef("the lists of %s are emptied", p.name)
			p.list.lines = nil
		}
	})
}

func (w *world) revokeAndRevert() {
	w.revoke()
	w.revert(w.processes...)
}

func (w *world) annotate(secret entry) {
	secret.annotation = append(slices.Clone(secret.annotation), w.spell(w.anyKeyOf(secret)))
	w.change(func() { w.putSecret(secret, w.keysOf(secret)...) })
}

func (w *world) replaceByAnnotation() {
	secret := w.anySecret()
	successor := w.newKey()
	secret.annotation = append(slices.Clone(secret.annotation), withComment(w.spell(w.anyKeyOf(secret)), successor))
	w.change(func() { w.putSecret(secret, successor) })
}

func (w *world) annotateAndRestore() {
	secret := w.anySecret()
	w.annotate(secret)
	w.restoreSecret(secret)
}

// annotateAndHandOver gives the URL and the key to an entry or another namespace, which the annotation must not bind.
func (w *world) annotateAndHandOver() {
	secret := w.anySecret()
	k := w.newKey()
	secret.annotation = []line{w.spell(k)}
	w.change(func() { w.putSecret(secret, k) })
	if slices.Contains(entryURLs, secret.urls[0]) && w.oneIn(2) {
		owner := entry{cluster: w.newCluster(true), urls: secret.urls, sources: []string{w.newKeyFile(k)}}
		w.edit(func(d *draft) { d.entries = append(d.entries, owner) })
		return
	}
	w.edit(switchNamespace)
	w.change(func() { w.replaceSecret(w.newSecret(w.file.namespace, secret.name), k) })
}

func (w *world) revertAnnotation() {
	secret := w.anySecret()
	secret.annotation = nil
	w.change(func() { w.putSecret(secret, w.keysOf(secret)...) })
}

// unrevoke undoes a revocation for every URL or for one. Its key may still be on a list.
func (w *world) unrevoke() {
	e := pick(w, w.issuersOf(w.live))
	revoked := banned(w.replicas[0].site.certain, e)
	if revoked.Len() == 0 {
		return
	}
	k := pick(w, sets.List(revoked))
	if w.oneIn(2) {
		w.revert(w.processes...)
	}
	url := ""
	stores := w.replicas[1].stores
	if !w.isRollingOut() && w.oneIn(2) {
		// An undo in either of a replica's stores counts.
		url = pick(w, e.urls)
		stores = []state.Store{pick(w, stores)}
	}
	w.change(func() {
		w.notef("%v is unrevoked for the URL %q, in %d of the replicas' stores", k, url, len(stores))
		w.unrevoked.Insert(k)
		w.undo(w.restarted.site, w.restarted.stores, k, url)
		w.undo(w.replicas[0].site, stores, k, url)
	})
}

// undo is keys unrevoke. An empty url stands for all.
func (w *world) undo(s *site, stores []state.Store, k key, url string) {
	remembered, err := state.ListRevocations(w.t.Context(), stores)
	if err != nil {
		w.t.Fatal(err)
	}
	remembered = slices.DeleteFunc(remembered, func(r state.Remembered) bool {
		return r.KeyID != k.id() || url != "" && string(r.URL) != url
	})
	err = state.Unrevoke(w.t.Context(), stores, remembered)
	if err != nil {
		w.t.Fatal(err)
	}
	for b := range s.possible {
		if b.key == k && (url == "" || b.url == url) {
			s.certain.Delete(b)
			s.possible.Delete(b)
		}
	}
}
