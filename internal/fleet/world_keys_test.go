package fleet

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

var (
	namespaces = []string{"red", "blue"}
	// An entry may have the URL of the last.
	secretNames = []string{"f", "e"}
)

func secretURL(name string) string { return "https://" + name + ".example" }

func (w *world) newKey() key {
	k := key(len(w.keysByID))
	w.keysByID[k.id()] = k
	return k
}

func (k key) id() string { return testkeys.Key(int(k)).ID() }

func pemOf(keys []key) (content []byte) {
	for _, k := range keys {
		content = append(content, testkeys.PEM(testkeys.Key(int(k)))...)
	}
	return content
}

func (w *world) newKeyFile(keys ...key) string {
	name := fmt.Sprint("file", len(w.paths))
	w.writeKeys(name, keys...)
	return name
}

// writeKeys removes the file if there are no keys.
func (w *world) writeKeys(name string, keys ...key) {
	w.notef("%s has %v", name, keys)
	w.files[name] = keys
	path := filepath.Join(w.dir, name)
	if len(keys) == 0 {
		_ = os.Remove(path) // It may be gone already.
		return
	}
	if !slices.Contains(w.paths, name) {
		w.paths = append(w.paths, name)
	}
	harness.ReplaceFile(w.t, path, pemOf(keys))
}

// newSecret returns one with a UID of its own, and no annotation.
func (w *world) newSecret(namespace, name string) entry {
	c := w.newCluster(true)
	return entry{cluster: c, urls: []string{secretURL(name)}, sources: []string{"data of " + c.name}, namespace: namespace, name: name}
}

func (e entry) objectName() string { return e.namespace + "/" + e.name }

func (w *world) putSecret(secret entry, keys ...key) {
	w.notef("the Secret %s of %s has %v, and revokes %v", secret.objectName(), secret.cluster.name, keys, secret.annotation)
	w.secrets[secret.objectName()] = secret
	w.files[secret.sources[0]] = keys
	w.hub.Put(secret.namespace, secret.name, pemOf(keys), joinLines(secret.annotation))
}

func (w *world) deleteSecret(secret entry) {
	w.notef("the Secret %s is deleted", secret.objectName())
	delete(w.secrets, secret.objectName())
	w.hub.Delete(secret.namespace, secret.name)
}

func (w *world) keysOf(secret entry) []key { return w.files[secret.sources[0]] }

// anySecret returns one that the template selects, or a new one that is yet to be put.
func (w *world) anySecret() entry {
	name := pick(w, secretNames)
	if secret, exists := w.secrets[w.file.namespace+"/"+name]; exists {
		return secret
	}
	return w.newSecret(w.file.namespace, name)
}

func (w *world) anyKeyFile() string { return pick(w, pick(w, w.file.entries).sources) }

// anyKeys returns the content of any key file or Secret that there has been.
func (w *world) anyKeys() []key { return w.files[pick(w, slices.Sorted(maps.Keys(w.files)))] }

func (w *world) rotate() { w.writeKeys(w.anyKeyFile(), w.newKey()) }

func (w *world) keyStories() []story {
	change := func(name string, weight int, change func()) story {
		return story{name: name, weight: weight, tell: func() { w.change(change) }}
	}
	return []story{
		change("nothing changes", 2, nil),
		change("a key is rotated", 10, w.rotate),
		change("a key is added", 2, w.addKey),
		change("a key file is overwritten with another", 2, func() { w.writeKeys(w.anyKeyFile(), w.anyKeys()...) }),
		change("a key file is removed", 1, func() { w.writeKeys(w.anyKeyFile()) }),
		change("a Secret gets a new key", 5, func() { w.putSecret(w.anySecret(), w.newKey()) }),
		change("a Secret gets another's keys", 1, func() { w.putSecret(w.anySecret(), w.anyKeys()...) }),
		change("a Secret's key is broken", 1, func() { w.putSecret(w.anySecret()) }),
		change("a Secret is deleted", 1, func() { w.deleteSecret(w.anySecret()) }),
		change("a Secret is made again with a new key", 1, func() { w.replaceSecret(w.anySecret(), w.newKey()) }),
		{name: "a Secret is restored", weight: 2, tell: func() { w.restoreSecret(w.anySecret()) }},
	}
}

func (w *world) addKey() {
	name := w.anyKeyFile()
	w.writeKeys(name, append(slices.Clone(w.files[name]), w.newKey())...)
}

func (w *world) replaceSecret(old entry, keys ...key) {
	w.deleteSecret(old)
	w.putSecret(w.newSecret(old.namespace, old.name), keys...)
}

// restoreSecret makes it again with the same keys, from a backup that is older than its annotation.
func (w *world) restoreSecret(old entry) {
	if w.oneIn(2) {
		w.change(func() { w.deleteSecret(old) })
	}
	w.change(func() { w.replaceSecret(old, w.keysOf(old)...) })
}
