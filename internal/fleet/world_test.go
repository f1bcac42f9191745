package fleet

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
)

const (
	// lookInterval is how often a process lists its stores.
	lookInterval = time.Second
	// settleTime lets news go from one replica to the other and back.
	settleTime = 3500 * time.Millisecond
	// stagger keeps the processes' timers apart, so that the seed decides who writes first.
	stagger = 7 * time.Millisecond
)

// world is key files, Secrets and a configuration, and four fleets that get the same changes in different ways.
type world struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	hub    *fakecluster.Cluster
	// diary says what has happened, for the message of a failure.
	diary []string

	// live has no store and never restarts. restarted is stopped for every change.
	live, restarted *process
	// replicas share a store, and the second also has one of its own. Their lists differ.
	replicas  []*process
	processes []*process

	// file is the newest version of the configuration, and removed has the entries that edits have taken out.
	file    fleetFile
	removed []entry
	// files has the keys that each source answers with, and paths every key file that has ever existed.
	files map[string][]key
	paths []string
	// secrets are by namespace and name.
	secrets   map[string]entry
	clusters  []*cluster
	keysByID  map[string]key
	unrevoked keySet
	// answers has the keys in each body that has been served.
	answers map[string]keySet
	// names counts the ids and mistyped paths that have been made up.
	names int
}

// process is a server, across its restarts.
type process struct {
	*running
	name   string
	site   *site
	stores []state.Store
	// late is the store that was down at the last start, if any was.
	late *lateStore
	file fleetFile
	// lags is set while the other replica has a newer file.
	lags bool
	list *revocationList
	// written has the content of the process's own files.
	written map[string]string
	shown   map[*cluster]*shown
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t:         t,
		random:    rand.New(rand.NewPCG(seed, 0)),
		dir:       t.TempDir(),
		hub:       fakecluster.New(),
		files:     map[string][]key{},
		secrets:   map[string]entry{},
		keysByID:  map[string]key{},
		unrevoked: keySet{},
		answers:   map[string]keySet{},
	}
	store := func(name string) state.Store { return newMemoryStore(filepath.Join(w.dir, name+".state")) }
	shared := newMemoryStore(filepath.Join(w.dir, "shared.state"))
	w.live = w.newProcess("live")
	w.restarted = w.newProcess("restarted", store("restarted"))
	w.restarted.list = w.live.list
	w.replicas = []*process{w.newProcess("replica-a", shared.Watched()), w.newProcess("replica-b", store("local"), shared)}
	w.processes = append([]*process{w.live, w.restarted}, w.replicas...)
	for _, together := range [][]*process{{w.live}, {w.restarted}, w.replicas} {
		s := &site{processes: together, certain: sets.New[ban](), possible: sets.New[ban]()}
		for _, p := range together {
			p.site = s
		}
	}

	w.file.namespace = namespaces[0]
	for _, url := range entryURLs[:2] {
		w.file.entries = append(w.file.entries, w.newEntry(url))
	}
	w.putSecret(w.newSecret(w.file.namespace, secretNames[0]), w.newKey())
	w.notef("the first file is %v", w.file)
	for _, p := range w.processes {
		p.file = w.file
		w.writeFiles(p)
		w.start(p, 0)
		pass(stagger)
	}
	w.observe()
	pass(settleTime)
	w.checkSettled()
	return w
}

func (w *world) newProcess(name string, stores ...state.Store) *process {
	r := &running{t: w.t, dir: filepath.Join(w.dir, name), cluster: w.hub}
	err := os.MkdirAll(r.dir, 0o700)
	if err != nil {
		w.t.Fatal(err)
	}
	return &process{
		running: r,
		name:    name,
		stores:  stores,
		list:    &revocationList{},
		written: map[string]string{},
		shown:   map[*cluster]*shown{},
	}
}

func (w *world) notef(format string, args ...any) {
	w.diary = append(w.diary, "    "+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(w.diary, "\n"))
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// story is something that happens to a fleet. It does nothing if the world has no place for it.
type story struct {
	name   string
	weight int
	tell   func()
}

func (w *world) tellOneOf(stories []story) {
	var weighted []story
	for _, s := range stories {
		weighted = append(weighted, slices.Repeat([]story{s}, s.weight)...)
	}
	s := pick(w, weighted)
	w.diary = append(w.diary, s.name)
	s.tell()
}

// replace leaves a file alone if it has the content already.
func (p *process) replace(name, content string) {
	old, exists := p.written[name]
	if !exists || old != content {
		p.write(name, []byte(content))
		p.written[name] = content
	}
}

func (w *world) writeFiles(p *process) {
	p.replace("fleet.yaml", p.file.yaml(p.list, "24h"))
	p.replace("revoked", p.list.file())
}

// start has one of the stores down for the first while, unless that is 0.
func (w *world) start(p *process, outage time.Duration) {
	stores := slices.Clone(p.stores)
	p.late = nil
	if outage > 0 {
		n := w.random.IntN(len(stores))
		p.late = &lateStore{Store: stores[n], from: time.Now(), until: time.Now().Add(outage), stalls: w.oneIn(2)}
		stores[n] = p.late
		w.notef("%s can't list its store %d for %s (stalls: %t)", p.name, n, outage, p.late.stalls)
	}
	p.startFile(Config{Stores: stores, RefreshInterval: lookInterval})
}

// step is one change, and how the processes come to see it.
type step struct {
	change func()
	// stopped are down during the change. Their stores may be late when they start again.
	stopped []*process
	// outage is how long a store of each is down. If it is 0, a few are down for a few seconds.
	outage time.Duration
	// write replaces writeFiles.
	write func(*process)
	// patience is added to the time to settle.
	patience time.Duration
}

// change makes a change that some processes see live, and the others at a start.
func (w *world) change(change func()) { w.take(step{change: change, stopped: w.someToRestart()}) }

func (w *world) someToRestart() []*process {
	some := []*process{w.restarted}
	for _, p := range w.replicas {
		if w.oneIn(3) {
			some = append(some, p)
		}
	}
	w.random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
	return some
}

// take makes a step, and checks the promises all the way until the fleets have settled.
func (w *world) take(s step) {
	before := w.allPromises()
	for _, p := range s.stopped {
		p.stop()
		if p != w.restarted {
			w.notef("%s stops", p.name)
		}
	}
	// On the fake clock, a read before the change and one after it could otherwise have the same time.
	pass(time.Millisecond)
	wasRollingOut := w.isRollingOut()
	if s.change != nil {
		s.change()
	}
	for n, p := range w.replicas {
		other := w.replicas[1-n]
		// A process marks the entries that it lacks at its start, and at an edit.
		otherMarks := slices.Contains(s.stopped, other) || !wasRollingOut
		if slices.Contains(s.stopped, p) && otherMarks {
			w.noteMarks(p, other)
		}
	}
	standing := w.allPromises()
	w.observe()
	meanwhile := map[*process]promises{}
	for _, p := range w.processes {
		meanwhile[p] = during(before[p], standing[p], w.promisesOf(p))
		if s.write == nil {
			w.writeFiles(p)
		} else {
			s.write(p)
		}
	}

	var longest time.Duration
	for _, p := range s.stopped {
		outage := s.outage
		if outage == 0 && w.oneIn(10) {
			outage = pick(w, []time.Duration{time.Second, 4 * time.Second})
		}
		longest = max(longest, outage)
		w.start(p, outage)
		w.checkMeanwhile(p, meanwhile[p])
		pass(stagger)
	}
	end := time.Now().Add(longest + s.patience + settleTime)
	for pause := 50 * time.Millisecond; time.Now().Before(end); pause = min(2*pause, time.Second) {
		pass(min(pause, time.Until(end)))
		for _, p := range w.processes {
			w.checkMeanwhile(p, meanwhile[p])
		}
	}
	w.checkSettled()
}

func (w *world) allPromises() map[*process]promises {
	all := map[*process]promises{}
	for _, p := range w.processes {
		all[p] = w.promisesOf(p)
	}
	return all
}
