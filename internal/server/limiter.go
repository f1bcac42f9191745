package server

import (
	"container/list"
	"context"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// sweepInterval is the tick of the limiter's clocks. They count ticks, so a pause of the process ages no connection.
	sweepInterval = 100 * time.Millisecond
	// slotsPerMove says when the queue for slots counts as moving: once one slot in 32 has gone to a new connection.
	slotsPerMove = 32
)

// limiter bounds the open connections of a listener. At the bound new ones wait, and room is made in two ways:
//   - while there is a queue, each answer asks its client to close (see trackingHandler);
//   - while the queue stands still, connections that have long been quiet are closed.
type limiter struct {
	// slots has one for each connection that may be open.
	slots *semaphore
	// turns has one for each HTTP/2 connection that may have requests in flight. See http2Turn.
	turns *semaphore
	// evicts has a new connection take the oldest one's slot at once, for a listener whose clients can't wait.
	evicts bool

	metrics            connectionMetrics
	logger             *slog.Logger
	slotsLog, turnsLog rate.Sometimes

	mu sync.Mutex
	// open has each *conn, oldest first.
	open list.List
}

func newLimiter(connections int, metrics connectionMetrics, logger *slog.Logger) *limiter {
	turns := max(connections/connectionsPerTurn, minTurns)
	return &limiter{
		slots:    newSemaphore(connections, connections/slotsPerMove),
		turns:    newSemaphore(turns, turns),
		metrics:  metrics,
		logger:   logger,
		slotsLog: rate.Sometimes{Interval: time.Minute},
		turnsLog: rate.Sometimes{Interval: time.Minute},
	}
}

// admit waits for a slot. Meanwhile its listener accepts no other connection, so those wait in the kernel's queue.
func (l *limiter) admit(ctx context.Context, socket net.Conn) (*conn, error) {
	if !l.slots.tryAcquire() {
		if l.evicts {
			l.warn(&l.slotsLog, "the limit on connections is reached, so the oldest are closed; let only probes and operators connect")
			l.evict()
		} else {
			l.warn(&l.slotsLog, "the limit on connections is reached, so new ones wait; if this lasts, raise --max-connections or add replicas")
		}
		if !l.slots.acquire(ctx.Done()) {
			return nil, ctx.Err()
		}
	}
	l.metrics.open.Inc()
	c := &conn{Conn: socket, limiter: l, closed: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.element = l.open.PushBack(c)
	return c, nil
}

func (l *limiter) release(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.Remove(c.element)
	l.metrics.open.Dec()
	l.slots.release()
}

func (l *limiter) warn(sometimes *rate.Sometimes, message string) {
	sometimes.Do(func() { l.logger.Warn(message, "connections", cap(l.slots.held)) })
}

// conns returns the open connections, oldest first.
func (l *limiter) conns() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	conns := make([]*conn, 0, l.open.Len())
	for element := l.open.Front(); element != nil; element = element.Next() {
		conns = append(conns, element.Value.(*conn))
	}
	return conns
}

// run makes room until ctx is done. Then it closes every connection.
func (l *limiter) run(ctx context.Context) {
	defer l.closeAll()
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// Where the CPU is short, a tick waits behind the connections' goroutines, so that those don't seem quiet.
			runtime.Gosched()
			l.sweep()
		case <-ctx.Done():
			return
		}
	}
}

func (l *limiter) sweep() {
	l.slots.tick()
	l.turns.tick()
	conns := l.conns()
	// Connections that wait for a turn are left out of the sweep, unless clients are the cause of their wait.
	if l.turnsWaitForServer(conns) {
		conns = slices.DeleteFunc(conns, (*conn).waitsForTurn)
	}
	for _, c := range conns {
		c.tick()
		if c.quietTime() >= idleTimeout {
			_ = c.Close()
		}
	}
	if l.slots.standsStill() {
		l.freeSlots(conns)
	}
	if l.turns.standsStill() {
		l.warn(&l.turnsLog, "HTTP/2 clients wait for others to finish; if this lasts, raise --max-connections or add replicas")
		l.freeTurns(conns)
	}
}

// turnsWaitForServer reports whether at least half of the turns are held for handlers at work, as they can be in RBAC mode.
func (l *limiter) turnsWaitForServer(conns []*conn) bool {
	working := 0
	for _, c := range conns {
		if c.working.Load() > 0 && c.turnStatus().held {
			working++
		}
	}
	return 2*working >= cap(l.turns.held)
}

// freeSlots closes idle connections last, and few at a time. Closing one races with its next request, which most
// clients don't retry.
func (l *limiter) freeSlots(conns []*conn) {
	var idle, stalled []*conn
	for _, c := range conns {
		switch {
		case c.quietTime() < maxQuietTime || c.beganToWaitLately():
		case c.hasState(http.StateIdle):
			idle = append(idle, c)
		default:
			stalled = append(stalled, c)
		}
	}
	if len(stalled) > 0 {
		l.closeForRoom(stalled, reasonStalled)
		return
	}
	// Nothing tells how long the kernel's queue is.
	batch := max(cap(l.slots.held)/8, 1)
	l.closeForRoom(idle[:min(batch, len(idle))], reasonIdle)
}

func (l *limiter) freeTurns(conns []*conn) {
	var stalled []*conn
	for _, c := range conns {
		if c.stallsInTurn() {
			stalled = append(stalled, c)
		}
	}
	l.closeForRoom(stalled, reasonStalled)
}

func (l *limiter) closeForRoom(conns []*conn, reason closeReason) {
	for _, c := range conns {
		l.metrics.countClosed(reason)
		_ = c.Close()
	}
}

// evict closes the oldest connection that isn't being answered, or else the oldest of all.
func (l *limiter) evict() {
	conns := l.conns()
	if len(conns) > 0 {
		unanswered := slices.IndexFunc(conns, func(c *conn) bool { return !c.hasState(http.StateActive) })
		_ = conns[max(unanswered, 0)].Close()
	}
}

// isCrowded reports whether over a quarter of the slots are in use, or the queue for turns stands still.
func (l *limiter) isCrowded() bool {
	return len(l.slots.held) > cap(l.slots.held)/4 || l.turns.standsStill()
}

// expectsRequests reports whether a request may be on its way on any connection.
func (l *limiter) expectsRequests() bool {
	return slices.ContainsFunc(l.conns(), (*conn).expectsRequest)
}

func (l *limiter) closeAll() {
	for _, c := range l.conns() {
		_ = c.Close()
	}
}
