package integration

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	publishedHost   = "oidc.example.com"
	publishedIssuer = "https://" + publishedHost + "/blue"
	publishedFlag   = "--service-account-issuer=" + publishedIssuer

	// The documents' names in a copy.
	copiedJWKS          = "openid/v1/jwks"
	copiedConfiguration = ".well-known/openid-configuration"
)

func publishMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func publishTo(dest string, flags ...string) harness.Command {
	return harness.Command{Args: append([]string{"publish", dest, publishedFlag}, flags...)}
}

// publishRun wants an exit code, and each phrase somewhere in the output.
func publishRun(t *testing.T, command harness.Command, code int, phrases ...string) harness.Result {
	t.Helper()
	result := command.Run(t)
	output := result.Stdout + result.Stderr
	if result.Code != code || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(output, phrase) }) {
		t.Fatalf("%q: exit %d, want %d and %q in:\n%s", command.Args, result.Code, code, phrases, output)
	}
	return result
}

func publishKeyFlag(t *testing.T, keys ...*harness.Key) string {
	t.Helper()
	return "--service-account-key-file=" + harness.KeyFile(t, keys...)
}

func publishRevokeFlag(t *testing.T, ids ...string) string {
	t.Helper()
	return "--revoked-keys-file=" + harness.TempFile(t, "revoked", []byte(strings.Join(ids, "\n")))
}

// publishStoreFlag names a new, empty store.
func publishStoreFlag(t *testing.T) string {
	t.Helper()
	return "--state-dir=" + t.TempDir()
}

func publishDownFlag(t *testing.T) string {
	t.Helper()
	return "--from-jwks-url=https://" + harness.FreeAddress(t) + "/jwks"
}

// publishAlias is the key under another ID.
func publishAlias(key *harness.Key, id string) *harness.Key {
	return &harness.Key{Signer: key.Signer, ID: id}
}

func publishJWKS(t *testing.T, keys ...*harness.Key) []byte {
	t.Helper()
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, key := range keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Public(), KeyID: key.ID})
	}
	data, err := json.Marshal(set)
	publishMust(t, err)
	return data
}

func publishWrite(t *testing.T, dir, name string, content []byte) {
	t.Helper()
	publishMust(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	harness.ReplaceFile(t, filepath.Join(dir, name), content)
}

func publishRead(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	publishMust(t, err)
	return string(data)
}

func copyLists(dir, name string, keys ...*harness.Key) error {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	var set jose.JSONWebKeySet
	if err := json.Unmarshal(data, &set); err != nil {
		return err
	}
	if len(set.Keys) != len(keys) {
		return fmt.Errorf("the copy has %d keys, want %d: %s", len(set.Keys), len(keys), data)
	}
	for _, key := range keys {
		if found := set.Key(key.ID); len(found) != 1 || fmt.Sprint(found[0].Key) != fmt.Sprint(key.Public()) {
			return fmt.Errorf("the copy lacks the key %s: %s", key.ID, data)
		}
	}
	return nil
}

func wantCopy(t *testing.T, dir string, keys ...*harness.Key) {
	t.Helper()
	publishMust(t, copyLists(dir, copiedJWKS, keys...))
}

func awaitCopy(t *testing.T, watcher *harness.Server, dir string, keys ...*harness.Key) {
	t.Helper()
	watcher.Await(t, "the copy's keys", func() error { return copyLists(dir, copiedJWKS, keys...) })
}

func wantCopiedFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	publishMust(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, name)
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("the files are %q, want %q", got, want)
	}
}

func publishTLS(t *testing.T, certificate harness.Certificate, handler http.Handler) (address string) {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// publishWebsite serves handler as publishedHost.
func publishWebsite(t *testing.T, handler http.Handler) *http.Client {
	t.Helper()
	ca := harness.NewCA(t)
	return ca.Client(publishTLS(t, ca.Issue(t, publishedHost), handler))
}

// publishSource is a JWKS URL that is down while it has no body.
type publishSource struct {
	body    atomic.Pointer[[]byte]
	url, ca string
}

func startPublishSource(t *testing.T) *publishSource {
	t.Helper()
	ca := harness.NewCA(t)
	s := &publishSource{ca: ca.File}
	s.url = "https://" + publishTLS(t, ca.Issue(t), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if body := s.body.Load(); body != nil {
			_, _ = w.Write(*body)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	return s
}

func (s *publishSource) list(t *testing.T, keys ...*harness.Key) {
	s.body.Store(new(publishJWKS(t, keys...)))
}

func (s *publishSource) flags(more ...string) []string {
	return append(more, "--from-jwks-url="+s.url, "--jwks-certificate-authority="+s.ca)
}

func publishConfiguration(entries ...string) []byte {
	return []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n- {" + strings.Join(entries, "}\n- {") + "}\n")
}

// publishEntry describes the issuer at a path of publishedHost, with a key file.
func publishEntry(path, keyFile string, fields ...string) string {
	return strings.Join(append(fields, fmt.Sprintf("url: %q, sources: [{file: {path: %q}}]", "https://"+publishedHost+path, keyFile)), ", ")
}

func awaitPublishAdmin(t *testing.T, watcher *harness.Server, path, phrase string, present bool) {
	t.Helper()
	watcher.Await(t, path, func() error {
		if body := watcher.Admin(t, path).Body; strings.Contains(body, phrase) != present {
			return fmt.Errorf("want the presence of %q to be %t in:\n%s", phrase, present, body)
		}
		return nil
	})
}
