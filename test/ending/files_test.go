package ending

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const origin = "https://oidc.example/"

// entry is one issuer of a file, or what a template makes of one Secret. Its URLs are paths below origin.
type entry struct {
	cluster *cluster
	id      string
	urls    []string
	// jwksName is below the first URL. If it is empty, the entry has no jwksURI.
	jwksName string
	// destination is below the world's copies. If it is empty, the entry has no publishTo.
	destination string
	isInvalid   bool
}

func (w *world) newEntry() entry {
	c := w.newCluster(w.newName("cluster"), "")
	w.writeKeys(c)
	e := entry{cluster: c, urls: []string{c.name}, destination: w.newName("copy")}
	if w.oneIn(2) {
		e.id = c.name
	}
	if w.oneIn(4) {
		e.jwksName = "keys.json"
	}
	if w.oneIn(4) {
		e.urls = append(e.urls, w.newName("alias"))
	}
	return e
}

func (e entry) String() string {
	text := strings.Join(e.urls, "+")
	if e.id != "" {
		text += " id=" + e.id
	}
	if e.jwksName != "" {
		text += " jwks=" + e.jwksName
	}
	if e.isInvalid {
		text += " invalid"
	}
	return text + " to=" + e.destination
}

func (e entry) yaml(dir string) string {
	var others []string
	for _, url := range e.urls[1:] {
		others = append(others, origin+url)
	}
	fields := []string{
		"url: " + origin + e.urls[0],
		"additionalURLs: [" + strings.Join(others, ", ") + "]",
		"sources: [{file: {path: " + e.cluster.name + ".pub}}]",
	}
	if e.id != "" {
		fields = append(fields, "id: "+e.id)
	}
	if e.jwksName != "" {
		fields = append(fields, "jwksURI: "+origin+e.urls[0]+"/"+e.jwksName)
	}
	if e.destination != "" {
		fields = append(fields, fmt.Sprintf("publishTo: %q", filepath.Join(dir, "copies", e.destination)))
	}
	if e.isInvalid {
		fields = append(fields, "keyRetention: soon")
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// template gives each Secret of some namespaces a URL below prefix, and a copy below destination.
type template struct {
	namespaces  []string
	prefix      string
	destination string
}

func (w *world) newTemplate() *template {
	return &template{namespaces: []string{w.newName("team"), w.newName("team")}, prefix: w.newName("hub"), destination: w.newName("copies")}
}

func (t template) yaml(dir string) string {
	const format = "{objects: {kind: Secret, namespaces: [%s], key: key}, url: %q, publishTo: %q}"
	destination := filepath.Join(dir, "copies", t.destination, "{namespace}/{name}")
	return fmt.Sprintf(format, strings.Join(t.namespaces, ", "), origin+t.prefix+"/{namespace}/{name}", destination)
}

// fleetFile is one version of a configuration. Nothing changes it, or what it points to.
type fleetFile struct {
	entries []entry
	// template may be nil.
	template *template
}

func (f fleetFile) String() string {
	var parts []string
	for _, e := range f.entries {
		parts = append(parts, e.String())
	}
	if f.template != nil {
		parts = append(parts, fmt.Sprint("template ", *f.template))
	}
	return "[" + strings.Join(parts, "; ") + "]"
}

func (f fleetFile) yaml(dir string) string {
	var entries []string
	for _, e := range f.entries {
		entries = append(entries, e.yaml(dir))
	}
	text := "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers: [" + strings.Join(entries, ",\n  ") + "]\n"
	if f.template != nil {
		text += "issuerTemplates: [" + f.template.yaml(dir) + "]\n"
	}
	return text
}

// with returns the file with an entry in place of the one that its cluster has, if any.
func (f fleetFile) with(e entry) fleetFile {
	f = f.without(e)
	f.entries = append(f.entries, e)
	return f
}

func (f fleetFile) without(e entry) fleetFile {
	f.entries = slices.DeleteFunc(slices.Clone(f.entries), func(other entry) bool { return other.cluster == e.cluster })
	return f
}

func (f fleetFile) withTemplate(t *template) fleetFile {
	f.template = t
	return f
}

// names returns those by which a process that starts can tell that two files are versions of each other.
func (f fleetFile) names() sets.Set[string] {
	names := sets.New[string]()
	for _, e := range f.entries {
		names.Insert(e.urls...)
		if e.id != "" {
			names.Insert("id " + e.id)
		}
	}
	if f.template != nil {
		for _, namespace := range f.template.namespaces {
			names.Insert(f.template.prefix + "/" + namespace)
		}
	}
	return names
}

// mayBecome reports whether publish starts with the next file, and can tell that it is a version of this one.
func (f fleetFile) mayBecome(next fleetFile) bool {
	publishes := next.template != nil || slices.ContainsFunc(next.entries, func(e entry) bool { return e.destination != "" })
	return publishes && f.names().Intersection(next.names()).Len() > 0
}

// issuersOf returns a file's entries, and one for each Secret that its template selects.
func (w *world) issuersOf(f fleetFile) []entry {
	all := slices.Clone(f.entries)
	for _, c := range w.clusters {
		if f.template != nil && c.hasSecret && slices.Contains(f.template.namespaces, c.namespace) {
			below := "/" + c.namespace + "/" + c.name
			all = append(all, entry{cluster: c, urls: []string{f.template.prefix + below}, destination: f.template.destination + below})
		}
	}
	return all
}
