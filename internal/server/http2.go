package server

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// A stream can hold 1.5 MiB, so a turn can hold 24.
const (
	maxStreams = 16
	// A listener has one turn for this many of its connections, and at least minTurns.
	connectionsPerTurn = 160
	minTurns           = 2
	// maxQuietTimeInTurn is less than maxQuietTime, because turns are few.
	maxQuietTimeInTurn = time.Second
)

// http2Turn bounds the requests in flight over HTTP/2, by bounding the connections that can have any.
//
// Compression lets 20 bytes stand for 64 KiB of headers, which net/http keeps until the client has read the answer.
// A handler can't count them, since net/http answers malformed requests itself. So a connection needs a turn before
// net/http gets any of its input. It gives the turn back once that input is used up and no stream is open, which for
// an ordinary request is within a millisecond.
type http2Turn struct {
	conn *conn
	// writing is a lock that each write holds.
	writing chan struct{}

	mu   sync.Mutex
	held bool
	// hasInput is set from the end of one read of the socket to the start of the next.
	hasInput bool
}

// startHTTP2 waits for the first turn, since the handshake may have read requests too. It returns false if the
// connection is closed first.
func (c *conn) startHTTP2() bool {
	turn := &http2Turn{conn: c, writing: make(chan struct{}, 1)}
	c.turn.Store(turn)
	return turn.acquire()
}

// turnState returns whether the connection has a turn, and whether it has input that needs one.
func (c *conn) turnState() (held, hasInput bool) {
	turn := c.turn.Load()
	if turn == nil {
		return false, false
	}
	turn.mu.Lock()
	defer turn.mu.Unlock()
	return turn.held, turn.hasInput
}

func (c *conn) holdsTurn() bool {
	held, _ := c.turnState()
	return held
}

func (c *conn) waitsForTurn() bool {
	held, hasInput := c.turnState()
	return hasInput && !held
}

func (c *conn) worksInTurn() bool { return c.working.Load() > 0 && c.holdsTurn() }

func (t *http2Turn) read(buffer []byte) (int, error) {
	// A client that doesn't read can't go on sending, or net/http would queue the answers to 10,000 pings.
	t.beginWrite()
	t.endWrite()

	t.mu.Lock()
	t.hasInput = false
	t.mu.Unlock()
	t.releaseIfDone()

	n, err := t.conn.readSocket(buffer)
	if n > 0 && !t.acquire() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (t *http2Turn) beginWrite() { t.writing <- struct{}{} }

func (t *http2Turn) endWrite() { <-t.writing }

// acquire waits for a turn, unless the connection has one. It returns false if the connection is closed first.
func (t *http2Turn) acquire() bool {
	t.mu.Lock()
	t.hasInput = true
	held := t.held
	t.mu.Unlock()
	if held {
		return true
	}
	if !t.conn.limiter.turns.acquire(t.conn.closed) {
		return false
	}
	t.mu.Lock()
	t.held = true
	t.mu.Unlock()
	t.releaseIfDone() // The connection may have been closed meanwhile.
	return !t.conn.isClosed()
}

func (t *http2Turn) releaseIfDone() {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A new connection keeps its turn until it has read the client's preface, for which net/http has a timer.
	inUse := t.hasInput || !t.conn.hasState(http.StateIdle)
	if t.held && (!inUse || t.conn.isClosed()) {
		t.held = false
		t.conn.limiter.turns.release()
	}
}
