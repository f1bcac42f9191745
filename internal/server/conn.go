package server

import (
	"container/list"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQuietTime is how long a connection may be idle or stalled while others wait for its slot.
	maxQuietTime = 5 * time.Second
	// idleTimeout is how long it may be idle or stalled if nobody waits.
	idleTimeout = 90 * time.Second
	// minTraffic is how many bytes end a quiet time. So a slow client counts as busy, and one that drips doesn't.
	minTraffic = 1 << 10
	// maxTLSInput is how much crypto/tls may read without yielding plain text: a handshake, or the largest record. It
	// would take 256 KiB, and a ClientHello of 64 KiB can hold 700 KiB once parsed. Past it, HTTP/2 keeps its turn.
	// Without it, BenchmarkRoughClients' clients that offer 31,000 protocols and stall take the process to 1,898 MiB, not 66.
	maxTLSInput = 19 << 10
)

var errTooMuchTLSInput = errors.New("the client sent over 19 KiB of TLS handshake or control messages")

// conn is a client's socket, below TLS, and what the limiter knows of it.
type conn struct {
	net.Conn
	limiter   *limiter
	element   *list.Element
	closed    chan struct{}
	closeOnce sync.Once
	// turn is nil unless the connection speaks HTTP/2.
	turn atomic.Pointer[http2Turn]

	// tlsInput counts the bytes read for the handshake, and then for each read of http1Conn.
	tlsInput int

	// state is an http.ConnState. StateNew lasts until a request's headers have been read, and with HTTP/1.1 it
	// begins again with the first byte of each request.
	state atomic.Int32
	// working counts the requests that wait for the server, not for the client.
	working atomic.Int32
	// askedToClose is set once an answer has asked the client to make room.
	askedToClose atomic.Bool

	// traffic counts the bytes in both directions, and requested is set by each request. tick clears both.
	traffic   atomic.Int64
	requested atomic.Bool
	// quiet is the time.Duration that quietTime returns.
	quiet atomic.Int64
	// busy is how long the connection has been less than maxQuietTime quiet since its last request. Only tick uses it.
	busy time.Duration
}

func (c *conn) Read(buffer []byte) (int, error) {
	if turn := c.turn.Load(); turn != nil {
		return turn.read(buffer)
	}
	if c.tlsInput == maxTLSInput {
		return 0, errTooMuchTLSInput
	}
	n, err := c.readSocket(buffer[:min(len(buffer), maxTLSInput-c.tlsInput)])
	c.tlsInput += n
	return n, err
}

func (c *conn) readSocket(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.traffic.Add(int64(n))
	return n, err
}

func (c *conn) Write(data []byte) (int, error) {
	if turn := c.turn.Load(); turn != nil {
		return turn.write(data)
	}
	return c.writeSocket(data)
}

func (c *conn) writeSocket(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.traffic.Add(int64(n))
	return n, err
}

// Close frees the connection's slot, and its turn.
func (c *conn) Close() error {
	err := c.Conn.Close()
	c.closeOnce.Do(func() {
		close(c.closed)
		if turn := c.turn.Load(); turn != nil {
			turn.noteStateChange()
		}
		c.limiter.release(c)
	})
	return err
}

// CloseWrite lets net/http end a refused request so that the client can still read the answer.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *conn) setState(state http.ConnState) {
	c.state.Store(int32(state)) //nolint:gosec // There are five states.
	if turn := c.turn.Load(); turn != nil {
		turn.noteStateChange()
	}
}

func (c *conn) hasState(state http.ConnState) bool { return http.ConnState(c.state.Load()) == state }

func (c *conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// quietTime is how long ago the connection last had a request, a handler at work, or traffic.
func (c *conn) quietTime() time.Duration { return time.Duration(c.quiet.Load()) }

// tick advances quietTime. Traffic alone resets it only for as long as a request may take to arrive, since an HTTP/2
// client can go on sending for ever without one.
func (c *conn) tick() {
	switch {
	case c.requested.Load() || c.working.Load() > 0:
		c.traffic.Store(0)
		c.quiet.Store(0)
		c.requested.Store(false)
		c.busy = 0
	case c.traffic.Load() >= minTraffic && c.busy < readTimeout:
		c.traffic.Store(0)
		c.quiet.Store(0)
	default:
		c.quiet.Add(int64(sweepInterval))
	}
	if c.quietTime() < maxQuietTime {
		c.busy += sweepInterval
	}
	if turn := c.turn.Load(); turn != nil {
		turn.tick()
	}
}

// expectsRequest reports whether a request is arriving, or the client was here so lately that one may have been sent.
func (c *conn) expectsRequest() bool {
	if c.hasState(http.StateNew) {
		return c.quietTime() < maxQuietTime
	}
	return c.requested.Load() || c.quietTime() < standstillTime
}
