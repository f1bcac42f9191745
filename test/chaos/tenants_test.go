//go:build linux

package chaos

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	issuerAlias = issuer + "/alias"
	visitorURL  = issuer + "/visitor"
	// The entry at revisionURL has the file's revision in its discovery document. So the test can tell that a
	// replica has applied an edit without going by the keys that it is checking.
	revisionURL = issuer + "/revision"
)

// tenantURLs are few, so that each has many tenants in a run.
func tenantURLs() []string {
	return []string{issuer + "/a", issuer + "/b", issuer + "/c", issuer + "/d", issuer + "/e"}
}

// tenant is an entry of the configuration file, or the issuer of the flags.
type tenant struct {
	id      string
	urls    []string
	sources []*source
	revoked []string
	typo    bool
}

// source is a key file.
type source struct {
	path string
	// active is nil while there is no file. retained was in the file before it.
	active, retained *harness.Key
	// leaked is in a neighbor's file too, and is revoked.
	leaked *harness.Key
}

// tenants has the rotating one last, so that its revocations end the file.
func (w *world) tenants() []*tenant {
	return slices.Concat(w.neighbors, w.visitors, []*tenant{w.rotating})
}

// keysOf returns the keys that a tenant must publish.
func (w *world) keysOf(t *tenant) []*harness.Key {
	var keys []*harness.Key
	if t == w.rotating {
		keys = append(keys, w.signer, w.clusterKey)
	}
	for _, s := range t.sources {
		keys = append(keys, s.active, s.retained)
	}
	return slices.DeleteFunc(keys, func(key *harness.Key) bool { return key == nil })
}

// revokedKeysOf returns the revoked keys that a tenant's sources still list.
func (w *world) revokedKeysOf(t *tenant) []*harness.Key {
	var keys []*harness.Key
	if t == w.rotating {
		keys = append(slices.Clone(w.compromised), w.oldClusterKey)
	}
	for _, s := range t.sources {
		keys = append(keys, s.leaked)
	}
	return slices.DeleteFunc(keys, func(key *harness.Key) bool { return key == nil || !w.truth.isRevoked(key) })
}

func (w *world) newName(kind string) string {
	w.names++
	return fmt.Sprint(kind, "-", w.names)
}

func (w *world) newPath() string { return filepath.Join(w.dir, w.newName("keys")+".pub") }

// newSource returns one whose file has a key.
func (w *world) newSource() *source {
	s := &source{path: w.newPath()}
	w.replaceKey(s)
	return s
}

func (w *world) replaceKey(s *source) {
	s.retained = s.active
	s.active = w.truth.newKey(w.t, s)
	harness.ReplaceFile(w.t, s.path, s.active.PublicPEM)
}

func (w *world) layout() layout {
	l := layout{}
	for _, t := range w.tenants() {
		for _, url := range t.urls {
			l[url] = slices.Clone(t.sources)
		}
	}
	return l
}

func (w *world) configuration() []byte {
	file := fmt.Appendf(nil, "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n"+
		"- url: %s\n  extraMetadata: {revision: r%d}\n  sources:\n  - file: {path: %q}\n", revisionURL, w.revision, w.revisionKeyFile)
	for _, t := range w.tenants() {
		file = fmt.Appendf(file, "- url: %s\n  additionalURLs: [%s]\n", t.urls[0], strings.Join(t.urls[1:], ", "))
		if t.id != "" {
			file = fmt.Appendf(file, "  id: %s\n", t.id)
		}
		if t.typo {
			file = append(file, "  keyRetension: 1h\n"...)
		}
		file = append(file, "  sources:\n"...)
		for _, s := range t.sources {
			file = fmt.Appendf(file, "  - file: {path: %q}\n", s.path)
		}
		if t == w.rotating {
			file = fmt.Appendf(file, "  - apiserver: {kubeconfig: %q}\n", w.apiserver.kubeconfig)
		} else {
			file = append(file, "  keyRetention: 24h\n"...)
		}
		file = fmt.Appendf(file, "  revokedKeyIDs: [%s]\n", strings.Join(t.revoked, ", "))
	}
	return file
}

func (w *world) writeConfiguration() { harness.ReplaceFile(w.t, w.configFile, w.configuration()) }

// edit has write put the tenants in the file as they now are, and waits until the replicas serve them so.
func (w *world) edit(write func()) {
	w.revision++
	w.truth.beginEdit(w.layout())
	write()
	w.awaitRevision()
	w.truth.endEdit()
	w.awaitTenants()
	w.awaitStoredIfPossible()
}

// apply is an edit that one replica takes in live, and the other now and then through a restart.
func (w *world) apply() {
	w.edit(func() {
		w.writeConfiguration()
		w.killNowAndThen()
	})
}

func (w *world) killNowAndThen() {
	// A replica without its state can't tell a URL's new tenant from a key file that has moved.
	if w.random.IntN(3) == 0 && !w.stateFault {
		w.kill()
	}
}

func (w *world) awaitRevision() {
	want := fmt.Sprintf(`"revision":"r%d"`, w.revision)
	for _, r := range w.replicas() {
		w.await("the "+r.name+" to apply the edit", func() error {
			response, err := harness.Fetch(w.client(r), http.MethodGet, revisionURL+route.ConfigurationPath)
			if err == nil && !strings.Contains(response.Body, want) {
				err = fmt.Errorf("%s isn't in %s", want, response.Body)
			}
			return err
		})
	}
}

// awaitTenants waits until each tenant beside the rotating one has its keys and no more, and signs with them.
func (w *world) awaitTenants() {
	for _, t := range slices.Concat(w.neighbors, w.visitors) {
		var optional []*harness.Key
		for _, s := range t.sources {
			if w.stateFault && s.retained != nil {
				optional = append(optional, s.retained)
			}
		}
		keys := slices.DeleteFunc(w.keysOf(t), func(key *harness.Key) bool { return slices.Contains(optional, key) })
		for _, url := range t.urls {
			w.awaitKeysAt(url, keys, optional)
		}
		for _, key := range keys {
			w.truth.sign(w.t, key, t.urls...)
		}
	}
}
