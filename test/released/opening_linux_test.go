package released

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// recording is what one release left of one history.
type recording struct {
	history
	release release
}

func recordings() (all []recording) {
	for _, r := range v010.onwards() {
		for _, h := range historiesOf(r) {
			all = append(all, recording{h, r})
		}
	}
	return all
}

func (r recording) String() string { return string(r.release) + "/" + r.name }

func (r recording) path(elements ...string) string {
	return r.release.path("state", r.name, filepath.Join(elements...))
}

// restored is a site and a store that are as a release left them, and are arranged for an opening.
type restored struct {
	recording recording
	opening   opening
	site      *site
	store     store
	// began is later than every time in the recording, and earlier than any that a start adds.
	began time.Time
}

func (r recording) restore(t *testing.T, newStore func(*testing.T) store, o opening) *restored {
	t.Helper()
	s := newStore(t)
	s.add(t, s.load(t, r.path()))
	var api *harness.APIServer
	_, inCluster := s.(configMaps)
	if inCluster || o.deployment.hasObjects() {
		api = harness.SharedAPIServer(t)
	}
	state := &restored{recording: r, site: newSite(t, api), store: s, began: time.Now()}
	if slices.Contains(r.commands, "publish") {
		check(t, os.CopyFS(filepath.Join(state.site.dir, "public"), os.DirFS(r.path("public"))))
	}
	state.arrange(t, o)
	return state
}

func (r *restored) arrange(t *testing.T, o opening) {
	t.Helper()
	r.opening = o
	r.site.configure(t, o.deployment)
	r.site.list(t, 1)
	o.arrange(t, r.site)
}

func (r *restored) flags() []string {
	return slices.Concat(r.opening.deployment.flags, []string{r.store.flag()})
}

// start starts the first of the history's commands, and waits for nothing.
func (r *restored) start(t *testing.T, b build) *harness.Process {
	t.Helper()
	args := append([]string{r.recording.commands[0]}, r.flags()...)
	if args[0] == "serve" {
		args = append(args, "--insecure-http", "--authorization-mode=AlwaysAllow")
		args = append(args, "--listen-address="+harness.FreeAddress(t), "--admin-address="+harness.FreeAddress(t))
	}
	return r.site.command(b, args...).Start(t)
}

// expect runs the history's commands, and fails unless they show just what the release did.
func (r *restored) expect(t *testing.T, b build) {
	t.Helper()
	want := readFacts(t, r.recording.path(r.opening.name+".txt"))
	r.run(t, b, func(got facts) error {
		// Today's binary may know of a revoked key that the release didn't show. The ETags prove that it isn't served.
		maps.DeleteFunc(got, func(subject string, observed []string) bool {
			return want[subject] == nil && slices.Contains(observed, "revoked")
		})
		differences := want.differences(got)
		if len(differences) > 0 {
			return errors.New(r.opening.name + ":\n" + nameKeys(strings.Join(differences, "\n")))
		}
		return nil
	})
}

// observeOnceSettled is for making a recording, when there is nothing to compare with yet. It takes what has been
// shown for four refresh intervals in a row.
func (r *restored) observeOnceSettled(t *testing.T, b build) facts {
	t.Helper()
	var last facts
	var changed time.Time
	r.run(t, b, func(got facts) error {
		if last.String() != got.String() {
			last = got
			changed = time.Now()
		}
		if time.Since(changed) < 2*time.Second {
			return errors.New("it may still change")
		}
		return nil
	})
	return last
}

// run runs publish once and serve until accept is content, as far as the history has those commands.
func (r *restored) run(t *testing.T, b build, accept func(facts) error) {
	t.Helper()
	published := facts{}
	if slices.Contains(r.recording.commands, "publish") {
		published = r.publish(t, b)
	}
	if !slices.Contains(r.recording.commands, "serve") {
		harness.Eventually(t, "the release's copies", func() error { return accept(published) })
		return
	}
	server := r.site.listen(t, b, r.flags()...)
	if !r.opening.readyLate {
		server.WaitReady(t)
	}
	server.awaitReads(t)
	server.Await(t, "the release's keys and clocks", func() error {
		observed := r.served(t, server)
		maps.Copy(observed, published)
		return accept(observed)
	})
	server.stop(t)
}

// publish returns the exit code of a single run, and what each file of the copies then says.
func (r *restored) publish(t *testing.T, b build) facts {
	t.Helper()
	got := r.site.command(b, append([]string{"publish"}, r.flags()...)...).Run(t)
	observed := facts{"publish": {fmt.Sprint("exit ", got.Code)}}
	files := os.DirFS(r.site.dir)
	check(t, fs.WalkDir(files, "public", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		observed.add(name, describeDocument(t, readFile(t, filepath.Join(r.site.dir, name)))...)
		return nil
	}))
	return observed
}

func describeDocument(t *testing.T, content []byte) []string {
	t.Helper()
	var document struct {
		Issuer  string
		JWKSURI string `json:"jwks_uri"`
		Keys    []struct{ Kid string }
	}
	check(t, json.Unmarshal(content, &document))
	if document.Issuer != "" {
		return []string{"issuer=" + document.Issuer, "jwks_uri=" + document.JWKSURI}
	}
	described := []string{fmt.Sprint("keys=", len(document.Keys))}
	for _, key := range document.Keys {
		described = append(described, key.Kid)
	}
	return described
}

// served returns each issuer's keys and their clocks, and the ETags of its documents.
func (r *restored) served(t *testing.T, server replica) facts {
	t.Helper()
	observed := facts{}
	status := server.status(t)
	if status.err() != nil {
		observed.add("/status", "has problems")
	}
	for _, issuer := range status.Issuers {
		observed.add(issuer.URL, fmt.Sprint("adopted=", issuer.Adopted))
		if issuer.ID != "" {
			observed.add(issuer.URL, "id="+issuer.ID)
		}
		for _, url := range append(issuer.AdditionalURLs, issuer.URL) {
			for _, path := range []string{discovery.ConfigurationPath, discovery.JWKSPath} {
				observed.add(url, path+" "+etagOrCode(harness.Get(t, server.client, url+path)))
			}
		}
		for _, key := range issuer.Keys {
			observed.add(issuer.URL+" "+key.Kid, r.describeKey(key)...)
		}
	}
	// A URL that no issuer has may answer 404 or an empty set, but never with a key.
	for _, url := range []string{blue, green, amber} {
		ids, _ := harness.KeyIDs(server.client, url+discovery.JWKSPath)
		if observed[url] == nil && len(ids) > 0 {
			observed.add(url, ids...)
		}
	}
	return observed
}

func etagOrCode(response harness.Response) string {
	if response.Code != http.StatusOK {
		return fmt.Sprint(response.Code)
	}
	return response.Header.Get("ETag")
}

func (r *restored) describeKey(key reportedKey) []string {
	described := []string{key.State, key.Algorithm}
	if len(key.Sources) > 0 && !r.opening.swapped {
		described = append(described, "sources="+strings.Join(key.Sources, ","))
	}
	described = append(described, r.describeClock("publishedSince", key.PublishedSince, "safeToSignFrom", key.SafeToSignFrom)...)
	return append(described, r.describeClock("droppedAt", key.DroppedAt, "retainedUntil", key.RetainedUntil)...)
}

// describeClock gives a time and the one that follows from it. A clock that this opening has started is only "new".
func (r *restored) describeClock(startName string, start time.Time, endName string, end time.Time) (described []string) {
	if start.After(r.began) && time.Until(start) < time.Minute {
		return []string{startName + "=new"}
	}
	for name, value := range map[string]time.Time{startName: start, endName: end} {
		if !value.IsZero() {
			described = append(described, name+"="+value.Format(time.RFC3339Nano))
		}
	}
	return described
}
