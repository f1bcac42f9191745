package fleet

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

const cdn = "https://cdn.example"

var (
	// The last is also a Secret's.
	entryURLs = []string{"https://a.example", "https://b.example", "https://c.example", "https://d.example", "https://e.example"}
	// The last is also the implicit route of whoever has one of the others.
	jwksURIs = []string{cdn + "/1.json", cdn + "/2.json", cdn + route.JWKSPath}
)

// addresses returns every one at which keys may be served.
func addresses() []string {
	all := slices.Clone(jwksURIs)
	for _, url := range slices.Concat(entryURLs, []string{secretURL(secretNames[0])}) {
		all = append(all, url+route.JWKSPath)
	}
	return all
}

// entry is an item of the file, or what the template makes of a Secret. Its slices are never changed in place.
type entry struct {
	cluster *cluster
	id      string
	urls    []string
	// sources are the names of key files, or one name for a Secret's data.
	sources []string
	jwksURI string
	// These are for a Secret.
	namespace, name string
	annotation      []line
}

func (e entry) String() string {
	text := fmt.Sprintf("%s %v %v", e.cluster.name, e.urls, e.sources)
	if e.id != "" {
		text += " id=" + e.id
	}
	if !e.cluster.retains {
		text += " (no retention)"
	}
	return strings.NewReplacer("https://", "", ".example", "").Replace(strings.TrimSpace(text + " " + e.jwksURI))
}

func (e entry) yaml(revoked []line, retention string) string {
	var sources, ids []string
	for _, name := range e.sources {
		sources = append(sources, "{file: {path: ../"+name+"}}")
	}
	for _, l := range revoked {
		ids = append(ids, fmt.Sprintf("%q", l.text))
	}
	fields := []string{
		"url: " + e.urls[0],
		"additionalURLs: [" + strings.Join(e.urls[1:], ", ") + "]",
		"sources: [" + strings.Join(sources, ", ") + "]",
		"revokedKeyIDs: [" + strings.Join(ids, ", ") + "]",
	}
	if e.cluster.retains {
		fields = append(fields, "keyRetention: "+retention)
	}
	if e.id != "" {
		fields = append(fields, "id: "+e.id)
	}
	if e.jwksURI != "" {
		fields = append(fields, "jwksURI: "+e.jwksURI)
	}
	return strings.Join(fields, ", ")
}

// fleetFile is one version of the configuration, less its revocations.
type fleetFile struct {
	entries []entry
	// namespace is where the template looks for Secrets. There is no template if it is empty.
	namespace string
}

func (f fleetFile) String() string {
	text := "the Secrets of " + f.namespace
	for _, e := range f.entries {
		text += "; " + e.String()
	}
	return text
}

func (f fleetFile) yaml(list *revocationList, retention string) string {
	var entries []string
	for _, e := range f.entries {
		entries = append(entries, e.yaml(list.of(e.cluster), retention))
	}
	text := string(configuration(entries...))
	if f.namespace != "" {
		const template = "issuerTemplates: [{objects: {kind: Secret, namespaces: [%s], key: key}, url: '%s', keyRetention: %s}]\n"
		text += fmt.Sprintf(template, f.namespace, secretURL("{name}"), retention)
	}
	return text
}

func (f fleetFile) urls() (all []string) {
	for _, e := range f.entries {
		all = append(all, e.urls...)
	}
	return all
}

func (f fleetFile) sources() (all []string) {
	for _, e := range f.entries {
		all = append(all, e.sources...)
	}
	return all
}

// isValid reports whether there are entries, and no two have a name, an address or a source in common.
func (f fleetFile) isValid() bool {
	claims := slices.Concat(f.urls(), f.sources())
	for _, e := range f.entries {
		claims = append(claims, without([]string{e.id, e.jwksURI}, "")...)
	}
	return len(f.entries) > 0 && sets.New(claims...).Len() == len(claims)
}

func (w *world) newCluster(retains bool) *cluster {
	c := &cluster{
		name:     fmt.Sprint("cluster", len(w.clusters)),
		retains:  retains,
		sources:  sets.New[string](),
		listedBy: map[key]sets.Set[string]{},
	}
	w.clusters = append(w.clusters, c)
	return c
}

func (w *world) newName(prefix string) string {
	w.names++
	return fmt.Sprint(prefix, w.names)
}

// newEntry returns that of a cluster which has nothing to do with any other.
func (w *world) newEntry(url string) entry {
	e := entry{cluster: w.newCluster(!w.oneIn(4)), urls: []string{url}, sources: []string{w.newKeyFile(w.newKey())}}
	if w.oneIn(3) {
		e.id = w.newName("id")
	}
	return e
}

// freeURL returns one that no entry has, or one that makes the edit invalid if there is none.
func (w *world) freeURL() string {
	free := without(entryURLs, w.file.urls()...)
	if len(free) == 0 {
		return entryURLs[0]
	}
	return pick(w, free)
}

// freePath returns a key file that no entry has. Half of them have been some entry's before.
func (w *world) freePath() string {
	former := without(w.paths, w.file.sources()...)
	if len(former) == 0 || w.oneIn(2) {
		return w.newKeyFile(w.newKey())
	}
	return pick(w, former)
}

// draft is a version of the file that is being edited. a and b are two of its entries, or the same if it has only one.
type draft struct {
	fleetFile
	a, b *entry
}

// startAfresh says that an edit leaves nothing by which to know the entry, unless it has an id.
func (w *world) startAfresh(e *entry) {
	if e.id == "" {
		e.cluster = w.newCluster(e.cluster.retains)
	}
}

func (w *world) editStories() []story {
	edit := func(name string, weight int, change func(*draft)) story {
		return story{name: name, weight: weight, tell: func() { w.edit(change) }}
	}
	return []story{
		edit("a key file moves", 2, w.moveKeyFile),
		edit("a source is replaced", 2, func(d *draft) { d.a.sources = append(without(d.a.sources, d.a.sources[0]), w.freePath()) }),
		edit("a source's path is mistyped", 3, func(d *draft) { d.a.sources = []string{w.newName("typo")} }),
		edit("a source is added", 2, func(d *draft) { d.a.sources = append(slices.Clone(d.a.sources), w.freePath()) }),
		edit("a source is dropped", 1, func(d *draft) { d.a.sources = d.a.sources[len(d.a.sources)-1:] }),
		edit("an id is added or removed", 2, w.toggleID),
		edit("a new URL is put first", 2, func(d *draft) { d.a.urls = []string{w.freeURL(), d.a.urls[0]} }),
		edit("a URL is added", 2, func(d *draft) { d.a.urls = []string{d.a.urls[0], w.freeURL()} }),
		edit("only the last URL is kept", 2, func(d *draft) { d.a.urls = d.a.urls[len(d.a.urls)-1:] }),
		edit("an additional URL moves to another entry", 1, moveAdditionalURL),
		edit("the jwksURI changes", 2, func(d *draft) { d.a.jwksURI = pick(w, append([]string{""}, jwksURIs...)) }),
		edit("the template selects another namespace", 1, switchNamespace),

		edit("an entry is added", 3, func(d *draft) { d.entries = append(d.entries, w.newEntry(w.freeURL())) }),
		edit("an entry is removed", 1, func(d *draft) { d.a.urls = nil }),
		edit("a removed entry returns", 2, w.bringBack),
		edit("an id changes", 1, w.changeID),
		edit("the URL changes", 1, w.changeURL),
		edit("two entries swap their URLs", 1, w.swapURLs),
		edit("a source moves to another entry", 3, w.moveSource),
		edit("a new entry takes an additional URL", 1, w.splitOffURL),
		edit("a new entry takes the URL of one that lives on", 1, w.takeURL),
		{name: "an entry is removed, and returns", weight: 2, tell: w.removeAndBringBack},
		{name: "an entry is removed, and its URL is reused", weight: 3, tell: w.removeAndReuseURL},
	}
}

func (w *world) moveKeyFile(d *draft) {
	if keys := w.files[d.a.sources[0]]; len(keys) > 0 {
		d.a.sources = append([]string{w.newKeyFile(keys...)}, d.a.sources[1:]...)
	}
}

func (w *world) toggleID(d *draft) {
	if d.a.id == "" {
		d.a.id = w.newName("id")
	} else {
		d.a.id = ""
	}
}

func switchNamespace(d *draft) { d.namespace = without(namespaces, d.namespace)[0] }

func moveAdditionalURL(d *draft) {
	additional := d.a.urls[1:]
	d.a.urls = d.a.urls[:1]
	d.b.urls = slices.Concat(d.b.urls, additional)
}

func (w *world) bringBack(d *draft) {
	if len(w.removed) > 0 {
		w.addAgain(d, pick(w, w.removed))
	}
}

func (w *world) addAgain(d *draft, e entry) {
	if slices.ContainsFunc(d.entries, func(other entry) bool { return other.cluster == e.cluster }) {
		return
	}
	w.startAfresh(&e)
	d.entries = append(d.entries, e)
}

func (w *world) changeID(d *draft) {
	if d.a.id != "" {
		d.a.id = w.newName("id")
		d.a.cluster = w.newCluster(d.a.cluster.retains)
	}
}

func (w *world) changeURL(d *draft) {
	url := w.freeURL()
	if !slices.Contains(d.a.urls, url) {
		d.a.urls = []string{url}
		w.startAfresh(d.a)
	}
}

func (w *world) swapURLs(d *draft) {
	if d.a != d.b {
		d.a.urls, d.b.urls = d.b.urls, d.a.urls
		w.startAfresh(d.a)
		w.startAfresh(d.b)
	}
}

func (w *world) moveSource(d *draft) {
	if d.a == d.b {
		return
	}
	d.b.sources = slices.Concat(d.b.sources, d.a.sources[:1])
	d.a.sources = d.a.sources[1:]
	if len(d.a.sources) == 0 {
		d.a.sources = []string{w.freePath()}
		w.startAfresh(d.a)
	}
}

func (w *world) splitOffURL(d *draft) {
	if len(d.a.urls) > 1 {
		added := w.newEntry(d.a.urls[1])
		d.a.urls = d.a.urls[:1]
		d.entries = append(d.entries, added)
	}
}

func (w *world) takeURL(d *draft) {
	added := w.newEntry(d.a.urls[0])
	w.changeURL(d)
	d.entries = append(d.entries, added)
}

func (w *world) removeOne() (removed entry, ok bool) {
	ok = w.edit(func(d *draft) {
		removed = *d.a
		d.a.urls = nil
	})
	return removed, ok
}

func (w *world) removeAndBringBack() {
	removed, ok := w.removeOne()
	if ok {
		w.edit(func(d *draft) { w.addAgain(d, removed) })
	}
}

func (w *world) removeAndReuseURL() {
	removed, ok := w.removeOne()
	if ok {
		w.edit(func(d *draft) { d.entries = append(d.entries, w.newEntry(removed.urls[0])) })
	}
}

// edit rolls out a new version of the file, without any entry that has no URL. It reports whether that was new and valid.
func (w *world) edit(change func(*draft)) bool {
	d := &draft{fleetFile: fleetFile{entries: slices.Clone(w.file.entries), namespace: w.file.namespace}}
	order := w.random.Perm(len(d.entries))
	d.a = &d.entries[order[0]]
	d.b = &d.entries[order[len(order)-1]]
	change(d)
	d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return len(e.urls) == 0 })
	if !d.isValid() || d.String() == w.file.String() || slices.ContainsFunc(d.entries, w.passesForARemovedEntry) {
		return false
	}
	w.removed = slices.DeleteFunc(slices.Concat(w.removed, w.file.entries), func(old entry) bool {
		return slices.ContainsFunc(d.entries, func(e entry) bool { return e.cluster == old.cluster })
	})
	w.rollOut(d.fleetFile)
	return true
}

// passesForARemovedEntry reports whether an edit has given a running cluster the very URL and sources of a removed one.
// No story means that, and a server takes it for that entry's return.
func (w *world) passesForARemovedEntry(e entry) bool {
	isEdited := slices.ContainsFunc(w.file.entries, func(old entry) bool {
		return old.cluster == e.cluster && !slices.Equal(old.sources, e.sources)
	})
	return isEdited && slices.ContainsFunc(w.removed, func(old entry) bool {
		return mayReturnAs(old, e) && sets.New(old.sources...).Equal(sets.New(e.sources...))
	})
}

// rollOut may leave one replica on the old file for a while, in which keys rotate, lists change and both may restart.
func (w *world) rollOut(next fleetFile) {
	lagging := pick(w, w.replicas)
	lags := w.oneIn(2)
	w.change(func() {
		w.notef("the file becomes %v", next)
		w.file = next
		lagging.lags = lags
		for _, p := range w.processes {
			if p.lags {
				w.notef("%s still has the old file", p.name)
			} else {
				p.file = next
			}
		}
	})
	if !lags {
		return
	}
	for range w.random.IntN(3) {
		w.tellOneOf(slices.Concat(w.keyStories(), w.revocationStories()))
	}
	w.change(func() {
		w.notef("%s gets the new file", lagging.name)
		lagging.file = next
		lagging.lags = false
	})
}

func (w *world) isRollingOut() bool {
	return slices.ContainsFunc(w.replicas, func(p *process) bool { return p.lags })
}
