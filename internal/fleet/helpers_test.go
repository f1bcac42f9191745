package fleet

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const blue, green = "https://oidc.example/blue", "https://oidc.example/green"

var servingFile = record.Provider{Command: "serve", File: "fleet.yaml"}

// running is a fleet at work on the files of one directory.
type running struct {
	*Fleet
	t        *testing.T
	dir      string
	registry *prometheus.Registry
	stop     func()
	log      harness.Buffer
	// These are optional. templates is the YAML of issuerTemplates.
	cluster   *fakecluster.Cluster
	templates string
	rule      config.Rule
	changed   func(*Issuer)
}

func newRunning(t *testing.T) *running { return &running{t: t, dir: t.TempDir()} }

func (r *running) path(name string) string { return filepath.Join(r.dir, name) }

func (r *running) write(name string, content []byte) { harness.ReplaceFile(r.t, r.path(name), content) }

func (r *running) remove(name string) {
	if err := os.Remove(r.path(name)); err != nil {
		r.t.Fatal(err)
	}
}

// key writes a new key to a file.
func (r *running) key(name string) *harness.Key {
	key := harness.ECKey(r.t)
	r.write(name, key.PublicPEM)
	return key
}

// configure writes the configuration file. Each entry is the inside of a YAML flow mapping.
func (r *running) configure(entries ...string) { r.write("fleet.yaml", r.configuration(entries...)) }

func (r *running) configuration(entries ...string) []byte {
	return append(configuration(entries...), "issuerTemplates: ["+r.templates+"]\n"...)
}

func configuration(entries ...string) []byte {
	content := []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n")
	for _, entry := range entries {
		content = append(content, "- {"+entry+"}\n"...)
	}
	return content
}

func fromFile(url, name string) string {
	return fmt.Sprintf("url: %q, sources: [{file: {path: %s}}]", url, name)
}

func (r *running) startFile(c Config) {
	r.t.Helper()
	file := &files.Configuration{Path: r.path("fleet.yaml"), Rule: r.rule, Interval: 10 * time.Second, Logger: r.logger()}
	list, _ := file.Load()
	if err := list.Errors(); err != nil {
		r.t.Fatal(err)
	}
	c.Provider = cmp.Or(c.Provider, servingFile)
	r.create(c)
	objects := templates.New(templates.Config{Connect: r.cluster.Connect, Rule: r.rule, Fleet: r.Fleet, Logger: r.logger()})
	r.run(objects.Load(list), objects.Run, func(ctx context.Context) { file.Run(ctx, objects.Apply) })
}

// startFlags starts the issuer of flags.
func (r *running) startFlags(c Config, issuer config.Issuer) error {
	issuer.AnyHost = true
	c.Provider = record.Provider{Command: "serve"}
	r.create(c)
	r.run(config.List{Issuers: []*config.Issuer{&issuer}}.Update())
	err := r.Issuers()[0].CheckStart()
	if err != nil {
		r.stop()
	}
	return err
}

func (r *running) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&r.log, nil)) }

func (r *running) create(c Config) {
	r.registry = prometheus.NewPedanticRegistry()
	c.MaxAge = time.Minute
	c.Access = discovery.AllowAll
	c.Registerer = r.registry
	c.Logger = r.logger()
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 10*time.Second)
	c.RemovalDelay = cmp.Or(c.RemovalDelay, time.Hour)
	var err error
	r.Fleet, err = New(c)
	if err != nil {
		r.t.Fatal(err)
	}
	if r.changed != nil {
		r.Subscribe(r.changed)
	}
}

// run also follows the file "revoked", if there is one.
func (r *running) run(first config.Update, workers ...func(context.Context)) {
	revoked := &files.Revocations{Paths: []string{r.path("revoked")}, Interval: r.config.RefreshInterval, Logger: r.config.Logger}
	if ids, err := revoked.Load(); err == nil {
		r.Revoke(ids, nil)
		workers = append(workers, func(ctx context.Context) { revoked.Run(ctx, r.Revoke) })
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	r.Start(ctx, first)
	var done sync.WaitGroup
	for _, work := range append(workers, r.Run) {
		done.Go(func() { work(ctx) })
	}
	f := r.Fleet
	r.stop = func() {
		cancel()
		done.Wait()
		if err := checkIndexes(f); err != nil {
			r.t.Error(err)
		}
	}
	r.t.Cleanup(r.stop)
}

func (r *running) stored() Config {
	return Config{Stores: []state.Store{state.Directory(r.path("state"))}}
}

func (r *running) get(url string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.ServeHTTP(response, httptest.NewRequest(http.MethodGet, url, nil))
	return response
}

// serves returns an error unless the issuer publishes exactly the keys.
func (r *running) serves(issuer string, keys ...*harness.Key) error {
	response := r.get(issuer + route.JWKSPath)
	reading, err := jwks.ParseRemote(response.Body.Bytes())
	if err != nil {
		return fmt.Errorf("%s answers %d", issuer, response.Code)
	}
	var got, want []string
	for _, key := range reading.Keys.Keys() {
		got = append(got, key.ID())
	}
	for _, key := range keys {
		want = append(want, key.ID)
	}
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s publishes %q, want %q", issuer, got, want)
	}
	return nil
}

func (r *running) expect(issuer string, keys ...*harness.Key) {
	r.t.Helper()
	if err := r.serves(issuer, keys...); err != nil {
		r.t.Error(err)
	}
}

func (r *running) expectCode(url string, code int) {
	r.t.Helper()
	if got := r.get(url).Code; got != code {
		r.t.Errorf("%s answers %d, want %d", url, got, code)
	}
}

func (r *running) metrics() string {
	families, err := r.registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	var lines strings.Builder
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			lines.WriteString(family.GetName())
			for _, label := range metric.GetLabel() {
				lines.WriteString(" " + label.GetValue())
			}
			fmt.Fprintf(&lines, " = %v\n", metric.GetGauge().GetValue()+metric.GetCounter().GetValue())
		}
	}
	return lines.String()
}

func expectIn(t *testing.T, whole string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(whole, part) {
			t.Errorf("%q is missing from:\n%s", part, whole)
		}
	}
}
