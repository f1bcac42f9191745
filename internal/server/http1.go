package server

import (
	"bytes"
	"errors"
	"net"
	"net/http"
)

const (
	// maxHeaderLines is above maxHeaderFields, so that a request with a few too many gets a 431 that says so.
	maxHeaderLines = 2 * maxHeaderFields
	// maxHTTP1Read bounds how many more lines than that one read can deliver.
	maxHTTP1Read = 2 << 10
)

var errTooManyHeaderLines = errors.New("the request has too many header lines")

// http1Conn is the plain text of an HTTP/1.1 connection. It stops a request that goes on sending header fields:
// 64 KiB of tiny ones take 1.3 MiB once parsed, and Go 1.26 has no setting for their number.
type http1Conn struct {
	net.Conn
	conn *conn
	// lines counts those of the request whose headers are being read.
	lines int
}

func (h *http1Conn) Read(buffer []byte) (int, error) {
	if h.conn.hasState(http.StateActive) {
		return h.Conn.Read(buffer[:min(len(buffer), maxHTTP1Read)])
	}
	if h.conn.hasState(http.StateIdle) {
		h.lines = 0
	}
	// The last read may have held a body too. Only now that net/http wants more is it sure to have been all headers.
	if h.lines > maxHeaderLines {
		return 0, errTooManyHeaderLines
	}
	n, err := h.Conn.Read(buffer[:min(len(buffer), maxHTTP1Read)])
	if n > 0 {
		h.conn.setState(http.StateNew)
		h.lines += bytes.Count(buffer[:n], []byte("\n"))
	}
	return n, err
}

func (h *http1Conn) CloseWrite() error { return closeWrite(h.Conn) }
