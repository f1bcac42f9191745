package herd

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// Link slows down what a client sends. The zero value is plain loopback.
type Link struct {
	// Latency delays each write.
	Latency time.Duration
	// BytesPerSecond, if set, is sent in ten pieces.
	BytesPerSecond int
}

// Dial connects to a HOST:PORT on loopback.
func (l Link) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := harness.Hosts(nil).DialContext(ctx, "tcp", address)
	if err != nil || l == (Link{}) {
		return conn, err
	}
	return slowConn{Conn: conn, link: l}, nil
}

type slowConn struct {
	net.Conn
	link Link
}

func (c slowConn) Write(data []byte) (written int, _ error) {
	time.Sleep(c.link.Latency)
	if c.link.BytesPerSecond == 0 {
		return c.Conn.Write(data)
	}
	for piece := range slices.Chunk(data, c.link.BytesPerSecond/10) {
		time.Sleep(time.Second * time.Duration(len(piece)) / time.Duration(c.link.BytesPerSecond))
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
