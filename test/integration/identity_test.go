package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// tenants is a server with two clusters' keys at hand. In each of the key files a and b, the key 1 has
// been rotated to the key 2, so a1 and b1 are served only from memory. The file c has never been used.
type tenants struct {
	t       *testing.T
	dir     string
	keys    map[string]*harness.Key
	server  *harness.Server
	client  *http.Client
	restart bool
}

// tenant writes "id=x /a /alias a b" as an entry: its ID, its URLs' paths, and its key files.
func tenant(words string) string {
	var fields, urls, sources []string
	for word := range strings.FieldsSeq(words) {
		if name, value, ok := strings.Cut(word, "="); ok {
			fields = append(fields, name+": "+value)
		} else if strings.HasPrefix(word, "/") {
			urls = append(urls, publicIssuer+word)
		} else {
			sources = append(sources, "{file: {path: "+word+"}}")
		}
	}
	return strings.Join(append(fields, fmt.Sprintf("url: %s, additionalURLs: [%s], keyRetention: 1h, sources: [%s]",
		urls[0], strings.Join(urls[1:], ", "), strings.Join(sources, ", "))), ", ")
}

func (f *tenants) write(file, key string) {
	f.keys[key] = harness.ECKey(f.t)
	harness.ReplaceFile(f.t, filepath.Join(f.dir, file), f.keys[key].PublicPEM)
}

func (f *tenants) configure(entries []string) {
	var lines []string
	for _, entry := range entries {
		lines = append(lines, tenant(entry))
	}
	harness.ReplaceFile(f.t, filepath.Join(f.dir, "fleet.yaml"), publishConfiguration(lines...))
}

func (f *tenants) stop() {
	f.server.Signal(f.t, syscall.SIGTERM)
	f.server.Wait(f.t)
}

func (f *tenants) apply(entries []string) {
	if f.restart {
		f.stop()
		f.configure(entries)
		f.server.Restart(f.t)
		return
	}
	reloads := func() int { return strings.Count(f.server.Log(), "configuration reloaded") }
	before := reloads()
	f.configure(entries)
	awaitText(f.t, "true", func() string { return fmt.Sprint(reloads() > before) })
}

// await takes the keys' names, or a status code, for each issuer's path.
func (f *tenants) await(served map[string]string) {
	f.t.Helper()
	for path, want := range served {
		url := publicIssuer + path + "/openid/v1/jwks"
		if strings.IndexAny(want, "45") == 0 {
			var code int
			_, _ = fmt.Sscan(want, &code)
			harness.Eventually(f.t, "the answer", func() error { return harness.Expect(code, f.client, url) })
			continue
		}
		var keys []*harness.Key
		for name := range strings.FieldsSeq(want) {
			keys = append(keys, f.keys[name])
		}
		harness.WaitForKeys(f.t, f.client, url, keys...)
	}
}

var namespaces atomic.Int32

func TestAKeyStaysWithItsTenant(t *testing.T) {
	t.Parallel()
	type edits = [][]string
	type served = map[string]string
	for name, test := range map[string]struct {
		// edits follow the first configuration, in which the keys rotate.
		edits edits
		want  served
	}{
		"the same id, with all else changed": {edits{{"id=x /a a"}, {"id=x /c c"}}, served{"/c": "a1 a2 c1", "/a": "404"}},
		"another id": {
			edits{{"id=x /a a", "id=y /b b"}, {"id=new /a a", "id=newer /b late"}}, served{"/a": "a2", "/b": "503"},
		},
		"an id is added or removed":         {edits{{"/a a", "id=y /b b"}, {"id=x /a a", "/b b"}}, served{"/a": "a1 a2", "/b": "b1 b2"}},
		"an id comes with another source":   {edits{{"/a a"}, {"id=x /a c"}}, served{"/a": "c1"}},
		"a key file moves":                  {edits{{"/a a"}, {"/a c"}}, served{"/a": "a1 a2 c1"}},
		"a change of issuer":                {edits{{"/a a"}, {"/new /a a"}, {"/new a"}}, served{"/new": "a1 a2", "/a": "404"}},
		"a source moves to another entry":   {edits{{"/a a b"}, {"/a a", "/b b"}}, served{"/a": "a1 a2", "/b": "b2"}},
		"an additional URL goes to another": {edits{{"/a /x a"}, {"/a a", "/x c"}}, served{"/a": "a1 a2", "/x": "c1"}},
		"two entries swap their URLs":       {edits{{"/a a", "/b b"}, {"/b a", "/a b"}}, served{"/b": "a2", "/a": "b2"}},
		"two with ids swap their URLs": {
			edits{{"id=x /a a", "id=y /b b"}, {"id=x /b a", "id=y /a b"}}, served{"/b": "a1 a2", "/a": "b1 b2"},
		},
		"a removed entry's URL is reused": {
			edits{{"/a a", "/b b", "/z z"}, {"/z z"}, {"/a c", "/b late", "/z z"}}, served{"/a": "c1", "/b": "503"},
		},
		"a removed entry returns": {
			edits{{"/a a", "id=y /b b", "/z z"}, {"/z z"}, {"/a a", "id=y /c c"}}, served{"/a": "a1 a2", "/c": "b1 b2 c1"},
		},
	} {
		for _, way := range []string{"directory, live", "directory, restarted", "ConfigMaps, live", "ConfigMaps, restarted"} {
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				f := startTenants(t, way, test.edits[0])
				for _, entries := range test.edits[1:] {
					f.apply(entries)
				}
				f.await(test.want)

				// A start has merged the state before it answers, and with no key files it has nothing else.
				f.stop()
				for _, file := range []string{"a", "b", "c"} {
					publishMust(t, os.Remove(filepath.Join(f.dir, file)))
				}
				f.server.Restart(t)
				f.await(test.want)
			})
		}
	}
}

func startTenants(t *testing.T, way string, entries []string) *tenants {
	f := &tenants{t: t, dir: t.TempDir(), keys: map[string]*harness.Key{}, restart: strings.HasSuffix(way, "restarted")}
	store := []string{"--state-dir=" + t.TempDir()}
	if strings.HasPrefix(way, "ConfigMaps") {
		api := harness.SharedAPIServer(t)
		namespace := fmt.Sprint("tenants-", namespaces.Add(1))
		api.ServiceAccount(t, namespace, "unused")
		store = []string{"--state-namespace=" + namespace, "--kubeconfig=" + api.Kubeconfig(t, api.AdminToken)}
	}
	for _, file := range []string{"a", "b", "c", "z"} {
		f.write(file, file+"1")
	}
	f.configure(entries)
	ca := harness.NewCA(t)
	configFlag := "--config=" + filepath.Join(f.dir, "fleet.yaml")
	f.server = harness.Serve(t, slices.Concat(openServeFlags(t, ca, "oidc.example.com"), store, []string{configFlag})...)
	f.client = ca.Client(f.server.Address)
	for _, file := range []string{"a", "b"} {
		f.write(file, file+"2")
	}
	for _, file := range []string{"a", "b"} {
		if slices.ContainsFunc(entries, func(entry string) bool { return slices.Contains(strings.Fields(entry), file) }) {
			awaitText(t, "retained", func() string {
				for _, issuer := range reportOf(t, f.server).Issuers {
					for _, key := range issuer.Keys {
						if key.ID == f.keys[file+"1"].ID {
							return key.State
						}
					}
				}
				return "no such key"
			})
		}
	}
	return f
}
