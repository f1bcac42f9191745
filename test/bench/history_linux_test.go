package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// BenchmarkHistory measures what the histories of 10,000 issuers take, after a rotation of each has left three events. One
// server makes them. A second, with one issuer, is then started with those records alone, and with none.
func BenchmarkHistory(b *testing.B) {
	const issuers = 10_000
	ca := harness.NewCA(b)
	histories := makeHistories(b, ca, issuers)
	_, stored := measureDirectory(histories)

	rows := []string{"histories\tlive heap MiB\tresident MiB"}
	var live []float64
	for _, dir := range []string{b.TempDir(), histories} {
		flags := []string{"--authorization-mode=AlwaysAllow", "--service-account-issuer=https://" + fleetHost, "--state-dir=" + dir}
		flags = append(flags, "--service-account-key-file="+harness.TempFile(b, "sa.pub", madeUpKey()), "--refresh-interval=1h")
		server := harness.Serve(b, append(flags, ca.Issue(b, fleetHost).Flags()...)...)
		live = append(live, liveHeap(b, server))
		records, _ := measureDirectory(dir)
		rows = append(rows, fmt.Sprintf("%d\t%.1f\t%.0f", records-2, live[len(live)-1], memory(server.Process, "VmRSS")))
		server.Kill()
	}
	printTable("Histories with three events each", rows)
	atMost("MiB of heap for 10,000 histories", live[1]-live[0], 10)
	atMost("MiB stored for them", stored, 10)
}

// makeHistories returns a directory with nothing but their records.
func makeHistories(b *testing.B, ca *harness.CA, issuers int) string {
	flags, last := writeFleet(b, ca, issuers, "file: {path: %s}", func(int) []byte { return madeUpKey() })
	store := b.TempDir()
	server, _ := timeStart(b, append(flags, "--state-dir="+store, "--metrics-per-issuer=false")...)
	for n := range issuers {
		harness.ReplaceFile(b, filepath.Join(last, "../..", strconv.Itoa(n), "file"), madeUpKey())
	}
	histories := b.TempDir()
	for n := range issuers {
		name := state.RecordName(fleetIssuer(n)) + ".serve" + state.HistorySuffix + ".json"
		server.Await(b, "the rotation to be stored", func() error {
			data, _ := os.ReadFile(filepath.Join(store, name))
			if strings.Count(string(data), `"change"`) != 3 {
				return fmt.Errorf("%s has %q", name, data)
			}
			return os.WriteFile(filepath.Join(histories, name), data, 0o600)
		})
	}
	server.Kill()
	return histories
}

// liveHeap returns the MiB that are left after a collection. Scrapes make the garbage that brings one about.
func liveHeap(b *testing.B, server *harness.Server) float64 {
	started := float64(time.Now().UnixMilli()) / 1000
	for server.Metric(b, "go_memstats_last_gc_time_seconds") < started+1 {
		server.Admin(b, "/metrics")
	}
	// The next collection is due at twice what the last one left, with the default GOGC.
	return server.Metric(b, "go_memstats_next_gc_bytes") / 2 / (1 << 20)
}
