// Package rawhttp is an HTTP/2 client for tests, which can stop or misbehave at any frame.
package rawhttp

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const maxFrame = 16 << 10

// HTTP2 is a client's end of a connection. It never acknowledges the server's settings.
type HTTP2 struct {
	host     string
	statuses chan int
	toldToGo atomic.Bool
	refused  atomic.Int32

	mu      sync.Mutex
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
	streams uint32
	// inHeaders is set while the protocol allows nothing but the rest of the headers.
	inHeaders bool
}

// NewHTTP2 starts a client that reads and answers pings until conn is closed.
func NewHTTP2(conn net.Conn, host string) *HTTP2 {
	c := newHTTP2(conn, host)
	go c.read()
	c.greet(conn)
	return c
}

// NewDeafHTTP2 starts a client that never reads.
func NewDeafHTTP2(conn net.Conn, host string) *HTTP2 {
	c := newHTTP2(conn, host)
	c.greet(conn)
	return c
}

func newHTTP2(conn net.Conn, host string) *HTTP2 {
	c := &HTTP2{host: host, framer: http2.NewFramer(conn, conn), statuses: make(chan int, 100)}
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.encoder = hpack.NewEncoder(&c.block)
	return c
}

// greet leaves a failure for the next call to find.
func (c *HTTP2) greet(conn net.Conn) {
	greeting := bytes.NewBufferString(http2.ClientPreface)
	_ = http2.NewFramer(greeting, nil).WriteSettings()
	_ = c.Write(func(*http2.Framer) error {
		_, err := greeting.WriteTo(conn)
		return err
	})
}

func (c *HTTP2) read() {
	defer close(c.statuses)
	codes := map[uint32]int{}
	for {
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return
		}
		stream := frame.Header().StreamID
		ended := false
		switch frame := frame.(type) {
		case *http2.PingFrame:
			c.mu.Lock()
			if !c.inHeaders {
				_ = c.framer.WritePing(true, frame.Data)
			}
			c.mu.Unlock()
		case *http2.GoAwayFrame:
			c.toldToGo.Store(frame.ErrCode == http2.ErrCodeNo)
		case *http2.MetaHeadersFrame:
			codes[stream], _ = strconv.Atoi(frame.PseudoValue("status"))
			ended = frame.StreamEnded()
		case *http2.DataFrame:
			ended = frame.StreamEnded()
		case *http2.RSTStreamFrame:
			if frame.ErrCode == http2.ErrCodeRefusedStream {
				c.refused.Add(1)
			}
			codes[stream] = 0
			ended = true
		}
		if ended {
			select {
			case c.statuses <- codes[stream]:
			default:
			}
			delete(codes, stream)
		}
	}
}

// Write sends frames of the caller's choice.
func (c *HTTP2) Write(frames func(*http2.Framer) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inHeaders = false
	return frames(c.framer)
}

// CloseWindow forbids the server to send any body.
func (c *HTTP2) CloseWindow() error {
	return c.Write(func(f *http2.Framer) error {
		return f.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize})
	})
}

// Begin sends a request's headers, given as names and values, but not their end. A POST's stream stays
// open for a body.
func (c *HTTP2) Begin(method, path string, headers ...string) (stream uint32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stream = 2*c.streams + 1
	c.streams++
	c.inHeaders = true
	c.block.Reset()
	pseudoHeaders := []string{":method", method, ":scheme", "https", ":authority", c.host, ":path", path}
	for field := range slices.Chunk(append(pseudoHeaders, headers...), 2) {
		_ = c.encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	err = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: c.block.Next(maxFrame), EndStream: method != "POST"})
	for err == nil && c.block.Len() > 0 {
		err = c.framer.WriteContinuation(stream, false, c.block.Next(maxFrame))
	}
	return stream, err
}

// Send is Begin, and the end of the headers.
func (c *HTTP2) Send(method, path string, headers ...string) (stream uint32, err error) {
	stream, err = c.Begin(method, path, headers...)
	if err != nil {
		return stream, err
	}
	return stream, c.Write(func(f *http2.Framer) error { return f.WriteContinuation(stream, true, nil) })
}

// Status waits for a stream to end, and returns its status code, or 0 if there was no whole answer.
func (c *HTTP2) Status() int { return <-c.statuses }

// Refused counts the streams that the server has ended with REFUSED_STREAM, which lets a client send them again.
func (c *HTTP2) Refused() int { return int(c.refused.Load()) }

// ToldToGo reports whether the server has sent a graceful GOAWAY.
func (c *HTTP2) ToldToGo() bool { return c.toldToGo.Load() }

// Get makes a request, and returns its Status.
func (c *HTTP2) Get(path string, headers ...string) int {
	if _, err := c.Send("GET", path, headers...); err != nil {
		return 0
	}
	return c.Status()
}
