package ending

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/files"
	"github.com/issuerdiscovery/issuer-discovery/internal/provider/templates"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

// deployment is one fleet: a configuration file, and the server and the publisher that run it.
type deployment struct {
	name      string
	file      fleetFile
	processes []*process
	// removedTemplate is the one that an edit has taken out, if any.
	removedTemplate *template
}

// process is a server or a publisher, across its restarts.
type process struct {
	name       string
	deployment *deployment
	command    string
	// runsOnce is set for a publisher that is run again and again, as by a CronJob.
	runsOnce bool
	// older is the file of a replica that lags behind its deployment, and nil for any other.
	older *fleetFile
	// written is what its file on disk holds.
	written string

	// starts counts how often it has been started.
	starts int
	// stop is nil while the process is down.
	stop func()
	// issuers is nil unless it is a server.
	issuers *fleet.Fleet
}

func (p *process) file() fleetFile {
	if p.older != nil {
		return *p.older
	}
	return p.deployment.file
}

func (w *world) processes() (all []*process) {
	for _, d := range w.fleets {
		all = append(all, d.processes...)
	}
	return all
}

// addFleet returns one whose processes are yet to start.
func (w *world) addFleet(file fleetFile) *deployment {
	name := string(rune('A' + len(w.fleets)))
	d := &deployment{name: name, file: file}
	d.processes = []*process{
		{name: name + "-serve", deployment: d, command: record.Serve},
		{name: name + "-publish", deployment: d, command: record.Publish, runsOnce: w.oneIn(3)},
	}
	w.fleets = append(w.fleets, d)
	w.notef("%s is %v (single runs: %t)", name, file, d.processes[1].runsOnce)
	return d
}

func (w *world) deploy(file fleetFile) {
	var d *deployment
	w.apply(func() { d = w.addFleet(file) })
	w.start(d.processes...)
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

func (w *world) writeFile(p *process) {
	content := p.file().yaml(w.dir)
	if content != p.written {
		w.write(p.name+".yaml", content)
		p.written = content
	}
}

func (w *world) stop(processes ...*process) {
	for _, p := range processes {
		if p.stop != nil {
			w.isSettled = false
			w.notef("%s stops", p.name)
			p.stop()
			p.stop = nil
			time.Sleep(stagger)
		}
	}
}

func (w *world) start(processes ...*process) {
	for _, p := range processes {
		w.isSettled = false
		w.notef("%s starts", p.name)
		p.starts++
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		for _, work := range w.workersOf(ctx, p) {
			running.Go(func() { work(ctx) })
		}
		p.stop = func() {
			cancel()
			running.Wait()
		}
		time.Sleep(stagger)
	}
}

func (w *world) restart(processes ...*process) {
	w.stop(processes...)
	w.start(processes...)
}

// workersOf starts a process as its command does, and returns what it runs from then on.
func (w *world) workersOf(ctx context.Context, p *process) []func(context.Context) {
	if p.runsOnce {
		return []func(context.Context){func(ctx context.Context) { w.runAgainAndAgain(ctx, p) }}
	}
	r := w.prepare(p)
	if err := r.list.Errors(); err != nil {
		w.failf("%s can't start: %v", p.name, err)
	}
	var workers []func(context.Context)
	if p.command == record.Serve {
		p.issuers = r.issuers
	} else {
		workers = append(workers, r.publisher.Watch(r.issuers, refreshInterval).Run)
	}
	r.start(ctx)
	return append(workers,
		r.issuers.Run,
		r.objects.Run,
		func(ctx context.Context) { r.file.Run(ctx, r.objects.Apply) },
		func(ctx context.Context) { r.revoked.Run(ctx, r.issuers.Revoke) },
	)
}

func (w *world) runAgainAndAgain(ctx context.Context, p *process) {
	for ctx.Err() == nil {
		w.runOnce(ctx, p)
		select {
		case <-ctx.Done():
		case <-time.After(runInterval):
		}
	}
}

func (w *world) runOnce(ctx context.Context, p *process) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := w.prepare(p)
	if r.list.Errors() != nil {
		return
	}
	publish.NoteGone(r.issuers)
	r.start(ctx)
	r.issuers.AwaitStores(ctx)
	r.objects.Once(ctx)
	report, _ := r.publisher.Once(ctx, r.issuers) // It fails only if it is interrupted.
	for _, result := range report.Copies {
		if result.State != publish.Current {
			r.logger.Info("a single run", "result", result)
		}
	}
}

// run is the parts of one process, from its start to its exit.
type run struct {
	issuers   *fleet.Fleet
	publisher *publish.Publisher
	file      *files.Configuration
	list      config.List
	objects   *templates.Provider
	revoked   *files.Revocations
	logger    *slog.Logger
}

func (w *world) prepare(p *process) run {
	r := run{logger: w.loggerOf(p)}
	var rule config.Rule
	if p.command == record.Publish {
		r.publisher = publish.New(publish.Config{})
		rule = r.publisher.Rule
	}
	r.file = &files.Configuration{Path: w.path(p.name + ".yaml"), Rule: rule, Interval: refreshInterval, Logger: r.logger}
	r.list, _ = r.file.Load()
	r.revoked = &files.Revocations{Paths: []string{w.path("revoked")}, Interval: refreshInterval, Logger: r.logger}
	r.issuers = testkeys.Must(fleet.New(fleet.Config{
		RefreshInterval: refreshInterval,
		MaxAge:          time.Minute,
		Access:          discovery.AllowAll,
		RemovalDelay:    removalDelay,
		Stores:          []state.Store{w.openStore()},
		// Every pod mounts its file at the same path.
		Provider: record.Provider{Command: p.command, File: "/etc/fleet.yaml", Once: p.runsOnce},
		Logger:   r.logger,
	}))
	r.objects = templates.New(templates.Config{Connect: w.hub.Connect, Rule: rule, Fleet: r.issuers, Logger: r.logger})
	return r
}

func (r run) start(ctx context.Context) {
	r.issuers.Revoke(testkeys.Must(r.revoked.Load()), nil)
	r.issuers.Start(ctx, r.objects.Load(r.list))
}

func (w *world) loggerOf(p *process) *slog.Logger {
	if !*withLogs {
		return slog.New(slog.DiscardHandler)
	}
	shorten := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.String(p.name, w.clock(a.Value.Time()))
		}
		return a
	}
	return slog.New(slog.NewTextHandler(&w.diary, &slog.HandlerOptions{ReplaceAttr: shorten}))
}

// addReplica returns one of a process, which is yet to start and keeps a file whatever the deployment's becomes.
func (w *world) addReplica(of *process, file fleetFile) *process {
	replica := &process{name: of.name + "-replica", deployment: of.deployment, command: of.command, older: &file}
	w.notef("%s has %v", replica.name, file)
	w.apply(func() { of.deployment.processes = append(of.deployment.processes, replica) })
	return replica
}

func (w *world) dropReplica(replica *process) {
	w.stop(replica)
	d := replica.deployment
	w.apply(func() { d.processes = slices.DeleteFunc(d.processes, func(p *process) bool { return p == replica }) })
}

func (w *world) openStore() state.Store {
	if w.watched {
		return w.store.Watched()
	}
	return w.store
}
