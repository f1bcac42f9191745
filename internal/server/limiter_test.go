package server

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/rawhttp"
)

// closed returns how many connections were closed for each reason, as "answered idle stalled".
func (r *running) closed() string {
	families, _ := r.registry.Gather()
	var counts []string
	for _, family := range families {
		if family.GetName() == "issuer_discovery_connections_closed_total" {
			for _, series := range family.GetMetric() {
				counts = append(counts, fmt.Sprint(series.GetCounter().GetValue()))
			}
		}
	}
	return strings.Join(counts, " ")
}

// keepAlive makes a request, and returns whether the server has closed the connection since.
func (r *running) keepAlive() *atomic.Bool {
	conn := r.dial()
	closed := &atomic.Bool{}
	expect(r.t, "a keep-alive request", finish(conn, get), 200)
	go func() {
		hangUpTime(conn)
		closed.Store(true)
	}()
	return closed
}

// herd returns when that many clients have each had an answer.
func (r *running) herd(clients int, path string) {
	var asking sync.WaitGroup
	for range clients {
		asking.Go(func() {
			conn := r.dial()
			expect(r.t, "an answer in the herd", finish(conn, strings.Replace(get, "/", path, 1)), 200)
			go hangUpTime(conn)
		})
	}
	asking.Wait()
}

func (r *running) waitOfANewcomer(request string) time.Duration {
	return timeOf(func() { expect(r.t, "the newcomer's answer", finish(r.dial(), request), 200) })
}

func TestAtTheBoundFewOfTheConnectionsThatHaveLongBeenIdleMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(16))
		for range 15 {
			r.keepAlive()
		}
		time.Sleep(2 * maxQuietTime)
		latestClosed := r.keepAlive()
		expect(t, "closed with nobody waiting", r.closed(), "0 0 0")
		expectAbout(t, "the wait", r.waitOfANewcomer(getAndClose), standstillTime-sweepInterval)
		time.Sleep(time.Second)
		expect(t, "the reasons", r.closed(), "0 2 0")
		expect(t, "the one that was used lately is closed", latestClosed.Load(), false)
	})
}

func TestAtTheBoundAConnectionMayBeIdleForFiveSeconds(t *testing.T) {
	for name, idle := range map[string]func(*running){
		"HTTP/1.1": func(r *running) { r.keepAlive() },
		"HTTP/2":   func(r *running) { r.dialHTTP2().Get("/") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(1))
				idle(r)
				expectAbout(t, "the wait", r.waitOfANewcomer(getAndClose), 5*time.Second)
				expect(t, "the reasons", r.closed(), "0 1 0")
			})
		})
	}
}

func TestAtTheBoundAnswersAskTheClientToClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		busy := r.dial()
		expect(t, "with nobody waiting", asksToClose(t, busy, get), false)
		newcomer := r.secure(r.documents.dial(t))
		time.Sleep(time.Second)
		expect(t, "with a newcomer waiting", asksToClose(t, busy, get), true)
		expect(t, "the reasons", r.closed(), "1 0 0")
		expect(t, "the newcomer's answer", finish(newcomer, get), 200)
	})
}

func TestAtTheBoundAnHTTP2AnswerComesWithGoAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		busy := r.dialHTTP2()
		newcomer := r.secure(r.documents.dial(t))
		synctest.Wait()
		expect(t, "the answer", busy.Get("/"), 200)
		expect(t, "the newcomer's answer", finish(newcomer, getAndClose), 200)
		expect(t, "told to go", busy.ToldToGo(), true)
		expect(t, "the reasons", r.closed(), "1 0 0")
	})
}

func TestWhileTheQueueMovesNoIdleConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(3))
		closed := r.keepAlive()
		time.Sleep(2 * maxQuietTime)
		r.herd(80, "/200ms")
		expect(t, "closed", closed.Load(), false)
	})
}

func TestAHerdDoesNotFileThroughOneSlotBesideQuietConnections(t *testing.T) {
	for name, open := range map[string]func(*running){
		"idle":   func(r *running) { r.keepAlive() },
		"silent": func(r *running) { r.documents.dial(r.t) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(128))
				for range 127 {
					open(r)
				}
				time.Sleep(maxQuietTime)
				if took := timeOf(func() { r.herd(150, "/400ms") }); took > 5*time.Second {
					t.Errorf("the herd took %s", took)
				}
			})
		})
	}
}

func TestAtTheBoundASlowButSteadyClientIsNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		slow := r.send(get[:16] + "Cookie: ")
		newcomer := r.secure(r.documents.dial(t))
		for range 150 {
			time.Sleep(100 * time.Millisecond)
			_, _ = io.WriteString(slow, strings.Repeat("x", 400))
		}
		expect(t, "asked to close", asksToClose(t, slow, "\r\n"+get[16:]), true)
		expect(t, "the newcomer's answer", finish(newcomer, get), 200)
	})
}

func TestClientsOfTheDocumentsCannotDelayAReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(16), withReviews)
		for range 8 {
			r.stallHTTP2()
		}
		r.documents.dial(t)
		synctest.Wait()
		took := timeOf(func() {
			expect(t, "HTTP/1.1", finish(r.secure(r.reviews.dial(t)), get), 200)
			expect(t, "HTTP/2", rawhttp.NewHTTP2(r.secure(r.reviews.dial(t), "h2"), serverName).Get("/"), 200)
		})
		expect(t, "the wait", took, 0)
		expect(t, "the documents are at their bound", strings.Contains(r.log.String(), "listener=documents connections=8"), true)
	})
}

func TestOnlyAStalledClientIsCutOffToMakeRoom(t *testing.T) {
	for name, stall := range map[string]func(*running){
		"silent":                  func(r *running) { r.documents.dial(r.t) },
		"silent after TLS":        func(r *running) { r.dial() },
		"in its headers":          func(r *running) { r.send(get[:16]) },
		"in its body":             func(r *running) { r.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n") },
		"in a body that is read":  func(r *running) { r.send("POST /read HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n") },
		"not reading":             func(r *running) { r.send(get) },
		"not reading over HTTP/2": (*running).stallHTTP2,
		"dripping": func(r *running) {
			conn := r.send(get[:16])
			go func() {
				for err := error(nil); err == nil; time.Sleep(500 * time.Millisecond) {
					_, err = io.WriteString(conn, "x")
				}
			}()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, withBound(3))
				// These two wait for the server, as for a review in RBAC mode.
				patient := r.send(strings.Replace(get, "/", "/20s", 1))
				patientHTTP2 := r.dialHTTP2()
				_, _ = patientHTTP2.Send("GET", "/20s")
				stall(r)
				expectAbout(t, "the wait", r.waitOfANewcomer(get), maxQuietTime-sweepInterval)
				expect(t, "stalled", strings.Fields(r.closed())[2], "1")
				expect(t, "the patient one", finish(patient, ""), 200)
				expect(t, "the patient one over HTTP/2", patientHTTP2.Status(), 200)
			})
		})
	}
}

func TestASlowClientIsLeftAloneWhileTheQueueMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(3))
		slow := r.send(get[:16])
		r.herd(80, "/200ms")
		expect(t, "the slow one's answer", finish(slow, get[16:]), 200)
	})
}

func TestReachingTheBoundIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		for start := time.Now(); time.Since(start) < 100*time.Second; {
			r.keepAlive()
			time.Sleep(time.Second)
		}
		r.stop()
		<-r.done
		expect(t, "lines", strings.Count(r.log.String(), "raise --max-connections"), 2)
	})
}

func TestWithNoFileDescriptorLeftTheServerGoesOnAndSaysWhatToRaise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		for range 100 {
			r.documents.failures <- &net.OpError{Op: "accept", Err: syscall.EMFILE}
		}
		expect(t, "afterwards", finish(r.dial(), get), 200)
		expect(t, "lines", strings.Count(r.log.String(), "ulimit -n"), 1)
	})
}

func TestSilentConnectionsKeepNoProbeWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		expectAbout(t, "the wait", timeOf(func() {
			for range 4 * adminConnections {
				r.admin.dial(t)
			}
			expect(t, "the probe", finish(r.admin.dial(t), strings.Replace(get, "/", "/livez", 1)), 200)
		}), 0)
	})
}

func TestTheDrainServesThoseWhoWaitForAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, withBound(1))
		var herd sync.WaitGroup
		for range 10 {
			herd.Go(func() {
				conn := r.dial()
				expect(t, "the answer", finish(conn, strings.Replace(get, "/", "/200ms", 1)), 200)
				hangUpTime(conn)
			})
		}
		synctest.Wait()
		r.stop()
		herd.Wait()
	})
}

func TestASweepBetweenTwoWaitersDoesNotHideTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSemaphore(1, 1)
		s.acquire(nil)
		expect(t, "a queue with no waiter", s.hasQueue(), false)
		go s.acquire(nil)
		synctest.Wait()
		s.release()
		synctest.Wait()
		s.tick()
		expect(t, "a queue just after a waiter has left it", s.hasQueue(), true)
		s.tick()
		expect(t, "a queue though no other has come", s.hasQueue(), false)
	})
}
