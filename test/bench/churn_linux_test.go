package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// BenchmarkChurn measures what is left of entries that have come and gone, a thousand at a time.
func BenchmarkChurn(b *testing.B) {
	const batch, total = 1000, 30_000
	ca := harness.NewCA(b)
	dir := b.TempDir()
	store := filepath.Join(dir, "state")
	configuration := func(first int) []byte {
		content := []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n")
		for n := first; n < first+batch; n++ {
			file := filepath.Join(dir, fmt.Sprint(n, ".pub"))
			if err := os.WriteFile(file, madeUpKey(), 0o600); err != nil {
				b.Fatal(err)
			}
			content = fmt.Appendf(content, "- {url: %q, sources: [{file: {path: %q}}]}\n", fleetIssuer(n), file)
		}
		return content
	}
	file := harness.TempFile(b, "fleet.yaml", configuration(0))
	flags := []string{"--authorization-mode=AlwaysAllow", "--config=" + file, "--state-dir=" + store, "--removal-delay=0"}
	server, _ := timeStart(b, append(flags, ca.Issue(b, fleetHost).Flags()...)...)
	client := ca.Client(server.Address)

	rows := []string{"gone\tresident MiB\trecords\tstored MiB\tidle cores"}
	resident := map[int]float64{}
	for gone := batch; gone <= total; gone += batch {
		harness.ReplaceFile(b, file, configuration(gone))
		server.Await(b, "the last entry to be stored", func() error {
			url := fleetIssuer(gone + batch - 1)
			if !isStored(store, url) {
				return os.ErrNotExist
			}
			return harness.Expect(http.StatusOK, client, url+route.JWKSPath)
		})
		if gone%10_000 != 0 && gone != batch {
			continue
		}
		idle := idleCores(server.Process)
		resident[gone] = memory(server.Process, "VmRSS")
		records, size := measureDirectory(store)
		rows = append(rows, fmt.Sprintf("%d\t%.0f\t%d\t%.1f\t%.2f", gone, resident[gone], records, size, idle))
	}
	printTable("Entries that have come and gone, beside 1,000 that run", rows)
	atMost("memory after 30,000 over memory after 20,000", resident[30_000]/resident[20_000], 1.15)
}

func isStored(store, url string) bool {
	number := url[strings.LastIndex(url, "/")+1:]
	return len(must(filepath.Glob(filepath.Join(store, "*-"+number+"-*.keys.json")))) > 0
}

func measureDirectory(dir string) (files int, mebibytes float64) {
	for _, entry := range must(os.ReadDir(dir)) {
		if info, err := entry.Info(); err == nil {
			files++
			mebibytes += float64(info.Size()) / (1 << 20)
		}
	}
	return files, mebibytes
}
