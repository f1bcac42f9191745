package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/http2"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/rawhttp"
)

const (
	serverName  = "oidc.example.com"
	get         = "GET / HTTP/1.1\r\nHost: " + serverName + "\r\n\r\n"
	getAndClose = "GET / HTTP/1.1\r\nConnection: close\r\nHost: " + serverName + "\r\n\r\n"
	// margin is "just", as in just under a limit.
	margin = 3 * sweepInterval
)

// pipes is a listener in memory, on which synctest's clock runs.
type pipes struct {
	conns    chan net.Conn
	failures chan error
	closed   chan struct{}
	once     sync.Once
}

func newPipes() *pipes {
	return &pipes{conns: make(chan net.Conn), failures: make(chan error), closed: make(chan struct{})}
}

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case err := <-p.failures:
		return nil, err
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(t *testing.T) net.Conn {
	client, server := net.Pipe()
	p.conns <- server
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// running is a server with TLS in a synctest bubble. A path that is a duration takes that long to answer.
type running struct {
	t                *testing.T
	ca               *harness.CA
	documents, admin *pipes
	// reviews is nil unless the test asks for it.
	reviews  *pipes
	registry *prometheus.Registry
	log      harness.Buffer
	begun    atomic.Int32
	stop     func()
	done     chan struct{}
}

func start(t *testing.T, options ...func(*Config)) *running {
	ctx, stop := context.WithCancel(t.Context())
	r := &running{t: t, ca: harness.NewCA(t), registry: prometheus.NewRegistry(), stop: stop, done: make(chan struct{})}
	r.documents = newPipes()
	r.admin = newPipes()
	pair := r.ca.Issue(t, serverName).TLS
	config := Config{
		Ready:          func() error { return nil },
		Status:         func(issuerurl.Address) status.Report { return status.Report{} },
		Admin:          r.admin,
		Listener:       r.documents,
		Documents:      r,
		Reviews:        r,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil },
		Registry:       r.registry,
		Logger:         slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	for _, option := range options {
		option(&config)
	}
	r.reviews, _ = config.ReviewListener.(*pipes)
	go func() {
		defer close(r.done)
		if err := Run(ctx, config); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		<-r.done
		// Closing a TLS connection that nobody reads takes five seconds.
		time.Sleep(time.Minute)
	})
	return r
}

func withBound(connections int) func(*Config) {
	return func(c *Config) { c.MaxConnections = connections }
}

func withDelay(delay time.Duration) func(*Config) { return func(c *Config) { c.ShutdownDelay = delay } }

func withReviews(c *Config) { c.ReviewListener = newPipes() }

func (r *running) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.begun.Add(1)
	if request.URL.Path == "/read" {
		_, _ = io.Copy(io.Discard, request.Body)
	}
	delay, _ := time.ParseDuration(strings.TrimPrefix(request.URL.Path, "/"))
	select {
	case <-time.After(delay):
		_, _ = io.WriteString(w, "document")
	case <-request.Context().Done():
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (r *running) secure(conn net.Conn, protocols ...string) *tls.Conn {
	return tls.Client(conn, &tls.Config{RootCAs: r.ca.Pool(), ServerName: serverName, NextProtos: protocols})
}

func (r *running) dial(protocols ...string) *tls.Conn {
	r.t.Helper()
	conn := r.secure(r.documents.dial(r.t), protocols...)
	if err := conn.Handshake(); err != nil {
		r.t.Fatal(err)
	}
	return conn
}

func (r *running) send(text string) *tls.Conn {
	r.t.Helper()
	conn := r.dial()
	if _, err := io.WriteString(conn, text); err != nil {
		r.t.Fatal(err)
	}
	return conn
}

func (r *running) dialHTTP2() *rawhttp.HTTP2 { return rawhttp.NewHTTP2(r.dial("h2"), serverName) }

// finish sends the rest of a request, and returns the status code, or 0 if there is no whole answer.
func finish(conn net.Conn, rest string) int {
	// A read and a write would wait for one handshake on a mutex, which stops synctest's clock.
	if secured, ok := conn.(*tls.Conn); ok && secured.Handshake() != nil {
		return 0
	}
	if rest != "" {
		go func() { _, _ = io.WriteString(conn, rest) }()
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if _, err := io.ReadAll(response.Body); err != nil {
		return 0
	}
	return response.StatusCode
}

// asksToClose sends the rest of a request, and returns whether the answer has "Connection: close".
func asksToClose(t *testing.T, conn net.Conn, rest string) bool {
	t.Helper()
	if rest != "" {
		_, _ = io.WriteString(conn, rest)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.Close {
		go hangUpTime(conn)
	}
	return response.Close
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectAbout(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got < want || got > want+margin {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func timeOf(do func()) time.Duration {
	begun := time.Now()
	do()
	return time.Since(begun)
}

func hangUpTime(conn net.Conn) time.Duration {
	return timeOf(func() { _, _ = io.Copy(io.Discard, conn) })
}

func TestHeadersOf64KiBAreAnsweredAndLargerOnesRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for size, want := range map[int]int{64 << 10: 200, 64<<10 + 1: 431, 1 << 20: 431} {
			padding := strings.Repeat("x", size-len(get)-len("Padding: \r\n"))
			expect(t, "HTTP/1.1", finish(r.dial(), strings.Replace(get, "\r\n", "\r\nPadding: "+padding+"\r\n", 1)), want)
			if size < 1<<20 {
				expect(t, "HTTP/2", r.dialHTTP2().Get("/", "padding", padding), want)
			}
		}
	})
}

func TestOverAHundredHeaderFieldsAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for count, want := range map[int]int{100: 200, 101: 431, 200: 431} {
			fields := strings.Repeat("Field: "+strings.Repeat("x", 100)+"\r\n", count)
			expect(t, "HTTP/1.1", finish(r.dial(), strings.Replace(get, "\r\n", "\r\n"+fields, 1)), want)
			expect(t, "HTTP/2", r.dialHTTP2().Get("/", slices.Repeat([]string{"field", "x"}, count)...), want)
		}
	})
}

func TestUnfinishedHeadersAreReadForFewLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := start(t).dial()
		expect(t, "an earlier request", finish(conn, get), 200)
		took := timeOf(func() {
			expect(t, "the answer", finish(conn, get[:16]+strings.Repeat("Field: "+strings.Repeat("x", 100)+"\r\n", 250)), 400)
		})
		expect(t, "the time", took, 0)
	})
}

func TestTheNamesOfTrailersCountAsFields(t *testing.T) {
	const head = "POST /read HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
	names := func(count int) (list string) {
		for i := range count {
			list += fmt.Sprint(i, ",")
		}
		return list
	}
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		expect(t, "a few", finish(r.dial(), head+"Trailer: "+names(3)+"\r\n\r\n0\r\n\r\n"), 200)
		expect(t, "too many", finish(r.dial(), head+"Trailer: "+names(101)+"\r\n\r\n0\r\n\r\n"), 431)
		expect(t, "unfinished", finish(r.dial(), head+"Trailer: "+names(5000)), 400)
		expect(t, "folded", finish(r.dial(), head+"Trailer: a,\r\n "+names(5000)), 400)
		expect(t, "commas in another field", finish(r.dial(), head+"Cookie: "+names(5000)+"\r\n\r\n0\r\n\r\n"), 200)

		conn := r.dial()
		expect(t, "a body that names the field", finish(conn, "POST /read HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\n\ntrailer:\n"), 200)
		expect(t, "commas after that", finish(conn, get[:16]+"Cookie: "+names(5000)+"\r\n"+get[16:]), 200)
		expect(t, "a request with the start of the next", finish(conn, get+head+"tRAI"), 200)
		expect(t, "the rest of that", finish(conn, "ler: "+names(5000)), 400)
	})
}

func TestAnOversizedHandshakeIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for names, want := range map[int]int{4000: 200, 10_000: 0} {
			protocols := append(slices.Repeat([]string{"x"}, names), "http/1.1")
			expect(t, "the answer", finish(r.secure(r.documents.dial(t), protocols...), get), want)
		}
	})
}

func TestLinesOfBodiesAndOfEarlierRequestsAreNoHeaderLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := start(t).dial()
		post := "POST /read HTTP/1.1\r\nHost: a\r\nContent-Length: 10000\r\n\r\n" + strings.Repeat("\n", 10000)
		for range 200 {
			expect(t, "a POST", finish(conn, post), 200)
			expect(t, "a GET", finish(conn, get), 200)
		}
	})
}

func TestAClientHasThirtySecondsForEachStep(t *testing.T) {
	steps := map[string]func(r *running, stall func()) int{
		"the handshake": func(r *running, stall func()) int {
			conn := r.secure(r.documents.dial(r.t))
			stall()
			return finish(conn, get)
		},
		"the first byte": func(r *running, stall func()) int {
			conn := r.dial()
			stall()
			return finish(conn, get)
		},
		"the headers": func(r *running, stall func()) int {
			conn := r.send(get[:16])
			stall()
			return finish(conn, get[16:])
		},
		"the headers of a second request": func(r *running, stall func()) int {
			conn := r.dial()
			finish(conn, get)
			time.Sleep(time.Minute)
			_, _ = io.WriteString(conn, get[:16])
			stall()
			return finish(conn, get[16:])
		},
	}
	for name, step := range steps {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t)
				expect(t, "just under", step(r, func() { time.Sleep(30*time.Second - margin) }), 200)
				expect(t, "just over", step(r, func() { time.Sleep(30*time.Second + margin) }), 0)
			})
		})
	}
}

func TestDrippingHeadersGainsNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := start(t).send(get[:16])
		go func() {
			for err := error(nil); err == nil; time.Sleep(900 * time.Millisecond) {
				_, err = io.WriteString(conn, "Drip: 1\r\n")
			}
		}()
		expectAbout(t, "the time", hangUpTime(conn), 30*time.Second)
	})
}

func TestAConnectionMayBeIdleForNinetySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for idle, want := range map[time.Duration]int{90*time.Second - margin: 200, 90*time.Second + margin: 0} {
			first := r.dial()
			second := r.dialHTTP2()
			expect(t, "the first answer", finish(first, get), 200)
			expect(t, "the first answer over HTTP/2", second.Get("/"), 200)
			time.Sleep(idle)
			expect(t, "HTTP/1.1 after "+idle.String(), finish(first, get), want)
			expect(t, "HTTP/2 after "+idle.String(), second.Get("/"), want)
		}
	})
}

func TestABodyThatNeverComesHoldsAConnectionForThirtySecondsAtMost(t *testing.T) {
	for _, head := range []string{
		"POST / HTTP/1.1\r\nContent-Length: 100",
		"POST /read HTTP/1.1\r\nContent-Length: 100",
		"GET / HTTP/1.1\r\nTransfer-Encoding: chunked",
		"POST / HTTP/1.1\r\nContent-Length: 100\r\nExpect: 100-continue",
		"POST / HTTP/1.1\r\nContent-Length: 100\r\nExpect: else",
		"OPTIONS * HTTP/1.1\r\nContent-Length: 100",
	} {
		synctest.Test(t, func(t *testing.T) {
			held := hangUpTime(start(t).send(head + "\r\nHost: a\r\n\r\n"))
			if held > 31*time.Second {
				t.Errorf("%s: held for %s", head, held)
			}
		})
	}
}

func TestASlowAnswerOutlastsTheTimeForHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		conn := r.send("GET /25s")
		time.Sleep(20 * time.Second)
		expect(t, "HTTP/1.1", finish(conn, get[len("GET /"):]), 200)
		expect(t, "HTTP/2", r.dialHTTP2().Get("/25s"), 200)
	})
}

func TestAClientHasThirtySecondsToReadItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for wait, want := range map[time.Duration]int{30*time.Second - margin: 200, 30*time.Second + margin: 0} {
			first := r.send(get)
			second := r.dialHTTP2()
			_ = second.CloseWindow()
			stream, _ := second.Send("GET", "/")
			time.Sleep(wait)
			expect(t, "HTTP/1.1 after "+wait.String(), finish(first, ""), want)
			_ = second.Write(func(f *http2.Framer) error { return f.WriteWindowUpdate(stream, 100) })
			expect(t, "HTTP/2 after "+wait.String(), second.Status(), want)
		}
	})
}

func TestTheDrainAnswersEveryRequestUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		slow := r.send(strings.Replace(get, "/", "/14s", 1))
		slowHTTP2 := r.dialHTTP2()
		_, _ = slowHTTP2.Send("GET", "/14s")
		halfSent := r.send(get[:16])
		justAccepted := r.secure(r.documents.dial(t))
		synctest.Wait()
		r.stop()
		time.Sleep(4 * time.Second)
		expect(t, "half sent", finish(halfSent, get[16:]), 200)
		expect(t, "just accepted", finish(justAccepted, get), 200)
		expect(t, "slow", finish(slow, ""), 200)
		expect(t, "slow over HTTP/2", slowHTTP2.Status(), 200)
	})
}

func TestFromSIGTERMOnEveryHTTP1AnswerAsksToClose(t *testing.T) {
	for _, delay := range []time.Duration{0, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, withDelay(delay))
			underWay := r.send(strings.Replace(get, "/", "/2s", 1))
			idle := r.dial()
			expect(t, "before", asksToClose(t, idle, get), false)
			r.stop()
			time.Sleep(standstillTime / 2)
			expect(t, "a request that was on its way", asksToClose(t, idle, get), true)
			expect(t, "a request under way", asksToClose(t, underWay, ""), true)
			expect(t, "counted as making room", r.closed(), "0 0 0")
		})
	}
}

func TestTheDrainIsBounded(t *testing.T) {
	for name, test := range map[string]struct {
		client func(*running)
		most   time.Duration
	}{
		"no client":           {func(*running) {}, 0},
		"an idle client":      {func(r *running) { r.keepAlive() }, time.Second},
		"an idle HTTP/2 one":  {func(r *running) { r.dialHTTP2().Get("/") }, 2 * time.Second},
		"a silent one":        {func(r *running) { r.documents.dial(r.t) }, 7 * time.Second},
		"one that won't read": {func(r *running) { r.send(get) }, 15 * time.Second},
		// Closing a TLS connection waits five seconds for its client to read.
		"several that won't read": {func(r *running) {
			for range 10 {
				r.send(strings.Replace(get, "/", "/1h", 1))
			}
		}, 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t)
				test.client(r)
				synctest.Wait()
				if took := timeOf(func() { r.stop(); <-r.done }); took > test.most+margin {
					t.Errorf("the drain took %s, not %s at most", took, test.most)
				}
			})
		})
	}
}

func TestDuringTheShutdownDelayOnlyReadinessFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withDelay(5*time.Second))
		probe := func(path string) int { return finish(r.admin.dial(t), strings.Replace(get, "/", path, 1)) }
		expect(t, "/readyz before", probe("/readyz"), 200)
		r.stop()
		time.Sleep(5*time.Second - margin)
		expect(t, "/readyz", probe("/readyz"), 503)
		expect(t, "/livez", probe("/livez"), 200)
		conn := r.dial()
		expect(t, "a document", finish(conn, get), 200)
		go hangUpTime(conn)
		time.Sleep(2 * margin)
		_, err := r.documents.Accept()
		expect(t, "closed afterwards", errors.Is(err, net.ErrClosed), true)
	})
}

func TestAConnectionThatClosesWithAStreamOpenIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		client, server := net.Pipe()
		held := &struct{ net.Conn }{server}
		pointer := weak.Make(held)
		r.documents.conns <- held
		_, _ = rawhttp.NewHTTP2(r.secure(client, "h2"), serverName).Send("GET", "/1h")
		synctest.Wait()
		_ = client.Close()
		// By now only a timer as long as the idle limit could be left.
		time.Sleep(time.Minute)
		// A pool lets go after two collections.
		for range 3 {
			runtime.GC()
		}
		expect(t, "freed", pointer.Value() == nil, true)
	})
}

func TestClientsChooseNeitherHowMuchIsLoggedNorAtWhatLevel(t *testing.T) {
	var output strings.Builder
	logger := log.New(newErrorLog(slog.New(slog.NewTextHandler(&output, &slog.HandlerOptions{Level: slog.LevelDebug}))), "", 0)
	for range 100 {
		logger.Print("http: TLS handshake error from 127.0.0.1:1: unsupported protocols: ", strings.Repeat("panic serving ", 1000))
	}
	if logged := output.String(); strings.Count(logged, "\n") != 1 || len(logged) > 400 || !strings.Contains(logged, "level=DEBUG") {
		t.Errorf("the log is %.500q", logged)
	}
	logger.Print("http2: panic serving 127.0.0.1:1: oops")
	expect(t, "a panic is an error", strings.Contains(output.String(), "level=ERROR"), true)
}
