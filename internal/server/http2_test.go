package server

import (
	"bytes"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/issuerdiscovery/issuer-discovery/test/rawhttp"
)

// fewTurns is a bound with minTurns, and with slots to spare.
const fewTurns = minTurns * connectionsPerTurn

// stallHTTP2 makes a request whose answer can't be sent.
func (r *running) stallHTTP2() { r.stallHTTP2With() }

func (r *running) stallHTTP2With(headers ...string) {
	conn := r.dial("h2")
	// A pipe takes no bytes until the server reads, which it doesn't without a turn.
	go func() {
		client := rawhttp.NewHTTP2(conn, serverName)
		_ = client.CloseWindow()
		_, _ = client.Send("GET", "/", headers...)
	}()
	synctest.Wait()
}

// dialWithoutPreface reads the server's settings, which a socket's buffer would take and a pipe doesn't.
func (r *running) dialWithoutPreface() net.Conn {
	conn := r.dial("h2")
	_, err := http2.NewFramer(nil, conn).ReadFrame()
	expect(r.t, "the error of the first frame", err, nil)
	return conn
}

func (r *running) waitOfAnHTTP2Newcomer() time.Duration {
	return timeOf(func() { expect(r.t, "the newcomer's answer", r.dialHTTP2().Get("/"), 200) })
}

func TestTheDocumentsUseHTTP2OnlyForClientsThatSpeakNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		expect(t, "with a choice", r.dial("h2", "http/1.1").ConnectionState().NegotiatedProtocol, "http/1.1")
		expect(t, "with no choice", r.dialHTTP2().Get("/"), 200)
	})
}

func TestTheReviewsPreferHTTP2UntilTheyAreCrowded(t *testing.T) {
	for name, crowd := range map[string]func(*running){
		"many connections": func(r *running) {
			for range 4 {
				r.reviews.dial(r.t)
			}
		},
		"stalled turns": func(r *running) {
			for range minTurns {
				_ = r.secure(r.reviews.dial(r.t), "h2").Handshake()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(32), withReviews)
				negotiate := func() string {
					conn := r.secure(r.reviews.dial(t), "http/1.1", "h2")
					_ = conn.Handshake()
					return conn.ConnectionState().NegotiatedProtocol
				}
				expect(t, "at first", negotiate(), "h2")
				crowd(r)
				time.Sleep(standstillTime + margin)
				expect(t, "in the crowd", negotiate(), "http/1.1")
			})
		})
	}
}

func TestFewHTTP2ConnectionsHaveRequestsInFlightAndTheOthersAreServedInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		var clients sync.WaitGroup
		for range 3 * minTurns {
			clients.Go(func() { expect(t, "an answer", r.dialHTTP2().Get("/3s"), 200) })
		}
		synctest.Wait()
		expect(t, "requests in flight", r.begun.Load(), minTurns)
		expect(t, "HTTP/1.1 waits", r.waitOfANewcomer(get), 0)
		clients.Wait()
	})
}

// Until the server's settings arrive, clients assume the 100 streams that RFC 9113 recommends.
func TestAFirstBurstPastTheStreamsIsRefusedSoThatItCanBeSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const burst = 100
		client := start(t).dialHTTP2()
		for range burst {
			_, err := client.Send("GET", "/3s")
			expect(t, "the error of a request", err, nil)
		}
		statuses := map[int]int{}
		for range burst {
			statuses[client.Status()]++
		}
		expect(t, "answered", statuses[200], maxStreams)
		expect(t, "refused", client.Refused(), burst-maxStreams)
		expect(t, "a request that is sent again", client.Get("/"), 200)
	})
}

func TestAtTheBoundThoseThatWaitForATurnBehindSlowAnswersAreNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(6))
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() { expect(t, "an answer", r.dialHTTP2().Get("/6s"), 200) })
		}
		clients.Wait()
		expect(t, "cut off", strings.HasSuffix(r.closed(), " 0"), true)
	})
}

func TestAtTheBoundAnIdleClientWhoseRequestWaitsForATurnIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(minTurns+1))
		idle := r.dialHTTP2()
		expect(t, "the first answer", idle.Get("/"), 200)
		time.Sleep(2 * maxQuietTime)
		for range minTurns {
			r.stallHTTP2()
		}
		r.documents.dial(t)
		expect(t, "the second answer", idle.Get("/"), 200)
	})
}

func TestAConnectionThatHasJustGotItsTurnIsNotStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(fewTurns, newConnectionMetrics(), slog.New(slog.DiscardHandler))
		socket, _ := net.Pipe()
		c, _ := l.admit(t.Context(), socket)
		pass := func(duration time.Duration) {
			for range duration / sweepInterval {
				c.tick()
			}
		}
		pass(maxQuietTime)
		c.startHTTP2()
		expect(t, "stalled at once", c.stallsInTurn(), false)
		pass(maxQuietTimeInTurn)
		expect(t, "stalled later", c.stallsInTurn(), true)
	})
}

func TestAClientThatIsLateWithItsPrefaceLosesItsTurnAndKeepsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		var late []net.Conn
		for range minTurns {
			late = append(late, r.dialWithoutPreface())
		}
		expectAbout(t, "the newcomer's wait", r.waitOfAnHTTP2Newcomer(), maxPrefaceTime)
		time.Sleep(maxQuietTime)
		for _, conn := range late {
			expect(t, "a late client's answer", rawhttp.NewHTTP2(conn, serverName).Get("/"), 200)
		}
		expect(t, "the reasons", r.closed(), "0 0 0")
	})
}

func TestSettingsThatComeAfterThePrefaceDoNotWaitBehindStalledConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		conn := r.dialWithoutPreface()
		_, _ = conn.Write([]byte(http2.ClientPreface))
		for range minTurns {
			r.stallHTTP2()
		}
		time.Sleep(margin)
		framer := http2.NewFramer(conn, conn)
		_ = framer.WriteSettings()
		_, err := framer.ReadFrame()
		expect(t, "the error of the acknowledgement", err, nil)
	})
}

func TestAPrefaceThatDripsHoldsOnlyTheFirstTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		for range minTurns {
			conn := r.dialWithoutPreface()
			time.AfterFunc(2*maxPrefaceTime, func() { _, _ = conn.Write([]byte(http2.ClientPreface[:1])) })
		}
		time.Sleep(2*maxPrefaceTime + margin)
		expect(t, "the wait", r.waitOfAnHTTP2Newcomer(), 0)
	})
}

func TestAHerdDoesNotFileThroughOneTurnBesideStalledConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for range DefaultMaxConnections/connectionsPerTurn - 1 {
			r.stallHTTP2()
		}
		var clients sync.WaitGroup
		for range 100 {
			clients.Go(func() { expect(t, "an answer", r.dialHTTP2().Get("/200ms"), 200) })
		}
		if took := timeOf(clients.Wait); took > maxQuietTimeInTurn+4*time.Second {
			t.Errorf("the herd took %s", took)
		}
	})
}

func TestLongUnfinishedHeadersKeepTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		for range minTurns {
			client := r.dialHTTP2()
			synctest.Wait()
			_, _ = client.Begin("GET", "/", "padding", strings.Repeat("x", 2*maxTLSInput))
		}
		expectAbout(t, "the wait", r.waitOfAnHTTP2Newcomer(), maxQuietTimeInTurn)
	})
}

func TestAClientThatPausesInItsTurnIsServedWhileOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		var clients sync.WaitGroup
		for range minTurns {
			client := r.dialHTTP2()
			synctest.Wait()
			stream, _ := client.Begin("GET", "/", "padding", strings.Repeat("x", 2*maxTLSInput))
			clients.Go(func() {
				time.Sleep(2500 * time.Millisecond)
				_ = client.Write(func(f *http2.Framer) error { return f.WriteContinuation(stream, true, nil) })
				expect(t, "the answer after the pause", client.Status(), 200)
			})
		}
		expectAbout(t, "the newcomer's wait", r.waitOfAnHTTP2Newcomer(), 2500*time.Millisecond)
		clients.Wait()
	})
}

func TestThoseThatWaitForATurnBehindStalledOnesGiveUpTheirSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		for range fewTurns {
			r.stallHTTP2()
		}
		// The herd needs every slot, and takes 28 s, plus 3 s each time that a stalled connection gets a turn just in time
		// to be spared. If only those that have a turn were cut off, it would take 110 s.
		if took := timeOf(func() { r.herd(fewTurns, "/20s") }); took > 80*time.Second {
			t.Errorf("a herd of HTTP/1.1 took %s", took)
		}
	})
}

func TestAnHTTP2ConnectionWithNoOpenStreamHoldsNoTurn(t *testing.T) {
	for name, use := range map[string]func(*rawhttp.HTTP2){
		"unused":   func(*rawhttp.HTTP2) {},
		"answered": func(client *rawhttp.HTTP2) { client.Get("/") },
		"cancelled": func(client *rawhttp.HTTP2) {
			stream, _ := client.Send("GET", "/1h")
			_ = client.Write(func(f *http2.Framer) error { return f.WriteRSTStream(stream, http2.ErrCodeCancel) })
		},
		"answered before its body": func(client *rawhttp.HTTP2) {
			stream, _ := client.Send("POST", "/")
			client.Status()
			for range 3 {
				_ = client.Write(func(f *http2.Framer) error { return f.WriteData(stream, false, make([]byte, 16<<10)) })
			}
		},
		"in its headers": func(client *rawhttp.HTTP2) { _, _ = client.Begin("GET", "/") },
		"broken off": func(client *rawhttp.HTTP2) {
			_, _ = client.Send("GET", "/1h")
			_ = client.Write(func(f *http2.Framer) error { return f.WriteContinuation(9, true, nil) })
			time.Sleep(2 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(fewTurns))
				for range minTurns {
					use(r.dialHTTP2())
				}
				expect(t, "the wait", r.waitOfAnHTTP2Newcomer(), 0)
			})
		})
	}
}

func TestAStalledHTTP2ConnectionLosesATurnThatIsWanted(t *testing.T) {
	for name, headers := range map[string][]string{
		"an answer of the handler": nil,
		"a refusal of net/http":    {"connection", "close"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(fewTurns))
				slow := r.send(get[:16])
				for range minTurns {
					r.stallHTTP2With(headers...)
				}
				expectAbout(t, "the wait", r.waitOfAnHTTP2Newcomer(), maxQuietTimeInTurn)
				expect(t, "the reasons", r.closed(), "0 0 2")
				expect(t, "a slow client that held no turn", finish(slow, get[16:]), 200)
				expect(t, "logged", strings.Contains(r.log.String(), "HTTP/2 clients wait"), true)
			})
		})
	}
}

// keepBusy sends a request of a second every 400 ms, until the server says to go or time is up.
func keepBusy(t *testing.T, client *rawhttp.HTTP2, duration time.Duration) {
	sent := 0
	for end := time.Now().Add(duration); time.Now().Before(end) && !client.ToldToGo(); sent++ {
		_, _ = client.Send("GET", "/1s")
		time.Sleep(400 * time.Millisecond)
	}
	for range sent {
		expect(t, "an answer to a busy client", client.Status(), 200)
	}
}

func TestAnHTTP2ConnectionThatIsNeverIdleLastsUntilItsTurnIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(fewTurns))
		var busy sync.WaitGroup
		var toldToGo atomic.Int32
		for range minTurns {
			client := r.dialHTTP2()
			busy.Go(func() {
				keepBusy(t, client, 39*time.Second)
				if client.ToldToGo() {
					toldToGo.Add(1)
				}
			})
		}
		time.Sleep(35 * time.Second)
		expect(t, "told to go with nobody waiting", toldToGo.Load(), 0)
		if wait := r.waitOfAnHTTP2Newcomer(); wait > 2*time.Second {
			t.Errorf("the newcomer waited %s", wait)
		}
		busy.Wait()
	})
}

func TestFramesThatAreNoRequestKeepASlotForThirtySecondsAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		client := r.dialHTTP2()
		go func() {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = client.Send("GET", "/", "connection", strings.Repeat("x", 2*minTraffic))
			}
		}()
		if wait := r.waitOfANewcomer(get); wait > readTimeout+maxQuietTime {
			t.Errorf("the newcomer waited %s", wait)
		}
	})
}

func TestAnHTTP2ClientThatDoesNotReadIsNotReadFrom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := start(t).dial("h2")
		var ping bytes.Buffer
		_ = http2.NewFramer(&ping, nil).WritePing(false, [8]byte{})
		var sent atomic.Int32
		go func() {
			rawhttp.NewDeafHTTP2(conn, serverName)
			time.Sleep(time.Second)
			for range 1000 {
				if _, err := conn.Write(ping.Bytes()); err != nil {
					return
				}
				sent.Add(1)
			}
		}()
		time.Sleep(2 * time.Second)
		if sent.Load() > 1 {
			t.Errorf("the server took %d pings", sent.Load())
		}
	})
}
