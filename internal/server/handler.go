package server

import (
	"net/http"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

const (
	maxHeaderBytes  = 64 << 10
	maxHeaderFields = 100
)

// trackingHandler tells the limiter about each request, and asks the client to close when the endpoint wants that.
type trackingHandler struct {
	endpoint *endpoint
	next     http.Handler
}

func (h trackingHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*conn)
	c.requested.Store(true)
	answer := &trackingWriter{ResponseWriter: w, endpoint: h.endpoint, conn: c, request: r}
	if answer.waitsForServer() {
		c.working.Add(1)
	}
	defer answer.begin()
	if hasTooLargeHeaders(r) {
		route.Refuse(answer, http.StatusRequestHeaderFieldsTooLarge)
		return
	}
	h.next.ServeHTTP(answer, r)
}

// hasTooLargeHeaders is exact, and the same for both protocols and every version of Go. net/http's own limits are looser.
func hasTooLargeHeaders(r *http.Request) bool {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host) + len("  HTTP/1.1\r\nHost: \r\n\r\n")
	fields := len(r.Trailer)
	for name, values := range r.Header {
		fields += len(values)
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size > maxHeaderBytes || fields > maxHeaderFields
}

// trackingWriter notices when an answer begins.
type trackingWriter struct {
	http.ResponseWriter
	endpoint *endpoint
	conn     *conn
	request  *http.Request
	begun    bool
}

func (w *trackingWriter) WriteHeader(code int) {
	w.begin()
	w.ResponseWriter.WriteHeader(code)
}

func (w *trackingWriter) Write(data []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(data)
}

// waitsForServer is false for a request with a body, since only reviews read one, and they wait for nothing else.
func (w *trackingWriter) waitsForServer() bool { return w.request.ContentLength == 0 }

func (w *trackingWriter) begin() {
	if w.begun {
		return
	}
	w.begun = true
	if w.waitsForServer() {
		w.conn.working.Add(-1)
	}
	needsRoom := !w.request.Close && w.needsRoom()
	if needsRoom && !w.conn.askedToClose.Swap(true) {
		w.endpoint.limiter.metrics.countClosed(reasonAnswered)
	}
	// With HTTP/2, net/http turns this header into a GOAWAY.
	if needsRoom || w.shuttingDown() {
		w.Header().Set("Connection", "close")
	}
}

// needsRoom reports whether others wait for what the connection holds. A queue for turns is usual while it moves.
func (w *trackingWriter) needsRoom() bool {
	limiter := w.endpoint.limiter
	return limiter.slots.hasQueue() || w.request.ProtoMajor == 2 && limiter.turns.standsStill()
}

// shuttingDown uses the shutdown delay to close HTTP/1.1 connections, which can't be told to go while they are idle.
func (w *trackingWriter) shuttingDown() bool {
	if w.request.ProtoMajor == 1 {
		return w.endpoint.stopping.Load()
	}
	return w.endpoint.draining.Load()
}
