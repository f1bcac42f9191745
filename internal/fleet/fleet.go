// Package fleet starts, updates and stops issuers to match the configuration. For each it joins sources, keyring,
// stored state and handler.
//
// Call [New], then [Fleet.Start] with the first issuers, then [Fleet.Run]. Give each later change to [Fleet.Apply].
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/sources"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/loglimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/requestmetrics"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

// Config describes what a fleet's issuers have in common.
type Config struct {
	RefreshInterval time.Duration
	// MaxAge is as in discovery.Config, and not zero.
	MaxAge time.Duration
	Access discovery.Authorizer
	// RemovalDelay is how long after an edit has taken a URL away its issuer ends.
	RemovalDelay time.Duration
	// Stores has the most widely shared one last.
	Stores []state.Store
	// If Provider.Once is set, mirrors look at every replica in their one read.
	Provider record.Provider

	Registerer prometheus.Registerer
	// OmitIssuerMetrics leaves out the series that have an issuer label.
	OmitIssuerMetrics bool
	Logger            *slog.Logger
}

// Fleet is a changing set of issuers.
type Fleet struct {
	config     Config
	timing     ending.Timing
	builder    *sources.Builder
	requests   *requestmetrics.Metrics
	keyChanges *prometheus.CounterVec
	logLimit   loglimit.Limiter
	subscriber func(*Issuer)
	// gone is told of each issuer whose object has gone, and removalsChanged of any news for those that don't run.
	gone            func(*config.Issuer)
	removalsChanged func()

	// syncers parallels stores.
	stores      []state.Store
	syncers     state.Stores
	revocations *state.Revocations
	removals    *state.Table[record.Removal]
	copies      *state.Table[record.Copy]
	fleets      *state.Table[record.Fleet]
	seniority   *seniority
	foreign     foreignKeys
	histories   *state.Histories
	// recording is set once changes go into the histories.
	recording atomic.Bool
	// revocationEdits counts the changes of the shared list and of what is remembered as revoked.
	revocationEdits atomic.Uint64
	// restored is closed once every store has answered, or has been waited for long enough.
	restored chan struct{}
	// provisional is set while a store has never answered.
	provisional atomic.Bool
	assignQueue assignQueue

	// mu is held by whatever changes the issuers or their records. No request waits for it.
	mu      sync.Mutex
	records *state.Collection
	// awaitedStores counts the stores that are waited for. No stored record is assigned until it is 0.
	awaitedStores int
	// described has the issuer of each description that has been added, and entriesByID those of the entries that have an ID.
	described    map[*config.Issuer]*Issuer
	entriesByID  map[string]*Issuer
	sourceCounts sourceCounts
	// mentions lacks the records that are edited.
	mentions *index.Reverse[mention, *state.Entry]
	edited   sets.Set[*state.Entry]
	// members are the last list's.
	members []string
	// departures are yet to be marked. Those of missingObjects wait, by UID, until a list says what has become of them.
	departures     []ending.Departure
	missingObjects map[string]ending.Departure
	// removedHere has the names of the removals that this process has found for itself, and whether it had run the issuer.
	removedHere map[string]bool
	schedule    schedule
	// removedRoutes has the names of this fleet's removals, by route.
	removedRoutes *index.Reverse[config.Route, string]
	// lineages counts the issuers that have been made.
	lineages uint64
	// running is the context of Run, and nil outside it.
	running context.Context
	// applied is set once there has been an update.
	applied bool
	// startedAt is when the first update came, and appliedAt when the last one did.
	startedAt, appliedAt time.Time
	// pendingSince is when the present wait for templates' first lists began.
	pendingSince time.Time
	// stopping counts the issuers that have been stopped, and whose last read is yet to return.
	stopping sync.WaitGroup

	current atomic.Pointer[snapshot]
	ended   atomic.Pointer[endedRoutes]
	// ids are those under which the fleet is stored.
	ids    atomic.Pointer[[]string]
	input  atomic.Pointer[config.Input]
	shared atomic.Pointer[sharedList]
}

// New returns a fleet with no issuers.
func New(c Config) (*Fleet, error) {
	requests, err := requestmetrics.For(c.Registerer)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		config:          c,
		timing:          ending.Timing{RemovalDelay: c.RemovalDelay, RefreshInterval: c.RefreshInterval},
		builder:         sources.NewBuilder(sources.Options{Once: c.Provider.Once, HasStores: len(c.Stores) > 0}),
		requests:        requests,
		keyChanges:      newKeyChanges(),
		subscriber:      func(*Issuer) {},
		gone:            func(*config.Issuer) {},
		removalsChanged: func() {},
		described:       map[*config.Issuer]*Issuer{},
		entriesByID:     map[string]*Issuer{},
		sourceCounts:    sourceCounts{},
		mentions:        index.NewReverse[mention, *state.Entry](),
		edited:          sets.New[*state.Entry](),
		schedule:        schedule{removals: sets.New[string]()},
		removedRoutes:   index.NewReverse[config.Route, string](),
		missingObjects:  map[string]ending.Departure{},
		removedHere:     map[string]bool{},
		restored:        make(chan struct{}),
		assignQueue:     assignQueue{issuers: sets.New[*Issuer](), added: make(chan struct{}, 1)},
	}
	f.openStores()
	f.current.Store(new(snapshot).next())
	f.ended.Store(&endedRoutes{})
	f.ids.Store(new([]string))
	f.input.Store(&config.Input{Entries: &config.List{}})
	f.shared.Store(&sharedList{})
	if c.Registerer != nil {
		err = c.Registerer.Register(newCollector(f))
	}
	return f, err
}

// Subscribe has changed called for an issuer when it starts, when its keys may have changed, and when it has
// stopped. An issuer's successor starts before it stops. Call it once, before Start. changed must not block.
func (f *Fleet) Subscribe(changed func(*Issuer)) { f.subscriber = changed }

// Issuers returns those of the entries in their order, and then those of the objects by name. The first call after a change
// sorts them, so it is for reports. The caller must not change the slice.
func (f *Fleet) Issuers() []*Issuer { return f.current.Load().sorted() }

// Start applies the first update, and reads key files and stored state, so that the first answers are complete. It leaves
// remote sources to Run, so that no cluster holds it up. A store that doesn't answer is asked again until ctx is done.
func (f *Fleet) Start(ctx context.Context, update config.Update) {
	f.Apply(update)
	var reading errgroup.Group
	reading.SetLimit(4 * runtime.GOMAXPROCS(0))
	for _, issuer := range f.Issuers() {
		reading.Go(func() error {
			issuer.readKeyFiles(ctx)
			return nil
		})
	}
	_ = reading.Wait()
	f.connect(ctx)
}

// Run follows the sources and the stores until ctx is done.
func (f *Fleet) Run(ctx context.Context) {
	// The stores stop last, so that they see every change.
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stopStoring()
	for _, s := range f.syncers {
		background.Go(func() { s.Run(storing) })
	}
	background.Go(func() { f.builder.Run(ctx) })

	f.startRecording()
	f.startIssuers(ctx)
	defer f.stopIssuers()
	// The lists can be judged once the sources and the stores have had their chance to answer.
	audit := time.NewTimer(storeTimeout + time.Second)
	defer audit.Stop()
	if f.hasEveryAnswer() {
		audit.Reset(0)
	}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	logging := time.NewTicker(conflictInterval)
	defer logging.Stop()
	var conflicts map[*Issuer][]string
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.tick()
			f.correctHistories()
		case <-logging.C:
			conflicts = f.logConflicts(conflicts)
		case <-f.assignQueue.added:
			f.reassignNow()
		case <-audit.C:
			f.logAudit()
		}
	}
}

// hasEveryAnswer reports whether Start has found all the keys that the fleet has for now.
func (f *Fleet) hasEveryAnswer() bool {
	hasSilentSource := func(issuer *Issuer) bool { return len(issuer.silentSources()) > 0 }
	return !f.AwaitsStores() && f.input.Load().Pending == nil && !f.current.Load().has(hasSilentSource)
}

func (f *Fleet) startIssuers(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = ctx
	for _, issuer := range f.Issuers() {
		issuer.start(ctx)
	}
}

func (f *Fleet) stopIssuers() {
	defer f.stopping.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = nil
	for _, issuer := range f.Issuers() {
		issuer.stop()
	}
}

// RefreshEach reads each issuer's sources once and then calls then, so that an issuer waits for no other.
// It is for a caller that doesn't call Run. Failures are in each issuer's status.
// Any number of calls to then may run at once, so it must bound its own work.
func (f *Fleet) RefreshEach(ctx context.Context, issuers []*Issuer, then func(*Issuer)) {
	var followUps sync.WaitGroup
	defer followUps.Wait()
	var group errgroup.Group
	group.SetLimit(worklimit.MostReads)
	for _, issuer := range issuers {
		group.Go(func() error {
			err := issuer.keyring.Refresh(ctx)
			followUps.Go(func() {
				if issuer.awaitsRecord.Load() {
					f.assignQueue.add(issuer)
					f.reassignNow()
				}
				then(issuer)
			})
			return err
		})
	}
	_ = group.Wait()
}

// Ready returns nil once any issuer has keys, unless the input says otherwise. Until then it returns the cause.
func (f *Fleet) Ready() error {
	if f.AwaitsStores() {
		return errors.Join(append([]error{errAwaitsStores}, f.StoreProblems()...)...)
	}
	input := f.input.Load()
	if input.Awaited == nil && (input.MayBeEmpty || f.current.Load().has((*Issuer).Ready)) {
		return nil
	}
	causes := append([]error{cmp.Or(input.Awaited, errors.New("no keys have arrived yet"))}, input.ObjectErrors()...)
	issuers := f.Issuers()
	for _, issuer := range issuers[:min(len(issuers), 10)] {
		status := issuer.keyring.Status()
		causes = append(causes, status.Conflicts...)
		for _, source := range status.Sources {
			if source.Err == nil && source.Known && source.Reading.Keys.Len() == 0 {
				source.Err = fmt.Errorf("%s lists no keys", source.Name)
			}
			causes = append(causes, source.Err)
		}
	}
	return errors.Join(causes...)
}
