package server

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// A stream holds 1.5 MiB if its Trailer field lists 20,000 names, so a turn can hold 24 MiB.
const (
	maxStreams = 16
	// A listener has one turn for this many of its connections, and at least minTurns.
	connectionsPerTurn = 160
	minTurns           = 2
	// maxQuietTimeInTurn lets TCP send a lost packet again, several times. It is less than maxQuietTime, so that
	// stalled connections lose their turns before those that wait for them lose their slots.
	maxQuietTimeInTurn = 3 * time.Second
	// maxPrefaceTime is how long a new connection keeps its first turn while its preface hasn't come.
	maxPrefaceTime = time.Second
)

// http2Turn bounds the requests in flight over HTTP/2, by bounding the connections that can have any.
//
// Compression lets 20 bytes stand for 64 KiB of headers, which net/http keeps until the client has read the answer.
// A handler can't count them, since net/http answers malformed requests itself. So a connection needs a turn before
// net/http gets any of its input. It gives the turn back once that input is used up and no stream is open, which for
// an ordinary request is within a millisecond.
//
// A new connection also keeps its first turn until it has sent its preface and settings. net/http allows 10 s for the
// one and 2 s for the other, and those timers would run during a second wait.
//
// Without turns, BenchmarkRoughClients' clients that send 62 kB of cookies and read no answer take the process to 2,700 MiB, not 164.
type http2Turn struct {
	conn *conn
	// writing is a lock that each write holds.
	writing chan struct{}

	mu   sync.Mutex
	held bool
	// started is set once net/http has answered the preface, or the first turn has been given back.
	started bool
	// age is how long the connection has had its turn, or has waited for one.
	age time.Duration
	// hasInput is set from the end of one read of the socket to the start of the next.
	hasInput bool
	// unanswered counts the bytes read since net/http last wrote anything, or changed the connection's state.
	unanswered int
}

// startHTTP2 waits for the first turn, since the handshake may have read requests too. It returns false if the
// connection is closed first.
func (c *conn) startHTTP2() bool {
	turn := &http2Turn{conn: c, writing: make(chan struct{}, 1)}
	c.turn.Store(turn)
	return turn.acquire(0)
}

// turnStatus is zero for HTTP/1.1.
type turnStatus struct {
	held, waiting bool
	age           time.Duration
}

func (c *conn) turnStatus() turnStatus {
	t := c.turn.Load()
	if t == nil {
		return turnStatus{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return turnStatus{held: t.held, waiting: t.hasInput && !t.held, age: t.age}
}

func (c *conn) waitsForTurn() bool { return c.turnStatus().waiting }

// beganToWaitLately is for a connection that may have long been idle, and whose input may be a request.
func (c *conn) beganToWaitLately() bool {
	turn := c.turnStatus()
	return turn.waiting && turn.age < maxQuietTime
}

func (c *conn) stallsInTurn() bool {
	turn := c.turnStatus()
	return turn.held && min(turn.age, c.quietTime()) >= maxQuietTimeInTurn
}

func (t *http2Turn) read(buffer []byte) (int, error) {
	// A client that doesn't read can't go on sending, or net/http would queue the answers to 10,000 pings.
	// Such clients would take the process to 753 MiB, not 131.
	t.beginWrite()
	t.endWrite()

	t.update(func() { t.hasInput = false })
	n, err := t.conn.readSocket(buffer)
	if n > 0 && !t.acquire(n) {
		return 0, net.ErrClosed
	}
	return n, err
}

func (t *http2Turn) write(data []byte) (int, error) {
	// Until it has read the preface, net/http writes only its own settings.
	isAnswer := !t.conn.hasState(http.StateNew)
	t.beginWrite()
	n, err := t.conn.writeSocket(data)
	t.endWrite()
	t.update(func() {
		t.unanswered = 0
		t.started = t.started || isAnswer
	})
	return n, err
}

func (t *http2Turn) beginWrite() { t.writing <- struct{}{} }

func (t *http2Turn) endWrite() { <-t.writing }

// acquire waits for a turn for some input, unless it is held already. It returns false if the connection is closed first.
func (t *http2Turn) acquire(input int) bool {
	var held bool
	t.update(func() {
		t.hasInput = true
		t.unanswered += input
		held = t.held
		if !held {
			t.age = 0
		}
	})
	if held {
		return true
	}
	if !t.conn.limiter.turns.acquire(t.conn.closed) {
		return false
	}
	t.update(func() {
		t.held = true
		t.age = 0
	})
	return !t.conn.isClosed()
}

func (t *http2Turn) noteStateChange() { t.update(func() { t.unanswered = 0 }) }

func (t *http2Turn) tick() { t.update(func() { t.age += sweepInterval }) }

// update makes a change, and gives the turn back if the connection is then done with it.
func (t *http2Turn) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if t.held && (!t.inUse() || t.conn.isClosed()) {
		t.held = false
		t.started = true
		t.conn.limiter.turns.release()
	}
}

func (t *http2Turn) inUse() bool {
	// Much input that gets no answer is still in memory, as unfinished headers or in crypto/tls.
	holdsMemory := t.hasInput || t.conn.hasState(http.StateActive) || t.unanswered > maxTLSInput
	awaitsPreface := !t.started && t.age < maxPrefaceTime
	return holdsMemory || awaitsPreface
}
