package history

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
	"github.com/issuerdiscovery/issuer-discovery/test/memorystore"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const (
	origin          = "https://oidc.example/"
	refreshInterval = time.Second
	removalDelay    = 40 * time.Second
	sampleInterval  = 500 * time.Millisecond
	// lag is the time that a change takes to show at both replicas.
	lag = 3 * time.Second
	// entries is how many of the clusters are entries of the file. The others are Secrets.
	entries = 2
)

// world is some clusters, and two replicas that serve their keys.
type world struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	began  time.Time
	story  []string

	hub      *fakecluster.Cluster
	store    *memorystore.Store
	replicas []*replica

	clusters []*cluster
	keys     int
	revoked  sets.Set[string]
	// urls are all that any issuer may ever have.
	urls    []string
	samples map[string][]sample
}

type cluster struct {
	name string
	// file is empty for a Secret.
	file         string
	listed, ever []jwks.Key
	retention    time.Duration
	hasAlias     bool
	isAbsent     bool
}

type replica struct {
	name    string
	issuers *fleet.Fleet
	// stop is nil while it is down.
	stop func()
}

func newWorld(t *testing.T, seed uint64) *world {
	dir := t.TempDir()
	w := &world{
		t:        t,
		random:   rand.New(rand.NewPCG(seed, 0)),
		dir:      dir,
		began:    time.Now(),
		hub:      fakecluster.New(),
		store:    memorystore.New(filepath.Join(dir, "state")),
		replicas: []*replica{{name: "one"}, {name: "two"}},
		clusters: []*cluster{{name: "blue", file: "blue"}, {name: "green", file: "green", retention: time.Hour}, {name: "red"}},
		revoked:  sets.New[string](),
		samples:  map[string][]sample{},
	}
	for _, c := range w.clusters {
		c.listed = []jwks.Key{w.newKey(c)}
		w.writeKeys(c)
	}
	w.urls = []string{origin + "blue", origin + "blue-alias", origin + "green", origin + "green-alias", origin + "team/red"}
	w.writeConfiguration()
	w.writeRevocations()
	for _, r := range w.replicas {
		t.Cleanup(func() { w.stop(r) })
		w.start(r)
	}
	w.pass(lag)
	return w
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) clock(t time.Time) string { return fmt.Sprintf("%.1fs", t.Sub(w.began).Seconds()) }

func (w *world) notef(format string, args ...any) {
	w.story = append(w.story, w.clock(time.Now())+" "+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(w.story, "\n"))
}

// pass lets time go by, and notes what is served on the way.
func (w *world) pass(d time.Duration) {
	for range d / sampleInterval {
		time.Sleep(sampleInterval)
		synctest.Wait()
		w.look()
	}
}

// newKey has a short ID, for the messages of failures.
func (w *world) newKey(c *cluster) jwks.Key {
	w.keys++
	key := testkeys.Named(fmt.Sprint("key", w.keys), w.keys)
	c.ever = append(c.ever, key)
	return key
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

// write renames the file into place.
func (w *world) write(name, content string) {
	err := os.WriteFile(w.path("new"), []byte(content), 0o600)
	if err == nil {
		err = os.Rename(w.path("new"), w.path(name))
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) writeKeys(c *cluster) {
	w.notef("%s lists %v (absent: %t)", c.name, testkeys.IDs(testkeys.Set(c.listed...)), c.isAbsent)
	switch {
	case c.file != "":
		w.write(c.file, testkeys.JWKS(c.listed...))
	case c.isAbsent:
		w.hub.Delete("team", c.name)
	default:
		w.hub.Put("team", c.name, []byte(testkeys.JWKS(c.listed...)), "")
	}
}

func (w *world) writeRevocations() {
	w.notef("the list revokes %v", sets.List(w.revoked))
	w.write("revoked", "# Revoked keys\n"+strings.Join(sets.List(w.revoked), "\n"))
}

// writeConfiguration gives one replica the file a second after the other, as the kubelet may.
func (w *world) writeConfiguration() {
	var issuers []string
	for _, c := range w.clusters[:entries] {
		fields := fmt.Sprintf("id: %s, url: %s, keyRetention: %s, sources: [{file: {path: %s}}]", c.name, origin+c.name, c.retention, c.file)
		if c.hasAlias {
			fields += ", additionalURLs: [" + origin + c.name + "-alias]"
		}
		if !c.isAbsent {
			issuers = append(issuers, "{"+fields+"}")
		}
	}
	w.notef("the entries are %s", issuers)
	content := "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers: [" + strings.Join(issuers, ", ") + "]\n" +
		"issuerTemplates: [{objects: {kind: Secret, key: key}, url: '" + origin + "{namespace}/{name}', keyRetention: 10s}]\n"
	for _, n := range w.random.Perm(len(w.replicas)) {
		w.write(w.replicas[n].name+".yaml", content)
		w.pass(pick(w, 0, time.Second))
	}
}

func (w *world) start(r *replica) {
	w.notef("%s starts", r.name)
	logger := slog.New(slog.DiscardHandler)
	r.issuers = testkeys.Must(fleet.New(fleet.Config{
		RefreshInterval: refreshInterval,
		MaxAge:          time.Minute,
		Access:          discovery.AllowAll,
		RemovalDelay:    removalDelay,
		Stores:          []state.Store{w.store},
		Provider:        record.Provider{Command: record.Serve, File: "/etc/fleet.yaml"},
		Logger:          logger,
	}))
	file := &files.Configuration{Path: w.path(r.name + ".yaml"), Interval: refreshInterval, Logger: logger}
	revoked := &files.Revocations{Paths: []string{w.path("revoked")}, Interval: refreshInterval, Logger: logger}
	objects := templates.New(templates.Config{Connect: w.hub.Connect, Fleet: r.issuers, Logger: logger})
	list, _ := file.Load()
	if err := list.Errors(); err != nil {
		w.failf("%s can't start: %v", r.name, err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	r.issuers.Revoke(testkeys.Must(revoked.Load()), nil)
	r.issuers.Start(ctx, objects.Load(list))
	var running sync.WaitGroup
	running.Go(func() { r.issuers.Run(ctx) })
	running.Go(func() { objects.Run(ctx) })
	running.Go(func() { file.Run(ctx, objects.Apply) })
	running.Go(func() { revoked.Run(ctx, r.issuers.Revoke) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	// This keeps the replicas' timers apart, so that the seed decides which is first.
	w.pass(sampleInterval)
	time.Sleep(137 * time.Millisecond)
}

func (w *world) stop(r *replica) {
	if r.stop != nil {
		w.notef("%s stops", r.name)
		r.stop()
		r.stop = nil
	}
}
