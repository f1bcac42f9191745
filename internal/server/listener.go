package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"
)

// The protocols of ALPN. A CA wants only the handshake (RFC 8737).
const (
	http1Protocol = "http/1.1"
	http2Protocol = "h2"
	acmeProtocol  = "acme-tls/1"
)

// newTLSConfig leaves HTTP/2 to clients that speak nothing else, since it takes more memory and has tighter limits.
func newTLSConfig(getCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: getCertificate,
		NextProtos:     []string{http1Protocol, http2Protocol, acmeProtocol},
	}
}

// preferHTTP2 is for a listener whose clients are proxies. Some keep only two HTTP/1.1 connections, and so would make a
// handshake for most requests. In a crowd, they get HTTP/1.1 all the same.
func (e *endpoint) preferHTTP2() {
	if e.tls == nil {
		return
	}
	preferring := e.tls.Clone()
	preferring.NextProtos = []string{http2Protocol, http1Protocol, acmeProtocol}
	e.tls.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if e.limiter.isCrowded() {
			return nil, nil
		}
		return preferring, nil
	}
}

// accept returns when the listener fails or is closed, or ctx is done.
func (e *endpoint) accept(ctx context.Context, handover *handoverListener) error {
	for {
		socket, err := e.listener.Accept()
		if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Temporary() {
			e.errorLog.acceptFailed(err)
			time.Sleep(10 * time.Millisecond)
			continue
		}
		if err != nil {
			return err
		}
		c, err := e.limiter.admit(ctx, socket)
		if err != nil {
			return errors.Join(err, socket.Close())
		}
		if e.tls == nil {
			handover.give(&http1Conn{Conn: c, conn: c})
		} else {
			go e.handshake(c, handover)
		}
	}
}

// handshake is not left to net/http, because http1Conn has to see the plain text.
func (e *endpoint) handshake(c *conn, handover *handoverListener) {
	defer func() {
		if failure := recover(); failure != nil {
			e.errorLog.logger.Error("the server failed", "err", failure, "stack", string(debug.Stack()))
			_ = c.Close()
		}
	}()
	secured := tls.Server(c, e.tls)
	_ = c.SetDeadline(time.Now().Add(readTimeout))
	if err := secured.Handshake(); err != nil {
		if isPlainHTTP(err) {
			_, _ = io.WriteString(c, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks HTTPS, and the request was plain HTTP.\n")
		}
		e.errorLog.clientFailed("TLS handshake with " + c.RemoteAddr().String() + ": " + err.Error())
		_ = c.Close()
		return
	}
	_ = c.SetDeadline(time.Time{})

	switch secured.ConnectionState().NegotiatedProtocol {
	case acmeProtocol:
		_ = c.Close()
	case http2Protocol:
		if c.startHTTP2() {
			handover.give(secured)
		}
	default:
		handover.give(&http1Conn{Conn: secured, conn: c})
	}
}

// isPlainHTTP goes by the first byte: a TLS record starts with a control character, and a method with a letter.
func isPlainHTTP(handshakeErr error) bool {
	record, ok := errors.AsType[tls.RecordHeaderError](handshakeErr)
	return ok && record.Conn != nil && record.RecordHeader[0] >= 'A' && record.RecordHeader[0] <= 'Z'
}

// handoverListener gives net/http connections that have been accepted already.
type handoverListener struct {
	addr      net.Addr
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newHandoverListener(addr net.Addr) *handoverListener {
	return &handoverListener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoverListener) give(served net.Conn) {
	select {
	case h.conns <- served:
	case <-h.closed:
		_ = connOf(served).Close()
	}
}

func (h *handoverListener) Accept() (net.Conn, error) {
	select {
	case served := <-h.conns:
		return served, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoverListener) Close() error {
	h.closeOnce.Do(func() { close(h.closed) })
	return nil
}

func (h *handoverListener) Addr() net.Addr { return h.addr }
