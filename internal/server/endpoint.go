package server

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// readTimeout is for a handshake, and for a request. It leaves room for a herd, whose handshakes share the CPU.
	readTimeout = 30 * time.Second
	// writeTimeout leaves room for a token to wait its turn in RBAC mode, and then for its review.
	writeTimeout = 30 * time.Second
)

// endpoint serves one handler on one listener, within a limiter's bounds.
type endpoint struct {
	name     string
	listener net.Listener
	// tls is nil for plain HTTP.
	tls      *tls.Config
	limiter  *limiter
	server   *http.Server
	errorLog *errorLog

	// stopping is set on SIGTERM, and draining once the shutdown delay has passed.
	stopping, draining atomic.Bool
	// accepting ends when the listener has closed and its last connection has been admitted.
	accepting chan struct{}
}

func newEndpoint(name string, listener net.Listener, handler http.Handler, limiter *limiter, logger *slog.Logger) *endpoint {
	setSocketBuffers(listener)
	e := &endpoint{name: name, listener: listener, limiter: limiter, errorLog: newErrorLog(logger), accepting: make(chan struct{})}
	e.server = &http.Server{
		Handler:      trackingHandler{endpoint: e, next: handler},
		ReadTimeout:  readTimeout,
		WriteTimeout: writeTimeout,
		// The limiter closes idle connections. net/http's timer would keep an HTTP/2 connection in memory until it
		// fires, if the client hangs up with a stream open.
		IdleTimeout: -1,
		// HTTP/2 counts 32 bytes more for each field. trackingHandler applies the exact limit.
		MaxHeaderBytes: maxHeaderBytes + 32*maxHeaderFields,
		// The sizes are the least that net/http allows.
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReadFrameSize:              16 << 10,
			MaxReceiveBufferPerConnection: 64 << 10,
			MaxReceiveBufferPerStream:     64 << 10,
		},
		// net/http's own answer to "OPTIONS *" would pass by trackingHandler.
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(e.errorLog, "", 0),
		ConnContext: func(ctx context.Context, served net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, connOf(served))
		},
		ConnState: func(served net.Conn, state http.ConnState) { connOf(served).setState(state) },
	}
	return e
}

// connKey is where a request's context has its conn.
type connKey struct{}

// connOf takes a connection that net/http was given.
func connOf(served net.Conn) *conn {
	if http1, ok := served.(*http1Conn); ok {
		return http1.conn
	}
	return served.(*tls.Conn).NetConn().(*conn)
}

// run serves until ctx is done, and then closes every connection. It tells failed why it stops accepting them.
func (e *endpoint) run(ctx context.Context, failed chan<- error) {
	handover := newHandoverListener(e.listener.Addr())
	defer handover.Close()
	go func() { _ = e.server.Serve(handover) }() // It fails only when handover is closed.
	go func() {
		defer close(e.accepting)
		failed <- e.accept(ctx, handover)
	}()
	e.limiter.run(ctx)
}

// drain closes the listener, and returns when every request has been answered or ctx is done.
func (e *endpoint) drain(ctx context.Context) {
	e.draining.Store(true)
	// Shutdown can't end a TLS connection promptly whose client doesn't read.
	defer context.AfterFunc(ctx, e.limiter.closeAll)()

	// Closing the listener resets the connections in the kernel's queue, so those get half of the time.
	queueing, cancel := context.WithTimeout(ctx, drainTimeout/2)
	defer cancel()
	waitWhile(queueing, e.limiter.slots.hasQueue)
	_ = e.listener.Close()
	select {
	case <-e.accepting:
	case <-ctx.Done():
	}

	// Shutdown drops a request whose headers it hasn't yet read.
	waitWhile(ctx, e.limiter.expectsRequests)
	_ = e.server.Shutdown(ctx) // Its error is that of ctx.
}

func waitWhile(ctx context.Context, condition func() bool) {
	for condition() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
