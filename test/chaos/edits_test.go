//go:build linux

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// edits leave every URL with its tenant, so they may cost no token but those of the key that they revoke.
// Each ends with a valid file, since a replica doesn't start with any other.
func edits() []incident {
	return []incident{
		{"edit: a tenant is added, then removed", func(w *world) {
			w.visitors = []*tenant{{id: w.newName("visitor"), urls: []string{visitorURL}, sources: []*source{w.newSource()}}}
			w.apply()
			w.visitors = nil
			w.apply()
		}},
		{"edit: every key file moves", (*world).moveKeyFiles},
		{"edit: an alias is added or removed", func(w *world) {
			w.toggleAlias()
			w.apply()
		}},
		{"edit: an id is added or removed", func(w *world) {
			if w.rotating.id == "" {
				w.rotating.id = w.newName("rotating")
			} else {
				w.rotating.id = ""
			}
			w.apply()
		}},
		{"edit: the file is cut between entries", func(w *world) {
			w.edit(func() {
				content := w.configuration()
				w.writeInTwo(w.configFile, content, bytes.LastIndex(content, []byte("- url:")), sleep(slowWrite))
			})
		}},
		{"edit: revokedKeyIDs, then kill -9", func(w *world) {
			w.revokeInEntry(w.compromise())
			w.kill()
		}},
		{"edit: revokedKeyIDs beside another entry's typo", func(w *world) { w.revokeWithTypo(w.neighbors[0]) }},
		{"edit: revokedKeyIDs in an entry with a typo", func(w *world) { w.revokeWithTypo(w.rotating) }},
		{"edit: revokedKeyIDs in a file that is rewritten without end", (*world).revokeDuringChurn},
		{"edit: the writer pauses before revokedKeyIDs", func(w *world) {
			w.revokeInEntry(w.compromise())
			w.edit(func() {
				content := w.configuration()
				w.writeWithPause(w.configFile, content, bytes.LastIndex(content, []byte("  revokedKeyIDs:")), w.awaitRevision)
			})
		}},
		{"edit: a revocation list beside a file that can't be parsed", func(w *world) {
			key := w.compromise()
			harness.ReplaceFile(w.t, w.configFile, append(w.configuration(), "- url: ["...))
			w.awaitReport("is not applied")
			w.revokeInList(key)
			w.apply()
		}},
		{"edit: a revocation list has another tenant's key", func(w *world) {
			s := w.neighbors[0].sources[0]
			s.leaked = w.truth.newKey(w.t, s)
			harness.ReplaceFile(w.t, s.path, harness.PublicPEM(s.active, s.leaked))
			keys := w.keysOf(w.neighbors[0])
			w.awaitKeysAt(w.neighbors[0].urls[0], []*harness.Key{s.leaked}, keys)
			w.revokeInList(s.leaked)
		}},
		{"edit: revokedKeyIDs is reverted", func(w *world) { w.revokeAndRevertEntry(func() {}) }},
		{"edit: revokedKeyIDs is reverted, then kill -9", func(w *world) { w.revokeAndRevertEntry(w.killOnceStored) }},
		{"edit: an old configuration file is restored", (*world).restoreConfiguration},
	}
}

func (w *world) toggleAlias() {
	if len(w.rotating.urls) == 1 {
		w.rotating.urls = []string{issuer, issuerAlias}
	} else {
		w.rotating.urls = []string{issuer}
	}
}

func (w *world) moveKeyFiles() {
	var old []string
	for _, t := range w.tenants() {
		for _, s := range t.sources {
			path := w.newPath()
			w.check(os.Link(s.path, path))
			old = append(old, s.path)
			s.path = path
		}
	}
	w.apply()
	for _, path := range old {
		w.check(os.Remove(path))
	}
}

func (w *world) revokeInEntry(key *harness.Key) {
	w.revoke(key, func() {
		w.rotating.revoked = append(w.rotating.revoked, key.ID)
		w.writeConfiguration()
	})
}

func (w *world) revokeWithTypo(t *tenant) {
	key := w.compromise()
	t.typo = true
	w.revokeInEntry(key)
	w.awaitReport("keyRetension")
	t.typo = false
	w.apply()
}

// revokeDuringChurn rewrites the file too often for it to be stable, until the revocation and the rest of
// the edit have both been applied.
func (w *world) revokeDuringChurn() {
	key := w.compromise()
	ctx, cancel := context.WithCancel(w.t.Context())
	var churning sync.WaitGroup
	defer churning.Wait()
	defer cancel()
	w.edit(func() {
		w.revoke(key, func() {
			w.rotating.revoked = append(w.rotating.revoked, key.ID)
			content := w.configuration()
			churning.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					temp := w.configFile + ".churn"
					err := os.WriteFile(temp, fmt.Appendf(content, "# %d\n", n), 0o600)
					if err == nil {
						err = os.Rename(temp, w.configFile)
					}
					if err != nil {
						w.t.Error(err)
						return
					}
					time.Sleep(filewatch.DebounceTime * 3 / 5)
				}
			})
		})
	})
}

// handovers give a URL or a source to another tenant. Each starts with new neighbors, which then stay through
// the restarts and edits of the next outage.
func handovers() []incident {
	return []incident{
		{"handover: tenants with ids swap URLs", func(w *world) {
			a, b := w.newNeighbors(func(a, b *tenant) {
				a.id = w.newName("tenant")
				b.id = w.newName("tenant")
			})
			a.urls, b.urls = b.urls, a.urls
			w.apply()
		}},
		{"handover: tenants without ids swap URLs", func(w *world) {
			a, b := w.newNeighbors(func(_, _ *tenant) {})
			a.urls, b.urls = b.urls, a.urls
			// Without an id, a tenant's memory doesn't follow it to another URL.
			a.sources[0].retained = nil
			b.sources[0].retained = nil
			w.apply()
		}},
		{"handover: an alias becomes a new tenant's URL", func(w *world) {
			a, b := w.newNeighbors(func(a, b *tenant) {
				a.urls = append(a.urls, b.urls...)
				w.neighbors = []*tenant{a}
			})
			a.urls = a.urls[:1]
			w.neighbors = []*tenant{a, b}
			w.apply()
		}},
		{"handover: a source goes to another tenant", func(w *world) {
			a, b := w.newNeighbors(func(a, _ *tenant) { a.sources = append(a.sources, w.newSource()) })
			moved := a.sources[1]
			a.sources = a.sources[:1]
			b.sources = append(b.sources, moved)
			moved.retained = nil
			w.apply()
		}},
		{"handover: a removed tenant's URL is reused", func(w *world) {
			a, b := w.newNeighbors(func(_, _ *tenant) {})
			w.neighbors = []*tenant{a}
			w.apply()
			w.addBeforeKeyFile(&tenant{urls: b.urls})
		}},
		{"handover: a URL goes to a new id", func(w *world) {
			a, b := w.newNeighbors(func(_, b *tenant) { b.id = w.newName("tenant") })
			w.neighbors = []*tenant{a}
			w.addBeforeKeyFile(&tenant{id: w.newName("tenant"), urls: b.urls})
		}},
	}
}

// newNeighbors replaces the neighbors with two at other URLs, as prepare changes them. Each of their sources
// gets a retained key, which only the tenant's memory holds.
func (w *world) newNeighbors(prepare func(a, b *tenant)) (a, b *tenant) {
	taken := w.layout()
	vacant := slices.DeleteFunc(tenantURLs(), func(url string) bool { return taken[url] != nil })
	nextURL := deal(w.random, vacant)
	a = &tenant{urls: []string{nextURL()}, sources: []*source{w.newSource()}}
	b = &tenant{urls: []string{nextURL()}, sources: []*source{w.newSource()}}
	w.neighbors = []*tenant{a, b}
	prepare(a, b)
	w.apply()
	w.retainKeys()
	return a, b
}

func (w *world) retainKeys() {
	for _, t := range w.neighbors {
		for _, s := range t.sources {
			w.replaceKey(s)
		}
	}
	w.awaitTenants()
	w.awaitStoredIfPossible()
}

// addBeforeKeyFile adds a tenant whose key file comes later. Until then its URL has to answer 503.
func (w *world) addBeforeKeyFile(t *tenant) {
	t.sources = []*source{{path: w.newPath()}}
	w.neighbors = append(w.neighbors, t)
	w.apply()
	w.replaceKey(t.sources[0])
	w.awaitTenants()
}
