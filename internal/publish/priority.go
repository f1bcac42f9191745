package publish

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"

	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
)

// priority says which passes one waits among. The limiters keep failing destinations from delaying healthy ones.
type priority struct{ urgent, failing bool }

// lines has the passes that wait for their turn. They wait here, since a goroutine for each would be most of a large fleet's memory.
type lines map[priority]workqueue.TypedInterface[destination.Address]

func newLines() lines {
	all := lines{}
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

// lineUp takes a destination that the queue has given out.
func (w *Watcher) lineUp(d destination.Address) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting.Insert(d)
	w.lines[w.priorityOf(d)].Add(d)
}

// hurry puts a pass that is waiting in an urgent line too, if it has become urgent. It is called with Watcher.mu held.
func (w *Watcher) hurry(d destination.Address) {
	if !w.waiting.Has(d) {
		return
	}
	if p := w.priorityOf(d); p.urgent {
		w.lines[p].Add(d)
	}
}

// admit starts the passes of one line as its limiter allows, until ctx is done.
func (w *Watcher) admit(ctx context.Context, p priority, passes *sync.WaitGroup) {
	limiter := w.ordinary
	if p.urgent {
		limiter = w.urgent
	}
	line := w.lines[p]
	context.AfterFunc(ctx, line.ShutDown)
	for d, shutdown := line.Get(); !shutdown && ctx.Err() == nil; d, shutdown = line.Get() {
		line.Done(d)
		release, err := limiter.Acquire(ctx, p.failing)
		if err != nil {
			return
		}
		if !w.takeTurn(d) {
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

// takeTurn fails if the pass has had its turn in another line.
func (w *Watcher) takeTurn(d destination.Address) (ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ok = w.waiting.Has(d)
	w.waiting.Delete(d)
	return ok
}
