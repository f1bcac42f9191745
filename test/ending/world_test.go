package ending

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakecluster"
	"github.com/issuerdiscovery/issuer-discovery/test/memorystore"
)

const (
	removalDelay    = 40 * time.Second
	refreshInterval = time.Second
	// runInterval is the pause between the single runs of a publisher that doesn't watch.
	runInterval = 2 * time.Second
	// settleTime lets news go from one process to another and back.
	settleTime = 6 * time.Second
	// stagger keeps the processes' timers apart, so that the seed decides who writes first.
	stagger = 7 * time.Millisecond

	briefly        = removalDelay / 8
	beyondTheDelay = removalDelay + settleTime
)

// world is some clusters, and the fleets that publish their keys.
type world struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	began  time.Time
	diary  diary

	// hub has the Secrets, and store is shared by every process.
	hub   *fakecluster.Cluster
	store *memorystore.Store
	// watched is set if the processes follow the store with a watch, as they do ConfigMaps.
	watched bool
	fleets  []*deployment

	clusters []*cluster
	keysByID map[string]key
	revoked  keySet
	// removed has the entries that edits have taken out.
	removed []entry
	// names counts the names that have been made up.
	names int

	fates  map[subject]*fate
	copies map[string]*copySeen
	// isSettled is set while every process works, and has had the time to notice every change.
	isSettled bool
	// isDisturbed is set while a process, the store or the hub is down.
	isDisturbed bool
	isStoreDown bool
	// isShared is set while a URL lives only because some other process than the one that has lost it runs it.
	isShared bool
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
		watched:  seed%2 == 1,
		keysByID: map[string]key{},
		revoked:  keySet{},
		fates:    map[subject]*fate{},
		copies:   map[string]*copySeen{},
	}
	t.Cleanup(func() { w.stop(w.processes()...) })
	w.writeRevocations()
	first := fleetFile{entries: []entry{w.newEntry(), w.newEntry()}, template: w.newTemplate()}
	w.putSecret(w.newSecret(first.template.namespaces[0]))
	w.deploy(first)
	if w.oneIn(2) {
		w.deploy(fleetFile{entries: []entry{w.newEntry()}})
	}
	w.settle()
	return w
}

// diary says what has happened, for the message of a failure.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, string(line))
	return len(line), nil
}

func (d *diary) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.lines, "")
}

func (w *world) clock(t time.Time) string { return fmt.Sprintf("%.1fs", t.Sub(w.began).Seconds()) }

func (w *world) notef(format string, args ...any) {
	_, _ = fmt.Fprintf(&w.diary, "%7s %s\n", w.clock(time.Now()), fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	story := strings.ReplaceAll(w.diary.String(), w.dir, "")
	w.t.Fatalf("at %s, %s, after:\n%s", w.clock(time.Now()), fmt.Sprintf(format, args...), story)
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) newName(prefix string) string {
	w.names++
	return fmt.Sprint(prefix, w.names)
}

// story is something that happens to the world. It does nothing if the world has no place for it.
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
	s := pick(w, weighted...)
	w.notef("== %s", s.name)
	s.tell()
}

// pass lets time go by, and checks the promises on the way.
func (w *world) pass(d time.Duration) {
	longestPause := max(2*time.Second, d/20)
	end := time.Now().Add(d)
	for pause := 250 * time.Millisecond; time.Now().Before(end); pause = min(2*pause, longestPause) {
		time.Sleep(min(pause, time.Until(end)))
		synctest.Wait()
		w.check()
	}
}

// settle gives the processes the time to notice what has changed, and holds them to it from then on.
func (w *world) settle() {
	w.pass(settleTime)
	w.isSettled = true
	w.setDeadlines()
	w.check()
}

// apply makes a change, and returns at once.
func (w *world) apply(change func()) {
	w.isSettled = false
	change()
	w.updateFates()
	for _, p := range w.processes() {
		w.writeFile(p)
	}
}

// changeLive makes a change that every process sees as it runs.
func (w *world) changeLive(change func()) {
	w.apply(change)
	w.settle()
}

// change makes a change, often while something is down.
func (w *world) change(change func()) {
	switch w.random.IntN(12) {
	case 0, 1, 2:
		w.changeWhileStopped(change)
	case 3:
		w.changeInOutage("the store", w.setStoreDown, change)
	case 4:
		w.changeInOutage("the hub", w.hub.SetDown, change)
	default:
		w.changeLive(change)
	}
}

func (w *world) setStoreDown(down bool) {
	w.isStoreDown = down
	w.store.SetDown(down)
}

func (w *world) changeWhileStopped(change func()) {
	stopped := w.someProcesses()
	w.isDisturbed = true
	w.stop(stopped...)
	w.apply(change)
	// A process that is down for the whole delay can't object to another's mark.
	if w.oneIn(4) && !w.isShared {
		w.pass(beyondTheDelay)
	} else {
		w.pass(pick(w, time.Second, briefly))
	}
	w.start(stopped...)
	w.isDisturbed = false
	w.settle()
}

func (w *world) changeInOutage(what string, setDown func(bool), change func()) {
	w.notef("%s goes down", what)
	w.isDisturbed = true
	setDown(true)
	w.apply(change)
	w.pass(2 * time.Second)
	if w.oneIn(2) {
		w.restart(w.someProcesses()...)
	}
	w.pass(pick(w, time.Second, briefly, beyondTheDelay))
	w.notef("%s is back", what)
	setDown(false)
	w.isDisturbed = false
	w.pass(settleTime)
	w.settle()
}

// someProcesses returns at least one, in any order.
func (w *world) someProcesses() []*process {
	all := w.processes()
	w.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all[:1+w.random.IntN(len(all))]
}

// awaitEveryEnd waits until each URL that is gone is due to have ended.
func (w *world) awaitEveryEnd() {
	w.notef("== nothing more changes")
	last := time.Now().Add(beyondTheDelay)
	for _, f := range w.fates {
		if f.mustEndAt.After(last) {
			last = f.mustEndAt
		}
	}
	w.pass(time.Until(last))
}

// returnAfterAMonth has the issuers that have ended forgotten. Their copies stay as they are.
func (w *world) returnAfterAMonth() {
	w.notef("== everything is down for 31 days")
	for _, f := range w.fates {
		f.isForgotten = !f.mustEndAt.IsZero()
	}
	w.pause(31 * 24 * time.Hour)
}

// pause is the cheap way to let days go by.
func (w *world) pause(d time.Duration) {
	w.stop(w.processes()...)
	time.Sleep(d)
	// A mark that a replica had cleared is set only now.
	for _, f := range w.fates {
		if f.wasCleared && !f.isForgotten {
			f.mustEndAt = time.Time{}
		}
	}
	w.start(w.processes()...)
	w.settle()
}
