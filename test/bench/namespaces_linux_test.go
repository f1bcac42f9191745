package bench

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// BenchmarkNamespaces measures a template that lists its namespaces, each with one object and so with one watch.
func BenchmarkNamespaces(b *testing.B) {
	const few, many = 150, 1500
	h := hub{harness.StartAPIServer(b, harness.APIServerConfig{}), b}
	namespaces := make([]string, many)
	h.each(many, func(ctx context.Context, n int) error {
		namespaces[n] = fmt.Sprint("tenant-", n)
		if err := h.createNamespace(ctx, namespaces[n]); err != nil {
			return err
		}
		return h.createEdge(ctx, namespaces[n], "edge")
	})
	leaked := harness.ECKey(b)
	kept := harness.ECKey(b)
	keyFile := harness.KeyFile(b, leaked, kept)
	entry := func(revoked string) string {
		return fmt.Sprintf("{url: %q, sources: [{file: {path: %q}}], revokedKeyIDs: [%s]}", fleetIssuer(0), keyFile, revoked)
	}
	unrevoked := entry("")

	rows := []string{"namespaces\trestart s\trestart CPU s\tresident MiB\tpeak MiB with a selector edit\ta revocation beside it s"}
	restart := map[int]float64{}
	var revocation time.Duration
	for _, count := range []int{few, many} {
		file := harness.TempFile(b, "fleet.yaml", edgeTemplate(namespaces[:count], "edge", unrevoked))
		store := b.TempDir()
		flags := append(h.serveFlags(file), "--state-dir="+store)
		first, _ := timeStart(b, flags...)
		awaitRecords(b, first.Process, store, count)
		first.Kill()

		server, took := timeStart(b, flags...)
		awaitQuiet(server.Process)
		restart[count] = cpuTime(server.Process).Seconds()
		resident := memory(server.Process, "VmRSS")
		allAreHealthy := func() bool { return int(server.Metric(b, `issuer_discovery_issuers{state="healthy"}`)) == count+1 }
		if !allAreHealthy() {
			b.Fatal("not every issuer is healthy")
		}

		// The revocation comes while the edit replaces every watch.
		harness.ReplaceFile(b, file, edgeTemplate(namespaces[:count], "fleet", unrevoked))
		time.Sleep(700 * time.Millisecond)
		harness.ReplaceFile(b, file, edgeTemplate(namespaces[:count], "fleet", entry(strconv.Quote(leaked.ID))))
		revokedAt := time.Now()
		harness.WaitForKeys(b, h.CA.Client(server.Address), fleetIssuer(0)+route.JWKSPath, kept)
		revocation = time.Since(revokedAt)
		poll(b, server.Process, "the new watches", time.Second, allAreHealthy)
		rows = append(rows, fmt.Sprintf("%d\t%.2f\t%.2f\t%.0f\t%.0f\t%.2f", count, took.Seconds(), restart[count], resident,
			memory(server.Process, "VmHWM"), revocation.Seconds()))
		server.Kill()
	}
	printTable("A template that lists namespaces, with --state-dir", rows)
	atMost("CPU of a restart with 1,500 over that with 150", restart[many]/restart[few], 10)
	atMost("s that a revocation takes beside a selector edit", revocation.Seconds(), 1)
}
