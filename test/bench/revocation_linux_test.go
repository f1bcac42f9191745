package bench

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const listEntries = 10_000

// revocationList is a file for --revoked-keys-file.
type revocationList struct {
	path    string
	content []byte
}

// newRevocationList has the IDs of keys that are long gone.
func newRevocationList(b *testing.B, entries int) *revocationList {
	var content []byte
	for range entries {
		digest := make([]byte, 32)
		must(rand.Read(digest))
		content = fmt.Appendln(content, base64.RawURLEncoding.EncodeToString(digest))
	}
	return &revocationList{path: harness.TempFile(b, "revoked", content), content: content}
}

func (l *revocationList) flag() string { return "--revoked-keys-file=" + l.path }

// revoke adds a line for a key that read returns, and waits until it doesn't. It returns when each happened.
func (l *revocationList) revoke(b *testing.B, process *harness.Process, id string, read func() string) (listed, gone time.Time) {
	if !strings.Contains(read(), id) {
		b.Fatalf("the key %s isn't published", id)
	}
	l.content = fmt.Appendln(l.content, id)
	harness.ReplaceFile(b, l.path, l.content)
	listed = time.Now()
	poll(b, process, "the key to go", 5*time.Millisecond, func() bool { return !strings.Contains(read(), id) })
	return listed, time.Now()
}

// poll keeps to one interval, and is more patient than the harness.
func poll(b *testing.B, process *harness.Process, what string, interval time.Duration, condition func() bool) {
	for start := time.Now(); !condition(); time.Sleep(interval) {
		if process.Exited() || time.Since(start) > 10*time.Minute {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

func keyID(key []byte) string { return must(jwks.Parse(key)).Keys.Keys()[0].ID() }

// resetPeak lowers VmHWM to VmRSS, so that the peak of the start doesn't hide a later one.
func resetPeak(b *testing.B, process *harness.Process) {
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", process.PID()), []byte("5"), 0o600); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkRevocationServe adds one line to a long list in each round, which names a key of one of 5,000 issuers.
func BenchmarkRevocationServe(b *testing.B) {
	const issuers = 5000
	// afterwards covers the second reading of the list, once it has stopped changing, and the write to the state.
	const afterwards = 3 * time.Second
	ca := harness.NewCA(b)
	// The last issuers have a second key, one for each round.
	leaked := map[int]string{}
	flags, _ := writeFleet(b, ca, issuers, "file: {path: %s}", func(i int) []byte {
		key := madeUpKey()
		if i < issuers-*rounds {
			return key
		}
		leaked[i] = keyID(key)
		return append(key, madeUpKey()...)
	})
	for _, stored := range []bool{false, true} {
		rows := []string{"entries\tpeak MiB at rest\tresident MiB\tgone s\tslowest s\tCPU s\tpeak MiB added\tmost added"}
		peak := map[int]float64{}
		var seconds, added []float64
		for _, entries := range []int{0, listEntries} {
			list := newRevocationList(b, entries)
			server := startAtRest(b, issuers, stored, append(slices.Clip(flags), list.flag()))
			peak[entries] = memory(server.Process, "VmHWM")
			resident := memory(server.Process, "VmRSS")
			client := ca.Client(server.Address)
			var cpu []float64
			seconds = nil
			added = nil
			for i, id := range leaked {
				resetPeak(b, server.Process)
				memoryBefore := memory(server.Process, "VmHWM")
				cpuBefore := cpuTime(server.Process)
				listed, gone := list.revoke(b, server.Process, id, func() string { return getJWKS(b, client, i) })
				time.Sleep(afterwards)
				seconds = append(seconds, gone.Sub(listed).Seconds())
				cpu = append(cpu, (cpuTime(server.Process) - cpuBefore).Seconds())
				added = append(added, memory(server.Process, "VmHWM")-memoryBefore)
			}
			server.Kill()
			rows = append(rows, fmt.Sprintf("%d\t%.0f\t%.0f\t%.2f\t%.2f\t%.2f\t%.1f\t%.1f",
				entries, peak[entries], resident, median(seconds), slices.Max(seconds), median(cpu), median(added), slices.Max(added)))
		}
		printTable(fmt.Sprintf("One more revocation among 5,000 issuers, --state-dir: %t (medians of %d)", stored, *rounds), rows)
		atMost("s until the key is gone, at the slowest", slices.Max(seconds), 1)
		atMost("peak MiB that one more line adds, at the most", slices.Max(added), 16)
		atMost("peak MiB that 10,000 entries add", peak[listEntries]-peak[0], 16)
	}
}

// startAtRest returns a server that has stored each issuer in a new directory, if it is to, and has then run for a while.
func startAtRest(b *testing.B, issuers int, stored bool, flags []string) *harness.Server {
	stateDir := b.TempDir()
	if stored {
		flags = append(flags, "--state-dir="+stateDir)
	}
	server, _ := timeStart(b, flags...)
	poll(b, server.Process, "every issuer to be stored", time.Second, func() bool {
		return !stored || len(must(filepath.Glob(filepath.Join(stateDir, "*"+state.IssuerSuffix+".json")))) >= issuers
	})
	// The heap has then grown to its usual size, and the state has been listed again.
	time.Sleep(25 * time.Second)
	return server
}

func getJWKS(b *testing.B, client *http.Client, issuer int) string {
	response := harness.Get(b, client, fleetIssuer(issuer)+route.JWKSPath)
	if response.Code != http.StatusOK {
		b.Fatalf("%s answers %d", fleetIssuer(issuer), response.Code)
	}
	return response.Body
}
