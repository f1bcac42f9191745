package provider

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/loglimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
)

const (
	// The changes of this long are applied together. A fleet that is slow to apply them gets longer, up to maxBatch.
	minBatch, maxBatch = 20 * time.Millisecond, 500 * time.Millisecond
	// idleInterval is how often to look for records that another replica has left behind, and for Events that are due.
	idleInterval = 10 * time.Second
	// onceTimeout is how long a single run waits for its lists.
	onceTimeout = time.Minute
)

// Fleet is what lists of issuers are given to.
type Fleet interface {
	Apply(config.List)
	// Remembered returns the records of the objects that have no issuer now.
	Remembered() []record.Claim
	// AnnotationWarnings returns what is doubtful in the objects' revocations, by UID.
	AnnotationWarnings() map[string][]string
}

// ObjectsConfig configures [Objects].
type ObjectsConfig struct {
	// Connect makes no network call. It is called only if there is a template, and again after it has failed.
	Connect func() (corev1client.CoreV1Interface, error)
	// Rule, if set, may refuse an object's issuer.
	Rule   config.Rule
	Fleet  Fleet
	Logger *slog.Logger
}

// Objects gives a fleet the issuers of a list, with those of the objects that its templates select.
type Objects struct {
	ObjectsConfig
	changed  chan struct{}
	events   *events
	logLimit loglimit.Limiter

	mu sync.Mutex
	// running is the context of Run or Once.
	running context.Context
	client  corev1client.CoreV1Interface
	// entries is the last list, without its templates. claims are theirs, and nil until they are needed.
	entries config.List
	claims  *config.Claims
	// watches are in the order of their templates.
	watches []*watch
	// placed are the objects of the last list that was composed.
	placed []placed
	// readyBy is when the server stops waiting for its first lists.
	readyBy time.Time
	// recordSeen is when each of the records that the fleet remembers was first seen, by UID.
	recordSeen map[string]time.Time
}

// NewObjects returns a provider with no templates.
func NewObjects(c ObjectsConfig) *Objects {
	return &Objects{ObjectsConfig: c, changed: make(chan struct{}, 1), events: newEvents(c.Logger)}
}

// Load takes the first list, and returns what the fleet is to start with.
func (p *Objects) Load(list config.List) config.List {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.take(list); len(p.watches) > 0 {
		p.readyBy = time.Now().Add(readyPatience)
	}
	return p.compose()
}

// Apply takes a later list. It waits for no cluster, so it can't hold up a revocation.
func (p *Objects) Apply(list config.List) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.take(list)
	p.Fleet.Apply(p.compose())
	p.startWatches()
	p.signal()
}

// take keeps each watch that a template still needs.
func (p *Objects) take(list config.List) {
	old := map[selection]*watch{}
	for _, w := range p.watches {
		old[w.selection] = w
	}
	before := p.watches
	p.entries, p.claims, p.watches = list, nil, nil
	p.entries.Issuers = slices.DeleteFunc(slices.Clone(list.Issuers), func(i *config.Issuer) bool { return i.Objects != nil })
	p.entries.Templates = slices.DeleteFunc(slices.Clone(list.Issuers), func(i *config.Issuer) bool { return i.Objects == nil })
	for _, template := range p.entries.Templates {
		for _, s := range selections(template.Objects) {
			w := old[s]
			switch {
			case slices.Contains(p.watches, w):
				continue // An earlier template gets all of these objects.
			case w == nil:
				w = p.newWatch(s, template, before)
			case !reflect.DeepEqual(w.template, template):
				w.template = template
			}
			old[s], p.watches = w, append(p.watches, w)
		}
	}
	for _, w := range before {
		if w.stop != nil && !slices.Contains(p.watches, w) {
			w.stop()
		}
	}
}

func selections(o *config.Objects) (all []selection) {
	one := selection{kind: o.Kind, name: o.Name, labelSelector: o.LabelSelector, nameSuffix: o.NameSuffix, key: o.Key}
	for _, one.namespace = range o.Namespaces {
		all = append(all, one)
	}
	if len(all) == 0 {
		return []selection{one}
	}
	return all
}

// newWatch assumes the objects that an earlier version of the template had, so that an edit leaves no gap.
func (p *Objects) newWatch(s selection, template *config.Issuer, before []*watch) *watch {
	w := &watch{
		selection: s,
		template:  template,
		logger:    p.Logger,
		objects:   map[types.NamespacedName]*object{},
		quotas:    map[string]*quota{},
		overfull:  map[string]int{},
	}
	for _, other := range before {
		if other.template.URLs[0] != template.URLs[0] {
			continue
		}
		for _, o := range other.objects {
			if o.refusal == nil && w.covers(o.Object) {
				w.takeOver(o)
			}
		}
	}
	return w
}

func (p *Objects) startWatches() {
	for _, w := range p.watches {
		if w.stop != nil || p.running == nil {
			continue
		}
		ctx, stop := context.WithCancel(p.running)
		w.stop, w.started = stop, time.Now()
		r := &reflector{selection: w.selection, connect: p.connect, signal: p.signal, visit: func(visit func(*watch)) {
			p.mu.Lock()
			defer p.mu.Unlock()
			visit(w)
		}}
		// Nothing waits for it, since a credential plugin may hang.
		go r.run(ctx)
	}
}

func (p *Objects) connect() (_ corev1client.CoreV1Interface, err error) {
	p.mu.Lock()
	client := p.client
	p.mu.Unlock()
	if client != nil {
		return client, nil
	}
	if client, err = p.Connect(); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.client = client
	return client, nil
}

func (p *Objects) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *Objects) start(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = ctx
	p.remembered()
	p.startWatches()
}

// Run follows the objects until ctx is done. The fleet must have started.
func (p *Objects) Run(ctx context.Context) {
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

// update returns how soon time alone may change the list.
func (p *Objects) update() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Without a template, there may still be the objects of one that has been removed.
	if len(p.watches) > 0 || len(p.Fleet.Remembered()) > 0 {
		p.Fleet.Apply(p.compose())
	}
	p.events.set(p.faults())
	if slices.ContainsFunc(p.watches, func(w *watch) bool { return !w.listed() }) {
		return time.Second
	}
	return idleInterval
}

// Once gives the fleet the objects as they are now, for a caller that doesn't call Run. It writes no Event.
func (p *Objects) Once(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, onceTimeout)
	defer cancel()
	p.start(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && slices.ContainsFunc(p.watches, func(w *watch) bool { return !w.listed() && w.err == nil }) {
		p.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-p.changed:
		}
		p.mu.Lock()
	}
	for _, w := range p.watches {
		if w.listed() {
			w.err, w.failure = nil, nil
		}
	}
	p.Fleet.Apply(p.compose())
}
