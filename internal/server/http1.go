package server

import (
	"bytes"
	"errors"
	"net"
	"net/http"
)

const (
	// maxFieldsRead is above maxHeaderFields, so that a request with a few too many gets a 431 that says so.
	maxFieldsRead = 2 * maxHeaderFields
	// maxHTTP1Read bounds how many more fields than that one read can deliver.
	maxHTTP1Read = 2 << 10

	trailerField = "trailer:"
)

var errTooManyFields = errors.New("the request has too many header fields")

// http1Conn is the plain text of an HTTP/1.1 connection, so Request.TLS is nil. It stops a request that goes on sending
// header fields: 64 KiB of tiny ones take 1.3 MiB once parsed, and Go 1.26 has no setting for their number.
// Without it, BenchmarkRoughClients' clients that stall after 13,000 tiny fields take the process to 2,218 MiB, not 106.
type http1Conn struct {
	net.Conn
	conn *conn
	// fields counts those that have been read since the connection was last idle.
	fields int
	// lineStart is as much of the current line as tells whether it is a Trailer field.
	lineStart []byte
	// inTrailer is set from the start of a Trailer field to the end of its last line.
	inTrailer bool
}

func (h *http1Conn) Read(buffer []byte) (int, error) {
	if h.conn.hasState(http.StateIdle) {
		h.fields = 0
	}
	// The last read may have held a body too. Only if net/http still wants headers is it sure to have been all headers.
	if h.fields > maxFieldsRead && h.conn.hasState(http.StateNew) {
		return 0, errTooManyFields
	}
	h.conn.tlsInput = 0
	n, err := h.Conn.Read(buffer[:min(len(buffer), maxHTTP1Read)])
	if n > 0 && h.conn.hasState(http.StateIdle) {
		h.conn.setState(http.StateNew)
	}
	h.countFields(buffer[:n])
	return n, err
}

// countFields counts lines. In a Trailer field it counts commas too, since net/http makes a field of each name there.
// It sees bodies as well, because a request can begin in the last read of the one before.
func (h *http1Conn) countFields(data []byte) {
	for line := range bytes.Lines(data) {
		continuesField := len(h.lineStart) > 0 || line[0] == ' ' || line[0] == '\t'
		if !continuesField {
			h.inTrailer = false
		}
		missing := len(trailerField) - len(h.lineStart)
		h.lineStart = append(h.lineStart, line[:min(len(line), missing)]...)
		if bytes.EqualFold(h.lineStart, []byte(trailerField)) {
			h.inTrailer = true
		}
		if h.inTrailer {
			h.fields += bytes.Count(line, []byte(","))
		}
		if bytes.HasSuffix(line, []byte("\n")) {
			h.fields++
			h.lineStart = h.lineStart[:0]
		}
	}
}

func (h *http1Conn) CloseWrite() error { return closeWrite(h.Conn) }
