package harness

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Balancer hands each TCP connection to the next of its backends, and passes over one that is down.
type Balancer struct {
	// Address is its HOST:PORT.
	Address string

	mu       sync.Mutex
	backends []string
	next     int
}

// NewBalancer starts a balancer in front of the HOST:PORT addresses. They can also be set later.
func NewBalancer(t testing.TB, backends ...string) *Balancer {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	b := &Balancer{Address: listener.Addr().String(), backends: backends}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { b.forward(ctx, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	})
	return b
}

// SetBackends changes where new connections go, as a health check would. Open ones stay.
func (b *Balancer) SetBackends(backends ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends = backends
}

func (b *Balancer) dial(ctx context.Context) net.Conn {
	b.mu.Lock()
	backends := b.backends
	first := b.next
	b.next++
	b.mu.Unlock()
	for i := range backends {
		if backend, err := Hosts(nil).DialContext(ctx, "tcp", backends[(first+i)%len(backends)]); err == nil {
			return backend
		}
	}
	return nil
}

func (b *Balancer) forward(ctx context.Context, client net.Conn) {
	backend := b.dial(ctx)
	if backend == nil {
		_ = client.Close()
		return
	}
	hangUp := func() {
		_ = client.Close()
		_ = backend.Close()
	}
	defer context.AfterFunc(ctx, hangUp)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, backend}, {backend, client}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // However it ends, the connection is over.
			hangUp()
		})
	}
	copying.Wait()
}
