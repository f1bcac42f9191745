package publish

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// priority chooses the queue in which a pass waits. The limiters keep failing destinations from delaying healthy ones.
type priority struct{ urgent, failing bool }

// priorityQueues has the passes that wait for their turn. A goroutine for each would be most of a large fleet's memory.
type priorityQueues map[priority]workqueue.TypedInterface[destination.Address]

func newPriorityQueues() priorityQueues {
	all := priorityQueues{}
	for _, p := range []priority{{}, {urgent: true}, {failing: true}, {urgent: true, failing: true}} {
		all[p] = workqueue.NewTyped[destination.Address]()
	}
	return all
}

// priorityOf is called with Watcher.mu held.
func (w *Watcher) priorityOf(d destination.Address) priority {
	if k := w.workers[d]; k != nil {
		return priority{urgent: k.isUrgent(), failing: isFailure(k.health.err)}
	}
	if k := w.strays[d]; k != nil {
		return priority{urgent: k.isUrgent(), failing: isFailure(k.health.err)}
	}
	return priority{}
}

// enqueue takes a destination that the queue has given out.
func (w *Watcher) enqueue(d destination.Address) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting.Insert(d)
	w.priorityQueues[w.priorityOf(d)].Add(d)
}

// promote puts a pass that is waiting in an urgent queue too, if it has become urgent. It is called with Watcher.mu held.
func (w *Watcher) promote(d destination.Address) {
	if !w.waiting.Has(d) {
		return
	}
	if p := w.priorityOf(d); p.urgent {
		w.priorityQueues[p].Add(d)
	}
}

// dispatch starts the passes of one queue as its limiter allows, until ctx is done.
func (w *Watcher) dispatch(ctx context.Context, p priority, passes *sync.WaitGroup) {
	limiter := w.ordinary
	if p.urgent {
		limiter = w.urgent
	}
	queue := w.priorityQueues[p]
	context.AfterFunc(ctx, queue.ShutDown)
	for d, shutdown := queue.Get(); !shutdown && ctx.Err() == nil; d, shutdown = queue.Get() {
		queue.Done(d)
		release, err := limiter.Acquire(ctx, p.failing)
		if err != nil {
			return
		}
		if !w.claimPass(d) {
			release()
			continue
		}
		passes.Go(func() {
			defer w.queue.Done(d)
			defer release()
			w.work(ctx, d)
		})
	}
}

// claimPass fails if the pass has been started from another queue.
func (w *Watcher) claimPass(d destination.Address) (ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ok = w.waiting.Has(d)
	w.waiting.Delete(d)
	return ok
}
