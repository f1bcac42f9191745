package bench

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

const fleetHost = "oidc.example.com"

func fleetIssuer(i int) string { return fmt.Sprintf("https://%s/clusters/%06d", fleetHost, i) }

// madeUpKey is an RSA public key that nobody can sign for. A real one takes 100 ms to make.
func madeUpKey() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(testkeys.MadeUpRSA(2048, rand.Int())))})
}

// writeFleet gives each issuer a directory of its own, with one file in it. It returns the flags that serve
// them, and the last issuer's file.
func writeFleet(b *testing.B, ca *harness.CA, issuers int, source string, content func(i int) []byte) (flags []string, last string) {
	dir := b.TempDir()
	configuration := []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n")
	for i := range issuers {
		last = filepath.Join(dir, strconv.Itoa(i), "file")
		if err := os.Mkdir(filepath.Dir(last), 0o700); err != nil || os.WriteFile(last, content(i), 0o600) != nil {
			b.Fatalf("writing %s failed: %v", last, err)
		}
		configuration = fmt.Appendf(configuration, "- url: %s\n  sources:\n  - "+source+"\n", fleetIssuer(i), last)
	}
	configFile := harness.TempFile(b, "fleet.yaml", configuration)
	return append(ca.Issue(b, fleetHost).Flags(), "--authorization-mode=AlwaysAllow", "--config="+configFile), last
}

// idleCores is the CPU that a process uses without requests, over three refresh intervals.
func idleCores(process *harness.Process) float64 {
	const period = 30 * time.Second
	before := cpuTime(process)
	time.Sleep(period)
	return (cpuTime(process) - before).Seconds() / period.Seconds()
}

// BenchmarkFleetOfFiles measures issuers that each have a key file.
func BenchmarkFleetOfFiles(b *testing.B) {
	ca := harness.NewCA(b)
	rows := []string{"issuers\tready s\tpeak MiB\tidle cores\tkey change s\tedit s\tpeak MiB with it"}
	ready := map[int]float64{}
	peak := map[int]float64{}
	edited := map[int]float64{}
	for _, issuers := range []int{1, 10_000, 100_000} {
		flags, keyFile := writeFleet(b, ca, issuers, "file: {path: %s}", func(int) []byte { return madeUpKey() })
		server, took := timeStart(b, flags...)
		// Every file is read before the ports open, so the last issuer is served at once.
		client := ca.Client(server.Address)
		url := fleetIssuer(issuers-1) + route.JWKSPath
		before := harness.Get(b, client, url)
		if before.Code != http.StatusOK {
			b.Fatalf("the last issuer answers %d", before.Code)
		}
		time.Sleep(5*time.Second + took)
		idle := idleCores(server.Process)

		harness.ReplaceFile(b, keyFile, madeUpKey())
		changed := time.Now()
		server.Await(b, "the new key", func() error {
			if harness.Get(b, client, url).Body == before.Body {
				return io.ErrNoProgress
			}
			return nil
		})
		ready[issuers] = took.Seconds()
		peak[issuers] = memory(server.Process, "VmHWM")
		row := fmt.Sprintf("%d\t%.2f\t%.0f\t%.2f\t%.1f", issuers, ready[issuers], peak[issuers], idle, time.Since(changed).Seconds())

		file := strings.TrimPrefix(flags[len(flags)-1], "--config=")
		harness.ReplaceFile(b, file, fmt.Appendf(must(os.ReadFile(file)), "  additionalURLs: [%s]\n", fleetIssuer(issuers)))
		changed = time.Now()
		server.Await(b, "the added URL", func() error { return harness.Expect(http.StatusOK, client, fleetIssuer(issuers)+route.JWKSPath) })
		edited[issuers] = memory(server.Process, "VmHWM")
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.0f", row, time.Since(changed).Seconds(), edited[issuers]))
		server.Kill()
	}
	printTable("Issuers from key files", rows)
	atMost("s until 10,000 are ready", ready[10_000], 5)
	atMost("peak MiB with 10,000 and an edit", edited[10_000], 192)
	atMost("peak MiB with 100,000", peak[100_000], 1024)
	fmt.Printf("100,000 over 10,000: %.1f times the time, %.1f times the memory\n", ready[100_000]/ready[10_000], peak[100_000]/peak[10_000])
}

// BenchmarkSpreadRequests measures the CPU of a request that is for any one of a fleet's issuers.
func BenchmarkSpreadRequests(b *testing.B) {
	ca := harness.NewCA(b)
	var targets []*target
	for _, issuers := range []int{1, 1000, 10_000} {
		flags, _ := writeFleet(b, ca, issuers, "file: {path: %s}", func(int) []byte { return madeUpKey() })
		server, _ := timeStart(b, flags...)
		targets = append(targets, &target{
			name:    fmt.Sprint("issuers: ", issuers),
			process: server.Process,
			url:     "https://" + server.Address,
			script:  fmt.Sprintf(spreadRequests, issuers, fleetHost),
		})
	}
	one := targets[0]
	thousand := targets[1]
	largest := targets[2]
	compare(b, "Requests spread over the issuers", targets...)
	atMost("peak MiB with 10,000 under load", memory(largest.process, "VmHWM"), 256)
	atMost("CPU with 1,000 issuers over CPU with one", ratio(thousand.cpu, one.cpu), 1.2)
	atMost("CPU with 10,000 issuers over CPU with one", ratio(largest.cpu, one.cpu), 1.2)
}

// BenchmarkAdminAnswers measures the size of /metrics and /status with 10,000 issuers.
func BenchmarkAdminAnswers(b *testing.B) {
	flags, _ := writeFleet(b, harness.NewCA(b), 10_000, "file: {path: %s}", func(int) []byte { return madeUpKey() })
	rows := []string{"flag\tpath\tkB"}
	statusPaths := map[string]string{"--metrics-per-issuer=true": "/status", "--metrics-per-issuer=false": "/status?unhealthy=true"}
	for flag, status := range statusPaths {
		server, _ := timeStart(b, append(flags, flag)...)
		for _, path := range []string{"/metrics", status} {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%.1f", flag, path, float64(len(server.Admin(b, path).Body))/1000))
		}
		server.Kill()
	}
	printTable("The admin listener with 10,000 issuers", rows)
}

const spreadRequests = `
local issuers, prepared = %d, {}
init = function()
  for i = 1, issuers do prepared[i] = wrk.format("GET", string.format("/clusters/%%06d/openid/v1/jwks", i - 1), {Host = %q}) end
end
request = function() return prepared[math.random(issuers)] end`

// mockClusters answers as one apiserver for each first path segment.
type mockClusters struct {
	keys          []byte
	hanging       func(cluster int) bool
	waiting, most atomic.Int64
	// oneOfThree, once it is set, is the JWKS on every third connection to cluster 1.
	oneOfThree atomic.Pointer[[]byte]
	// replicas has which of the three each connection to cluster 1 has reached.
	replicas    sync.Map
	connections atomic.Int64
}

func (m *mockClusters) replicaOf(r *http.Request) int64 {
	replica, known := m.replicas.Load(r.RemoteAddr)
	if !known {
		replica = m.connections.Add(1) % 3
		m.replicas.Store(r.RemoteAddr, replica)
	}
	return replica.(int64)
}

func (m *mockClusters) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	waiting := m.waiting.Add(1)
	defer m.waiting.Add(-1)
	m.most.Store(max(m.most.Load(), waiting))
	switch cluster := must(strconv.Atoi(strings.Split(r.URL.Path, "/")[1])); {
	case m.hanging(cluster):
		<-r.Context().Done()
	case strings.HasSuffix(r.URL.Path, route.JWKSPath) && cluster == 1 && m.oneOfThree.Load() != nil && m.replicaOf(r) == 0:
		_, _ = w.Write(*m.oneOfThree.Load())
	case strings.HasSuffix(r.URL.Path, route.JWKSPath):
		_, _ = w.Write(m.keys)
	default:
		fmt.Fprintf(w, `{"issuer":%q}`, fleetIssuer(cluster))
	}
}

// BenchmarkFleetOfClusters measures 1,000 mirrored clusters, with and without a tenth of them hanging.
// The mocks run in this process, on the same cores.
func BenchmarkFleetOfClusters(b *testing.B) {
	const clusters = 1000
	ca := harness.NewCA(b)
	rows := []string{"hanging\tall others ready s\toldest healthy read s\tmost requests at once\tcores\tpeak MiB\tdisagreement found s"}
	for _, hanging := range []int{0, clusters / 10} {
		key := madeUpKey()
		keySet := must(must(jwks.Parse(key)).Keys.MarshalJSON())
		mocks := &mockClusters{keys: keySet, hanging: func(i int) bool { return hanging > 0 && i%10 == 0 }}
		upstream := httptest.NewUnstartedServer(mocks)
		upstream.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(b).TLS}}
		upstream.Config.ErrorLog = log.New(io.Discard, "", 0)
		upstream.StartTLS()
		flags, _ := writeFleet(b, ca, clusters, "apiserver: {kubeconfig: %s}", func(i int) []byte {
			const kubeconfig = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: t}}], clusters: [{name: c, cluster: {server: "%s/%d", certificate-authority: %q}}]}`
			return fmt.Appendf(nil, kubeconfig, upstream.URL, i, ca.File)
		})
		server, took := timeStart(b, flags...)
		started := time.Now().Add(-took)
		// healthy returns how many issuers have been read, and the longest that any has gone without.
		healthy := func() (ready int, oldest time.Duration) {
			report := must(status.Fetch(b.Context(), server.AdminAddress, ""))
			for _, issuer := range report.Issuers {
				if issuer.Ready {
					ready++
					oldest = max(oldest, report.Time.Sub(issuer.Sources[0].LastSuccess))
				}
			}
			return ready, oldest
		}
		server.Await(b, "every healthy cluster", func() error {
			time.Sleep(200 * time.Millisecond)
			if ready, _ := healthy(); ready < clusters-hanging {
				return io.ErrNoProgress
			}
			return nil
		})
		allReady := time.Since(started)
		cores := idleCores(server.Process)
		var oldest time.Duration
		for range 10 {
			_, now := healthy()
			oldest = max(oldest, now)
			time.Sleep(time.Second)
		}
		peak := memory(server.Process, "VmHWM")
		disagreeing := time.Now()
		mocks.oneOfThree.Store(new(must(must(jwks.Parse(append(key, madeUpKey()...))).Keys.MarshalJSON())))
		for !strings.Contains(server.Admin(b, "/status?issuer="+fleetIssuer(1)).Body, `"disputed":true`) {
			time.Sleep(time.Second)
			if time.Since(disagreeing) > 3*time.Minute {
				b.Fatal("the replica that disagrees isn't found")
			}
		}
		rows = append(rows, fmt.Sprintf("%d\t%.1f\t%.1f\t%d\t%.2f\t%.0f\t%.0f",
			hanging, allReady.Seconds(), oldest.Seconds(), mocks.most.Load(), cores, peak, time.Since(disagreeing).Seconds()))
		server.Kill()
		upstream.Close()
	}
	printTable("1,000 mirrored clusters, refreshed every 10 s", rows)
}
