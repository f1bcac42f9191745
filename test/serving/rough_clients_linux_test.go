package serving

import (
	"crypto/tls"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

// crowd sends that many clients to each listener at once. It returns when all have acted or have been kept waiting for
// patience, with a function that closes their connections.
func (s target) crowd(t testing.TB, client roughClient, size int, patience time.Duration) (leave func()) {
	config := s.tlsConfig(client.protocol)
	config.CurvePreferences = []tls.CurveID{tls.X25519}
	deadline := time.Now().Add(patience)
	sockets := make(chan net.Conn, 2*size)
	var acting sync.WaitGroup
	for n := range size {
		for _, address := range []string{s.Address, s.ReviewAddress} {
			acting.Go(func() {
				conn, err := net.DialTimeout("tcp", address, time.Minute)
				if err != nil {
					t.Error(err)
					return
				}
				sockets <- conn
				// A small window leaves unread answers with the server.
				_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10)
				_ = conn.SetDeadline(deadline)
				if client.protocol != "" {
					conn = tls.Client(conn, config)
				}
				client.act(conn, n)
			})
		}
	}
	acting.Wait()
	close(sockets)
	return func() {
		for socket := range sockets {
			_ = socket.Close()
		}
	}
}

// expectServedOver asks each listener once, and doesn't try again.
func (s target) expectServedOver(t testing.TB, protocol string) {
	t.Helper()
	one := herd.Herd{Clients: 1, Only: protocol}
	var asking sync.WaitGroup
	asking.Go(func() { expectServed(t, s.relyingParties(one)) })
	asking.Go(func() { expectServed(t, s.proxies(one)) })
	asking.Wait()
}

// It runs alone. While clients flood, others in this process get no CPU for seconds, and so stall like rough ones.
func TestRoughClientsKeepNobodyOutAndLeaveNothingBehind(t *testing.T) {
	// Each crowd is larger than its listener's half of the bound.
	const bound, crowd = 16, 10
	var running, flooding sync.WaitGroup
	flooding.Add(len(roughClients()))
	// These mostly wait, so they all run at once, whatever -parallel is.
	for _, client := range roughClients() {
		running.Go(func() {
			floodEnded := sync.OnceFunc(flooding.Done)
			defer floodEnded()
			t.Run(client.name, func(t *testing.T) {
				s := serve(t, nil, "-v=1", fmt.Sprint("--max-connections=", bound))
				begun := time.Now()
				goroutines := s.Metric(t, "go_goroutines")
				descriptors := s.Metric(t, "process_open_fds")

				leave := s.crowd(t, client, crowd, 2*time.Second)
				floodEnded()
				flooding.Wait()
				s.expectServedOver(t, "http/1.1")
				s.expectServedOver(t, "h2")
				if open := s.Metric(t, "issuer_discovery_connections"); open > bound {
					t.Errorf("%v connections are open", open)
				}
				leave()

				harness.Eventually(t, "goroutines and descriptors to be given back", func() error {
					nowGoroutines := s.Metric(t, "go_goroutines")
					nowDescriptors := s.Metric(t, "process_open_fds")
					if nowGoroutines > goroutines+4 || nowDescriptors > descriptors {
						return fmt.Errorf("%v and %v, from %v and %v", nowGoroutines, nowDescriptors, goroutines, descriptors)
					}
					return nil
				})
				s.expectNoTrace(t, time.Since(begun))
			})
		})
	}
	running.Wait()
}

// expectNoTrace checks that clients have chosen neither how much is logged nor which metrics there are.
func (s target) expectNoTrace(t *testing.T, elapsed time.Duration) {
	log := s.Log()
	most := 2 * (1 + int(elapsed/(10*time.Second)))
	if strings.Count(log, "a client's connection failed") > most || len(log) > 4000+400*most || strings.Contains(log, `"level":"ERROR"`) {
		t.Errorf("the log has more than %d short debug lines:\n%.4000s", most, log)
	}
	metrics := s.Admin(t, "/metrics").Body
	if strings.Contains(metrics, roughMark) || strings.Count(metrics, "\nissuer_discovery_requests_total") > 8 {
		t.Errorf("the metrics have grown:\n%s", metrics)
	}
}

var sizedFor = flag.Int("connections", 0,
	"a --max-connections for BenchmarkRoughClients, with the memory that docs/limits.md allows for it")

// limits returns a bound and a memory limit in MiB: those of the flag, or else the chart's.
func limits(t testing.TB) (connections int, memory int64) {
	if *sizedFor > 0 {
		return *sizedFor, 128 + (int64(*sizedFor)*400_000)>>20
	}
	var values struct {
		MaxConnections int
		Resources      struct {
			Limits struct{ Memory resource.Quantity }
		}
	}
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "deploy", "chart", "values.yaml"))
	check(t, err)
	check(t, yaml.Unmarshal(text, &values))
	return values.MaxConnections, values.Resources.Limits.Memory.Value() >> 20
}

func (s target) peakMiB(t testing.TB) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	check(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(peak, &kib)
	check(t, err)
	return kib >> 10
}

// queuedBytes is what waits in the server's sockets to be read or sent, also in those that it has yet to accept.
func (s target) queuedBytes() (sum int64) {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", s.PID()))
	port := func(address string) string { return fmt.Sprintf(":%04X", netip.MustParseAddrPort(address).Port()) }
	documents := port(s.Address)
	reviews := port(s.ReviewAddress)
	for line := range strings.Lines(string(table)) {
		var send, receive int64
		if fields := strings.Fields(line); strings.HasSuffix(fields[1], documents) || strings.HasSuffix(fields[1], reviews) {
			_, _ = fmt.Sscanf(fields[4], "%x:%x", &send, &receive)
		}
		sum += send + receive
	}
	return sum
}

// BenchmarkRoughClients sends half as many rough clients again as the server has room for, with the chart's settings.
// It fails if the peaks of the process and of its sockets add up to more than the chart's memory limit.
// To check the sizing rule of docs/limits.md for another bound, run it with -connections.
func BenchmarkRoughClients(b *testing.B) {
	connections, limit := limits(b)
	for _, client := range roughClients() {
		b.Run(client.name, func(b *testing.B) {
			s := serve(b, []string{fmt.Sprintf("GOMEMLIMIT=%dMiB", limit*3/4)}, fmt.Sprint("--max-connections=", connections))
			var queued atomic.Int64
			go func() {
				for ; b.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
					queued.Store(max(queued.Load(), s.queuedBytes()))
				}
			}()
			for b.Loop() {
				leave := s.crowd(b, client, connections*3/4, 20*time.Second)
				s.expectServedOver(b, "http/1.1")
				leave()
			}
			process := s.peakMiB(b)
			sockets := queued.Load() >> 20
			b.ReportMetric(float64(process), "process-MiB")
			b.ReportMetric(float64(sockets), "sockets-MiB")
			if process+sockets > limit {
				b.Errorf("the process took %d MiB and its sockets %d, past the limit of %d", process, sockets, limit)
			}
		})
	}
}
