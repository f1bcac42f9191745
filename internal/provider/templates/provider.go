// Package templates makes an issuer of each Secret or ConfigMap that a template selects. Call [New], Load the first
// list of issuers and templates, and Run. Give the provider each later list with Apply.
//
// An object passes through these files:
//
//   - reflector.go lists and watches the cluster.
//   - content.go keeps the object's public keys and revocations, and drops the rest.
//   - watch.go holds the objects of one template, and quota.go bounds those of each namespace.
//   - compose.go gives each changed object an issuer or a refusal, and gone.go says why one has gone.
//   - faults.go and events.go tell the object's owner what is wrong.
package templates

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/loglimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	// Changes are gathered for minBatch, and applied together. If the fleet is slow to apply them, that grows to maxBatch.
	minBatch = 20 * time.Millisecond
	maxBatch = 500 * time.Millisecond
	// resyncInterval is how often to look for records that another replica has left behind, and for Events that are due.
	resyncInterval = 10 * time.Second
	// onceTimeout is how long a single run waits for its lists.
	onceTimeout = time.Minute
)

// Fleet is what the changes of the issuers are given to.
type Fleet interface {
	Apply(config.Update)
	// Remembered returns the records of the objects that have no issuer now.
	Remembered() []record.Claim
	// AnnotationWarnings returns what is doubtful in an object's revocations.
	AnnotationWarnings(uid string) []string
}

// Config configures [Provider].
type Config struct {
	// Connect makes no network call. It is called only if there is a template, and again after it has failed.
	Connect func() (corev1client.CoreV1Interface, error)
	// Rule, if set, may refuse an object's issuer.
	Rule   config.Rule
	Fleet  Fleet
	Logger *slog.Logger
}

// Provider tells a fleet what changes among the issuers of a list, and those of the objects that its templates select.
type Provider struct {
	Config
	changed  chan struct{}
	events   *events
	logLimit loglimit.Limiter

	// connecting is the lock of client. It is a channel, so that testing/synctest sees a goroutine that waits for it as blocked.
	connecting chan struct{}
	client     corev1client.CoreV1Interface
	lists      *rate.Limiter

	mu sync.Mutex
	// runCtx is the context of Run or Once.
	runCtx context.Context
	// entries is a list without its templates, until the fleet has had it. claims are the entries', if there is a template.
	entries *config.List
	claims  *config.Claims
	// watches are in the order of their templates. A watch of all namespaces is in byNamespace under "", and under every other key.
	watches     []*watch
	byNamespace map[string][]*watch
	changes     changes
	// input, placed and refusals are as the fleet was last told.
	input    config.Input
	placed   map[objectName]*placed
	refusals map[objectName]refusal
	// resyncAt is when to look at the records and the watches again, and reportAt at the faults of every object.
	resyncAt, reportAt time.Time
	// readyBy is when the server stops waiting for its first lists.
	readyBy time.Time
	// recordSeen is when each of the records that the fleet remembers was first seen, by UID.
	recordSeen map[string]time.Time
}

// New returns a provider with no templates.
func New(c Config) *Provider {
	return &Provider{
		Config:     c,
		changed:    make(chan struct{}, 1),
		connecting: make(chan struct{}, 1),
		lists:      rate.NewLimiter(listsPerSecond, listBurst),
		events:     newEvents(c.Logger),
		changes:    changes{objects: sets.New[objectName]()},
		input:      config.Input{Entries: &config.List{}},
		placed:     map[objectName]*placed{},
		refusals:   map[objectName]refusal{},
	}
}

// Load takes the first list, and returns what the fleet is to start with.
func (p *Provider) Load(list config.List) config.Update {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setList(list)
	if len(p.watches) > 0 {
		p.readyBy = time.Now().Add(readyTimeout)
	}
	update, _ := p.compose()
	return update
}

// Apply takes a later list. It waits for no cluster, so it can't hold up a revocation.
func (p *Provider) Apply(list config.List) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setList(list)
	p.apply()
	p.startWatches()
	// The objects that the edit has left out have records now.
	p.changes.watches = true
	p.signal()
}

// setList has every object looked at again, since an entry or another template may now have what it had.
func (p *Provider) setList(list config.List) {
	isTemplate := func(i *config.Issuer) bool { return i.Objects != nil }
	var templates []*config.Issuer
	for _, issuer := range list.Issuers {
		if isTemplate(issuer) {
			templates = append(templates, issuer)
		}
	}
	if len(templates) > 0 {
		list.Issuers = slices.DeleteFunc(slices.Clone(list.Issuers), isTemplate)
		p.claims = new(config.NewClaims(list.Issuers, p.Rule))
	} else {
		p.claims = nil
	}
	p.entries = &list
	p.input.Templates = templates
	p.replaceWatches(templates)
	for name := range p.placed {
		p.changes.objects.Insert(name)
	}
}

// connect gives all watches one client, however many start at once.
func (p *Provider) connect() (corev1client.CoreV1Interface, error) {
	p.connecting <- struct{}{}
	defer func() { <-p.connecting }()
	if p.client != nil {
		return p.client, nil
	}
	client, err := p.Connect()
	if err != nil {
		return nil, err
	}
	p.client = client
	return client, nil
}

func (p *Provider) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *Provider) start(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runCtx = ctx
	p.remembered()
	p.changes.watches = true
	p.startWatches()
}

// Run follows the objects until ctx is done. The fleet must have started.
func (p *Provider) Run(ctx context.Context) {
	// Nothing waits for it, since a credential plugin may hang.
	go p.events.run(ctx, p.connect)
	p.start(ctx)
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-p.changed:
		case <-time.After(pause):
		}
		start := time.Now()
		pause = p.update()
		time.Sleep(min(max(4*time.Since(start), minBatch), maxBatch))
	}
}

// update returns how soon time alone may change something.
func (p *Provider) update() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.apply()
	if !time.Now().Before(p.reportAt) {
		p.reportAt = time.Now().Add(resyncInterval)
		for _, o := range p.placed {
			p.report(o)
		}
		p.events.wake()
	}
	return min(time.Until(p.resyncAt), time.Until(p.reportAt))
}

func (p *Provider) apply() {
	update, changed := p.compose()
	p.Fleet.Apply(update)
	for _, o := range changed {
		p.report(o)
	}
}

// Once gives the fleet the objects as they are now, for a caller that doesn't call Run. It writes no Event.
func (p *Provider) Once(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, onceTimeout)
	defer cancel()
	p.start(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && slices.ContainsFunc(p.watches, (*watch).awaitsFirstList) {
		p.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-p.changed:
		}
		p.mu.Lock()
	}
	for _, w := range p.watches {
		if w.listed() {
			w.setFailure(nil)
		}
	}
	p.changes.watches = true
	p.apply()
}
