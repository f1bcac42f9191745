package publish

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/worklimit"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

const (
	firstBackoff = 250 * time.Millisecond
	// Clouds bill each read, so a bucket that was current waits for quietInterval. The chart's alert CopyStale allows for it.
	quietInterval = 3 * time.Minute
	// An interval below fastBelow, the default, asks for speed whatever it costs.
	fastBelow = 10 * time.Second
)

// Watcher keeps a fleet's copies current.
type Watcher struct {
	reconciler *reconciler
	fleet      *fleet.Fleet
	interval   time.Duration
	// urgent bounds the passes that have a revocation to write, so that they wait behind no ordinary one.
	urgent   *worklimit.Limiter
	ordinary *worklimit.Limiter
	// queue has destinations, and gives each to one pass at a time.
	queue          workqueue.TypedRateLimitingInterface[destination.Address]
	priorityQueues priorityQueues

	// rescan is signalled when the strays may have changed.
	rescan    chan struct{}
	unclaimed unclaimed

	mu      sync.Mutex
	workers map[destination.Address]*worker
	strays  map[destination.Address]*strayWorker
	// straysOf has the destinations of each issuer's strays.
	straysOf map[*fleet.Issuer][]destination.Address
	// waiting has those that the queue has given out, and that are yet to get their turn.
	waiting sets.Set[destination.Address]
}

// worker looks after one copy, and lasts through edits after which its issuer has the same URL and record.
// Watcher.mu guards all but the copier, which is made at the first pass.
type worker struct {
	issuer *fleet.Issuer
	copier *copier
	health health
	// revoked is what the issuer had revoked at the last pass that didn't fail.
	revoked []string
}

func (k *worker) isUrgent() bool { return hasRevokedMore(k.issuer, k.revoked) }

func hasRevokedMore(issuer *fleet.Issuer, than []string) bool {
	return len(record.Without(issuer.Revoked(), than)) > 0
}

// health is how a worker's passes have gone.
type health struct {
	// err is the last pass's.
	err         error
	kept        []string
	lastSuccess time.Time
	failures    uint64
}

// Watch subscribes to a fleet that is yet to start. The copies are compared once every interval as well, but for
// quiet buckets.
func (p *Publisher) Watch(issuers *fleet.Fleet, interval time.Duration) *Watcher {
	w := &Watcher{
		fleet:          issuers,
		interval:       interval,
		urgent:         worklimit.ForPasses(),
		ordinary:       worklimit.ForBackgroundPasses(),
		workers:        map[destination.Address]*worker{},
		rescan:         make(chan struct{}, 1),
		waiting:        sets.New[destination.Address](),
		priorityQueues: newPriorityQueues(),
	}
	w.reconciler = &reconciler{Publisher: p, fleet: issuers, issuerAt: w.issuerAt, isWatching: true}
	issuers.Copies().Subscribe(w.unclaimed.add)
	issuers.Subscribe(w.syncWorkers)
	issuers.SubscribeToRemovals(w.requestRescan)
	NoteGone(issuers)
	return w
}

// syncWorkers gives an issuer with a destination a worker, and ends that of one that has stopped. Its copy stays.
func (w *Watcher) syncWorkers(issuer *fleet.Issuer) {
	if !issuer.Active() {
		defer w.requestRescan()
	}
	w.wakeStrays(issuer)
	d, err := destination.Parse(issuer.Config().PublishTo)
	if err != nil {
		return // It has no publishTo.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch k := w.workers[d]; {
	case !issuer.Active():
		if k != nil && k.issuer == issuer {
			delete(w.workers, d)
			w.unclaimed.add(recordName(d))
		}
		return
	case k == nil || !issuer.Succeeds(k.issuer) || k.issuer.URL() != issuer.URL():
		w.workers[d] = &worker{issuer: issuer, health: health{err: errNoKeys}}
	default:
		k.issuer = issuer
	}
	w.promote(d)
	if w.queue != nil {
		w.queue.Add(d)
	}
}

// issuerAt returns the running issuer that has a destination, or nil.
func (w *Watcher) issuerAt(d destination.Address) *fleet.Issuer {
	w.mu.Lock()
	defer w.mu.Unlock()
	if k := w.workers[d]; k != nil {
		return k.issuer
	}
	return nil
}

// Run keeps the copies until ctx is done. The fleet must have started.
func (w *Watcher) Run(ctx context.Context) {
	for _, issuer := range w.fleet.Issuers() {
		if issuer.Config().PublishTo == "" {
			w.fleet.LoggerOf(issuer.URL()).Info("the issuer has no publishTo, and is skipped")
		}
	}
	w.mu.Lock()
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[destination.Address](min(firstBackoff, w.interval), w.interval)
	w.queue = workqueue.NewTypedRateLimitingQueue(backoff)
	for d, k := range w.workers {
		if k.isUrgent() {
			w.queue.Add(d)
		}
	}
	for d := range w.workers {
		w.queue.Add(d)
	}
	w.mu.Unlock()
	context.AfterFunc(ctx, w.queue.ShutDown)
	var passes sync.WaitGroup
	defer passes.Wait()
	passes.Go(func() { w.followStrays(ctx) })
	for p := range w.priorityQueues {
		passes.Go(func() { w.dispatch(ctx, p, &passes) })
	}
	for d, shutdown := w.queue.Get(); !shutdown; d, shutdown = w.queue.Get() {
		w.enqueue(d)
	}
}

func (w *Watcher) work(ctx context.Context, d destination.Address) {
	w.mu.Lock()
	k := w.workers[d]
	if k == nil {
		w.mu.Unlock()
		w.workOnStray(ctx, d)
		return
	}
	issuer := k.issuer
	before := k.health
	w.mu.Unlock()
	if k.copier == nil {
		k.copier = w.reconciler.newCopier(issuer, update)
	}
	revoked := issuer.Revoked()
	result, err := k.copier.sync(ctx, issuer)
	if ctx.Err() != nil {
		return
	}
	now := w.logPass(before, result, err)
	w.mu.Lock()
	k.health = now
	if !isFailure(err) {
		k.revoked = revoked
	}
	w.mu.Unlock()
	// The copy's record may be new, and its issuer may have stopped meanwhile.
	if !issuer.Active() {
		w.requestRescan()
	}
	// A source's first answer may confirm what was remembered, which is no change that the fleet announces.
	w.requeue(d, result, err != nil || len(result.KeptKeys) > 0 || k.copier.owesHeartbeat)
	w.scheduleHeartbeat(d, result)
}

func (w *Watcher) requeue(d destination.Address, result Result, retry bool) {
	if retry {
		w.queue.AddRateLimited(d)
		return
	}
	interval := w.interval
	isQuietBucket := d.IsBucket() && result.State != Updated
	if isQuietBucket && interval >= fastBelow {
		interval = max(interval, quietInterval)
	}
	w.queue.Forget(d)
	w.queue.AddAfter(d, wait.Jitter(interval*4/5, 0.25))
}

// isFailure reports whether a pass's error has any cause but errNoKeys.
func isFailure(err error) bool {
	if joined, ok := errors.AsType[joinedError](err); ok {
		return slices.ContainsFunc(joined.Unwrap(), isFailure)
	}
	return err != nil && !errors.Is(err, errNoKeys)
}

// joinedError is what errors.Join returns.
type joinedError interface {
	error
	Unwrap() []error
}

// logPass logs what differs from the last pass, so that a lasting fault is one line.
func (w *Watcher) logPass(before health, result Result, err error) health {
	now := health{err: err, kept: result.KeptKeys, lastSuccess: before.lastSuccess, failures: before.failures}
	logger := w.fleet.LoggerOf(issuerurl.Address(result.Issuer)).With("destination", result.Destination)
	for _, key := range result.confirmedForeign {
		logger.Warn("the copy held a key that no source has listed; find out who can write there, and revoke the fingerprint",
			"event", history.ForeignKeyEvent, "kid", key.ID, "fingerprint", key.Fingerprint)
	}
	for _, warning := range result.Warnings {
		logger.Warn("the copy needs attention", "warning", warning)
	}
	for i, file := range result.Files {
		if !file.Written {
			continue
		}
		attributes := []any{"file", file.Name, "found", file.Differences}
		if i == 0 {
			attributes = append(attributes, "added", result.MissingKeys, "removed", result.ExtraKeys)
		}
		logger.Info("wrote a file of the copy", attributes...)
	}
	if len(now.kept) > 0 && !slices.Equal(now.kept, before.kept) {
		logger.Info("keeping the copy's keys until every source has answered", "kids", now.kept)
	}
	switch {
	case err == nil:
		now.lastSuccess = time.Now()
		if before.err != nil {
			logger.Info("the copy is current")
		}
	case isFailure(err):
		now.failures++
		isLogged := before.err != nil && before.err.Error() == err.Error()
		if !isLogged {
			logger.Error("publishing failed, and will be tried again", "err", err)
		}
	}
	logger.Debug("compared the copy", "state", result.State)
	return now
}
