package fleet

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/sources"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/loglimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/requestmetrics"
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
	subscribers

	// What requests read, with no lock.
	current atomic.Pointer[snapshot]
	ended   atomic.Pointer[endedRoutes]
	input   atomic.Pointer[config.Input]
	shared  atomic.Pointer[sharedList]
	// ids are those under which the fleet is stored.
	ids atomic.Pointer[[]string]

	storedState
	assignQueue assignQueue
	foreign     foreignKeys
	// recording is set once changes go into the histories.
	recording atomic.Bool
	// revocationEdits counts the changes of the shared list and of what is remembered as revoked.
	revocationEdits atomic.Uint64
	// stopping counts the issuers that have been stopped, and whose last read is yet to return.
	stopping sync.WaitGroup

	// mu is held by whatever changes the issuers or their records, and guards the rest. No request waits for it.
	mu sync.Mutex
	// running is the context of Run, and nil outside it.
	running context.Context
	applyState
	recordState
	removalState
}

// subscribers are how publish hears of changes.
type subscribers struct {
	onChange func(*Issuer)
	// onGone is told of each issuer whose object has gone, and onRemovals of any news for those that don't run.
	onGone     func(*config.Issuer)
	onRemovals func()
}

// New returns a fleet with no issuers.
func New(c Config) (*Fleet, error) {
	requests, err := requestmetrics.For(c.Registerer)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		config:       c,
		timing:       ending.Timing{RemovalDelay: c.RemovalDelay, RefreshInterval: c.RefreshInterval},
		builder:      sources.NewBuilder(sources.Options{Once: c.Provider.Once, HasStores: len(c.Stores) > 0}),
		requests:     requests,
		keyChanges:   newKeyChanges(),
		subscribers:  subscribers{onChange: func(*Issuer) {}, onGone: func(*config.Issuer) {}, onRemovals: func() {}},
		assignQueue:  assignQueue{issuers: sets.New[*Issuer](), added: make(chan struct{}, 1)},
		applyState:   applyState{described: map[*config.Issuer]*Issuer{}, entriesByID: map[string]*Issuer{}, sourceCounts: sourceCounts{}},
		recordState:  recordState{mentions: index.NewReverse[mention, *state.Entry](), edited: sets.New[*state.Entry]()},
		removalState: newRemovalState(),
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
func (f *Fleet) Subscribe(changed func(*Issuer)) { f.onChange = changed }

// Issuers returns those of the entries in their order, and then those of the objects by name. The first call after a change
// sorts them, so it is for reports. The caller must not change the slice.
func (f *Fleet) Issuers() []*Issuer { return f.current.Load().sorted() }
