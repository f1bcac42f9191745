package serving

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

// recoveryFromPause has a proxy send 500 reviews a second over HTTP/2, and cancel each after 200 ms. It stops the server
// for 0.5 s, and returns how long after that the first of 100 reviews in a row was sent that were all answered.
func recoveryFromPause(t testing.TB, s target, oneConnection bool) time.Duration {
	const inARow = 100
	reviews := s.proxies(herd.Herd{Only: "h2"})
	transport := &http.Transport{
		TLSClientConfig: s.tlsConfig(),
		Protocols:       reviews.Protocols(),
		HTTP2:           &http.HTTP2Config{StrictMaxConcurrentRequests: oneConnection},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return reviews.Link.Dial(ctx, reviews.Address)
		},
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: 200 * time.Millisecond}
	check(t, reviews.Ask(t.Context(), &http.Client{Transport: transport}))

	var answered atomic.Int64
	var lastFailed atomic.Pointer[time.Time]
	ctx, stop := context.WithCancel(t.Context())
	var proxy sync.WaitGroup
	defer proxy.Wait()
	defer stop()
	proxy.Go(func() {
		for next := time.Now(); ctx.Err() == nil; next = next.Add(time.Second / 500) {
			time.Sleep(time.Until(next))
			proxy.Go(func() {
				sent := time.Now()
				if reviews.Ask(ctx, client) == nil {
					answered.Add(1)
				} else {
					lastFailed.Store(&sent)
					answered.Store(0)
				}
			})
		}
	})
	areAnswered := func() error {
		if answered.Load() < inARow {
			return errors.New("reviews fail")
		}
		return nil
	}
	s.Await(t, "answers before the pause", areAnswered)

	s.Signal(t, syscall.SIGSTOP)
	time.Sleep(500 * time.Millisecond)
	s.Signal(t, syscall.SIGCONT)
	resumed := time.Now()
	answered.Store(0)
	s.Await(t, "answers after the pause", areAnswered)
	if last := lastFailed.Load(); last != nil {
		return max(last.Sub(resumed), 0)
	}
	return 0
}

// A proxy whose connection has no stream free either waits for one, or opens another connection.
var proxyKinds = map[string]bool{"one connection": true, "a pool": false}

func TestAProxyThatCancelsIsAnsweredAgainAfterAPause(t *testing.T) {
	for name, oneConnection := range proxyKinds {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, start starter) { recoveryFromPause(t, start(t, 0), oneConnection) })
		})
	}
}

func BenchmarkRecoveryFromPause(b *testing.B) {
	for name, oneConnection := range proxyKinds {
		b.Run(name, func(b *testing.B) {
			compareTimes(b, time.Second, func(start starter) time.Duration { return recoveryFromPause(b, start(b, 0), oneConnection) })
		})
	}
}
