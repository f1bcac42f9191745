package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// copyFleet is issuers that each have two keys and a copy in a directory.
type copyFleet struct {
	dir, configuration string
	// leaked has the ID of each issuer's first key, until that is revoked.
	leaked []string
}

func writeCopyFleet(b *testing.B, issuers int) *copyFleet {
	f := &copyFleet{dir: b.TempDir()}
	keyDir := b.TempDir()
	configuration := []byte("apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n")
	for i := range issuers {
		key := madeUpKey()
		f.leaked = append(f.leaked, keyID(key))
		keyFile := filepath.Join(keyDir, strconv.Itoa(i))
		harness.ReplaceFile(b, keyFile, append(key, madeUpKey()...))
		configuration = fmt.Appendf(configuration, "- url: %s\n  sources:\n  - file: {path: %s}\n  publishTo: %s\n",
			fleetIssuer(i), keyFile, f.path(i, ""))
	}
	f.configuration = harness.TempFile(b, "fleet.yaml", configuration)
	return f
}

func (f *copyFleet) path(issuer int, document string) string {
	return filepath.Join(f.dir, strconv.Itoa(issuer), document)
}

// drift removes each copy's discovery document.
func (f *copyFleet) drift(b *testing.B) {
	for i := range f.leaked {
		if err := os.Remove(f.path(i, route.ConfigurationPath)); err != nil {
			b.Fatal(err)
		}
	}
}

// repairedAt is zero for a copy that is still drifted.
func (f *copyFleet) repairedAt(issuer int) time.Time {
	info, err := os.Stat(f.path(issuer, route.ConfigurationPath))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// repairedBy counts the copies but one that had been written by some time.
func (f *copyFleet) repairedBy(t time.Time, except int) (count int) {
	for i := range f.leaked {
		at := f.repairedAt(i)
		if i != except && !at.IsZero() && !at.After(t) {
			count++
		}
	}
	return count
}

// BenchmarkWatchedCopies measures publish --watch with directories: when it writes every copy, and after a restart.
func BenchmarkWatchedCopies(b *testing.B) {
	const interval = 10 * time.Second
	// The chart would set this for a container of 256 MiB.
	const limited = "GOMEMLIMIT=192MiB"
	rows := []string{"copies\tstart\tall current s\tcores afterwards\tpeak MiB"}
	peak := map[int]float64{}
	var limitedPeak float64
	for _, copies := range []int{1000, 10_000} {
		fleet := writeCopyFleet(b, copies)
		stateDir := b.TempDir()
		for _, start := range []string{"first", "again", limited} {
			command := harness.Command{Args: []string{"publish", "--watch", "--config=" + fleet.configuration, "--state-dir=" + stateDir}}
			if start == limited {
				command.Env = []string{limited}
			}
			started := time.Now()
			watcher := command.Listen(b)
			poll(b, watcher.Process, "every copy", 250*time.Millisecond, func() bool {
				return strings.Count(watcher.Log(), "the copy is current") >= copies
			})
			took := time.Since(started)
			// Each has a record of its issuer, of its history and of its destination.
			poll(b, watcher.Process, "every record", time.Second, func() bool { return len(must(os.ReadDir(stateDir))) >= 3*copies })
			// In one interval every copy is compared again, and the state is listed.
			before := cpuTime(watcher.Process)
			time.Sleep(interval)
			cores := (cpuTime(watcher.Process) - before).Seconds() / interval.Seconds()
			resident := memory(watcher.Process, "VmHWM")
			if start == limited {
				limitedPeak = resident
			} else {
				peak[copies] = max(peak[copies], resident)
			}
			rows = append(rows, fmt.Sprintf("%d\t%s\t%.1f\t%.2f\t%.0f", copies, start, took.Seconds(), cores, resident))
			watcher.Kill()
		}
	}
	printTable("publish --watch with --state-dir, and two RSA keys in each copy", rows)
	fmt.Printf("kB for each further copy: %.0f\n", (peak[10_000]-peak[1000])*1024*1024/1000/9000)
	atMost("peak MiB with 10,000 copies", peak[10_000], 256)
	atMost("peak MiB with 10,000 copies and "+limited, limitedPeak, 256)
}

// BenchmarkRevocationPublish revokes a key of one of 10,000 copies that have all drifted, and so are waiting to be written.
func BenchmarkRevocationPublish(b *testing.B) {
	const copies, interval = 10_000, 10 * time.Second
	fleet := writeCopyFleet(b, copies)
	list := newRevocationList(b, listEntries)
	args := []string{"publish", "--config=" + fleet.configuration, list.flag(), "--state-dir=" + b.TempDir()}
	once := harness.Command{Args: args}.Start(b)
	for start := time.Now(); !once.Exited() && time.Since(start) < 10*time.Minute; {
		time.Sleep(time.Second)
	}
	if result := once.Wait(b); result.Code != 0 {
		b.Fatalf("publish exits %d", result.Code)
	}
	rows := []string{"when\tcopies waiting\tgone s\tothers written meanwhile\tall written s"}

	fleet.drift(b)
	watcher := harness.Command{Args: append(args, "--watch", fmt.Sprint("--refresh-interval=", interval))}.Listen(b)
	atStart := fleet.revokeAmidRepairs(b, watcher.Process, list)
	rows = append(rows, "at the start\t"+atStart.row())

	// While the process is stopped, every copy becomes due.
	watcher.Signal(b, syscall.SIGSTOP)
	fleet.drift(b)
	time.Sleep(interval)
	watcher.Signal(b, syscall.SIGCONT)
	later := fleet.revokeAmidRepairs(b, watcher.Process, list)
	rows = append(rows, "later\t"+later.row())
	watcher.Kill()

	printTable("One more revocation among 10,000 drifted copies", rows)
	atMost("s until the copy has lost the key, at the start", atStart.gone.Seconds(), 1)
	atMost("s until the copy has lost the key, later", later.gone.Seconds(), 1)
}

// withdrawal is how a revocation has fared against ordinary passes.
type withdrawal struct {
	waiting, writtenMeanwhile int
	gone, allWritten          time.Duration
}

func (w withdrawal) row() string {
	return fmt.Sprintf("%d\t%.2f\t%d\t%.0f", w.waiting, w.gone.Seconds(), w.writtenMeanwhile, w.allWritten.Seconds())
}

// revokeAmidRepairs revokes a key of a copy that is waiting for its turn, and returns once none is drifted.
func (f *copyFleet) revokeAmidRepairs(b *testing.B, watcher *harness.Process, list *revocationList) withdrawal {
	written := func() int { return strings.Count(watcher.Log(), "wrote a file of the copy") }
	// By then the other copies have their places in the queue.
	enough := written() + 500
	poll(b, watcher, "the first copies", 50*time.Millisecond, func() bool { return written() >= enough })

	others := len(f.leaked) - 1
	affected := others
	for affected > 0 && (f.leaked[affected] == "" || !f.repairedAt(affected).IsZero()) {
		affected--
	}
	listed, gone := list.revoke(b, watcher, f.leaked[affected], func() string {
		return string(must(os.ReadFile(f.path(affected, route.JWKSPath))))
	})
	f.leaked[affected] = ""
	poll(b, watcher, "every copy", time.Second, func() bool {
		return f.repairedBy(time.Now(), affected) == others && !f.repairedAt(affected).IsZero()
	})
	allWritten := time.Since(listed)
	before := f.repairedBy(listed, affected)
	return withdrawal{
		waiting:          others - before,
		writtenMeanwhile: f.repairedBy(gone, affected) - before,
		gone:             gone.Sub(listed),
		allWritten:       allWritten,
	}
}
