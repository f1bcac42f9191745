package serving

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/herd"
	"github.com/issuerdiscovery/issuer-discovery/test/rawhttp"
)

// exitBesideIdleHTTP2Client returns how long the server takes to exit after SIGTERM.
func exitBesideIdleHTTP2Client(t testing.TB, s target) time.Duration {
	client := rawhttp.NewHTTP2(s.dial(t, "h2"), host)
	if code := client.Get(jwksPath); code != http.StatusOK {
		t.Fatalf("the answer is %d", code)
	}
	time.Sleep(time.Second)
	begun := time.Now()
	s.Signal(t, syscall.SIGTERM)
	result := s.Wait(t)
	took := time.Since(begun)
	if result.Code != 0 || strings.Contains(result.Stderr, "didn't finish in time") {
		t.Errorf("the end is %+v", result)
	}
	client.Status() // It returns once the client has read all that it was sent.
	if !client.ToldToGo() {
		t.Error("the client got no GOAWAY")
	}
	return took
}

func TestOnSIGTERMAnIdleHTTP2ClientIsSentGoAway(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, start starter) { exitBesideIdleHTTP2Client(t, start(t, 0)) })
}

func BenchmarkExitBesideIdleHTTP2Client(b *testing.B) {
	compareTimes(b, time.Second/2, func(start starter) time.Duration { return exitBesideIdleHTTP2Client(b, start(b, 0)) })
}

func TestTheDrainAnswersARequestUnderWayAndOutlastsAStalledClient(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	stalled := s.dial(t, "http/1.1")
	underWay := s.dial(t, "http/1.1")
	for _, conn := range []net.Conn{stalled, underWay} {
		_, err := io.WriteString(conn, requestHead)
		check(t, err)
	}
	s.Signal(t, syscall.SIGTERM)
	s.Await(t, "the listener to close", func() error {
		conn, err := net.Dial("tcp", s.Address)
		if err != nil {
			return nil
		}
		return errors.Join(conn.Close(), errors.New("it is open"))
	})
	if response := finish(t, underWay, "\r\n"); response.StatusCode != http.StatusOK || !response.Close {
		t.Errorf("the answer is %+v", response)
	}
	if result := s.Wait(t); result.Code != 0 {
		t.Errorf("the end is %+v", result)
	}
}

// A balancer sends new connections to the next replica as soon as the first is told to stop, and leaves open ones alone.
func TestTheShutdownDelayMovesKeepAliveClientsWithoutAReset(t *testing.T) {
	t.Parallel()
	onEachServer(t, func(t *testing.T, start starter) {
		const clients = 100
		stopping := start(t, 5*time.Second)
		next := serveBare(t, 0)
		var backend atomic.Pointer[target]
		backend.Store(&stopping)
		reviews := stopping.proxies(herd.Herd{Link: herd.Link{Latency: 20 * time.Millisecond}})

		var connected atomic.Int64
		var asking sync.WaitGroup
		defer asking.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		for n := range clients {
			transport := &http.Transport{DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return backend.Load().dialOver(ctx, reviews.Link)
			}}
			asking.Go(func() {
				defer transport.CloseIdleConnections()
				countConnected := sync.OnceFunc(func() { connected.Add(1) })
				for ctx.Err() == nil {
					err := reviews.Ask(context.Background(), &http.Client{Transport: transport})
					if err != nil {
						t.Error(err)
						return
					}
					countConnected()
					time.Sleep(time.Duration(n) * 2 * time.Millisecond)
				}
			})
		}
		stopping.Await(t, "all clients to be connected", func() error {
			if connected.Load() < clients {
				return errors.New("some aren't")
			}
			return nil
		})
		backend.Store(&next)
		stopping.Signal(t, syscall.SIGTERM)
		if result := stopping.Wait(t); result.Code != 0 {
			t.Errorf("the end is %+v", result)
		}
	})
}

// dialOver connects to the reviews.
func (s target) dialOver(ctx context.Context, link herd.Link) (net.Conn, error) {
	conn, err := link.Dial(ctx, s.ReviewAddress)
	if err != nil {
		return nil, err
	}
	return tls.Client(conn, s.tlsConfig()), nil
}
