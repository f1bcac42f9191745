package bench

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/herd"
)

const herdHeading = "load\tserver\tfailed\tdials\ts\tpeak MiB"

func herdRow(b *testing.B, load, server string, result herd.Result, process *harness.Process) string {
	if result.Err != nil {
		b.Logf("%s, %s: %v", load, server, result.Err)
	}
	return fmt.Sprintf("%s\t%s\t%d\t%d\t%.1f\t%.0f",
		load, server, result.Failed, result.Dials, result.Took.Seconds(), memory(process, "VmHWM"))
}

// BenchmarkHerd sends each herd at a new server, and at nginx. The clients run in this process, on the same cores.
func BenchmarkHerd(b *testing.B) {
	ca := harness.NewCA(b)
	keys := rsaKeys(b)
	certificate := ca.Issue(b)
	rows := []string{herdHeading}
	for _, load := range []struct {
		name  string
		herd  herd.Herd
		flags []string
	}{
		{"10,000 new clients", herd.Herd{Clients: 10_000}, nil},
		{"1,000 with only HTTP/2, 8 streams each", herd.Herd{Clients: 1000, Only: "h2", Streams: 8, Rounds: 5}, nil},
		{"10,000 new clients with only HTTP/2", herd.Herd{Clients: 10_000, Only: "h2"}, nil},
		{
			"10,000 with keep-alive",
			herd.Herd{Clients: 10_000, Only: "http/1.1", Rounds: 3, Pause: 3 * time.Second},
			[]string{"--max-connections=12000"},
		},
	} {
		server := harness.Serve(b, append(append(serveFlags(b, certificate, keys), "--authorization-mode=AlwaysAllow"), load.flags...)...)
		h := load.herd
		h.CA = ca
		h.Address = server.Address
		h.URL = jwksAt(server.Address)
		body := harness.Get(b, ca.Client(h.Address), h.URL).Body
		rows = append(rows, herdRow(b, load.name, "issuer-discovery", h.Run(), server.Process))
		if stalled := server.Metric(b, `issuer_discovery_connections_closed_total{reason="stalled"}`); stalled > 0 {
			b.Logf("%s: %v were cut off as stalled", load.name, stalled)
		}
		server.Kill()

		nginx, address := startNginx(b, certificate, harness.TempFile(b, "jwks", []byte(body)))
		h.Address = address
		h.URL = jwksAt(address)
		nginx.Await(b, "nginx", func() error { return harness.Expect(http.StatusOK, ca.Client(address), h.URL) })
		rows = append(rows, herdRow(b, load.name, "nginx", h.Run(), nginx))
		nginx.Kill()
	}
	printTable("Herds", rows)
}

// BenchmarkHerdOfTokens has each client bring a valid token that the server hasn't seen.
func BenchmarkHerdOfTokens(b *testing.B) {
	const few, many = 200, 2000
	api := harness.StartAPIServer(b, harness.APIServerConfig{})
	// The server's own account is subject to priority and fairness, as an administrator's isn't.
	kubeconfig := api.Kubeconfig(b, api.Delegate(b))
	// Signing here takes far less time than asking the cluster for each token.
	samples := herd.Tokens(b, api, 20)
	newTokens := func(count int) []string {
		return numbered(count, func(n int) string {
			claims := fakeissuer.ClaimsOf(b, samples[n%len(samples)])
			claims["jti"] = rand.Text()
			return fakeissuer.Token(b, api.Key, harness.Issuer, claims)
		})
	}
	rows := []string{herdHeading + "\tCPU s\tkube-apiserver's CPU s"}
	var slowest time.Duration
	for _, kind := range []struct {
		clients int
		only    string
		flooded bool
	}{{few, "", false}, {many, "", false}, {many, "h2", false}, {many, "", true}} {
		send := func(name, address string, process *harness.Process) herd.Result {
			h := herd.Herd{CA: api.CA, Address: address, URL: jwksAt(address), Clients: kind.clients, Only: kind.only}
			h.Tokens = newTokens(kind.clients)
			load := fmt.Sprint(kind.clients, " new tokens")
			if kind.only != "" {
				load += ", with only HTTP/2"
			}
			stop := func() int { return 0 }
			if kind.flooded {
				stop = h.Flood(b, api)
			}
			own := cpuTime(process)
			apiserver := cpuTime(api.Process)
			result := h.Run()
			used := fmt.Sprintf("\t%.1f\t%.1f", (cpuTime(process) - own).Seconds(), (cpuTime(api.Process) - apiserver).Seconds())
			forged := stop()
			if kind.flooded {
				load += fmt.Sprintf(", beside %d forged", forged)
			}
			rows = append(rows, herdRow(b, load, name, result, process)+used)
			return result
		}
		server := harness.Serve(b, append(api.CA.Issue(b).Flags(), "--kubeconfig="+kubeconfig)...)
		slowest = max(slowest, send("issuer-discovery", server.Address, server.Process).Took)
		server.Kill()
		send("kube-apiserver", api.Address, api.Process)
	}
	printTable("RBAC mode", rows)
	atMost("seconds for 2,000 new tokens, at worst", slowest.Seconds(), 4)
}

// BenchmarkRetryAfter counts the requests that reach a source in the five seconds for which it has asked to be left alone.
func BenchmarkRetryAfter(b *testing.B) {
	ca := harness.NewCA(b)
	rows := []string{"source\trequests in the first read\tlater within 5 s"}
	var requests atomic.Int64
	busy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	busy.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(b).TLS}}
	busy.StartTLS()
	defer busy.Close()
	for name, flags := range map[string][]string{
		"a cluster": {"--kubeconfig=" + (&harness.Cluster{CA: ca}).KubeconfigFor(b, busy.Listener.Addr().String(), "unused")},
		"a URL":     {"--from-jwks-url=" + busy.URL, "--jwks-certificate-authority=" + ca.File},
	} {
		requests.Store(0)
		server := harness.Command{Args: append([]string{
			"serve", "--insecure-http", "--authorization-mode=AlwaysAllow", "--refresh-interval=100ms", "--service-account-issuer=" + harness.Issuer,
		}, flags...)}.Listen(b)
		server.WaitForLog(b, "answered 429")
		first := requests.Load()
		time.Sleep(4500 * time.Millisecond)
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d", name, first, requests.Load()-first))
		server.Kill()
	}
	printTable("429 with Retry-After: 5, and a refresh interval of 100 ms", rows)
}
