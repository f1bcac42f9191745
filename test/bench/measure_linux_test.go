// Package bench measures the built binary beside other servers. `make bench` runs it, and
// docs/performance.md has the method and the figures.
package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

var (
	rounds    = flag.Int("rounds", 7, "how many rounds the medians are taken over")
	roundTime = flag.Duration("round", 4*time.Second, "how long each server is loaded in a round")
	baselines = flag.String("baselines", "", "absolute paths of other builds of issuer-discovery, for BenchmarkServe to run as well")
	soakTime  = flag.Duration("soak", 10*time.Minute, "how long the soak lasts")
)

const serverCore, loadCore = "0", "1"

func TestMain(m *testing.M) { harness.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func run(b *testing.B, name string, env []string, args ...string) string {
	result := harness.Command{Path: harness.Program(b, name), Args: args, Env: env}.Run(b)
	if result.Code != 0 {
		b.Fatalf("%s: %+v", name, result)
	}
	return result.Stdout
}

// pin moves a process to the servers' core. Go notices within a second, and uses one thread from then on.
func pin(b *testing.B, process *harness.Process) {
	run(b, "taskset", nil, "--all-tasks", "--pid", "--cpu-list", serverCore, strconv.Itoa(process.PID()))
}

// cpuTime is user and system time together.
func cpuTime(process *harness.Process) time.Duration {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID()))))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")"):])
	const tick = 10 * time.Millisecond
	return time.Duration(must(strconv.Atoi(fields[12]))+must(strconv.Atoi(fields[13]))) * tick
}

// memory returns VmRSS or VmHWM in MiB.
func memory(process *harness.Process, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())))), field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// target is a server, and how to load it.
type target struct {
	name    string
	process *harness.Process
	url     string
	headers []string
	// script is Lua that wrk runs besides the report.
	script string

	cpu, rate, p99, rss []float64
}

const report = `
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration, ` +
	`latency:percentile(99), e.connect + e.read + e.write + e.status))
end`

// keyExchange is OpenSSL's own default. A machine's settings may pick a curve that costs several times as much.
const keyExchange = "openssl_conf = main\n[main]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n[tls]\nGroups = X25519\n"

// load runs wrk against the target once, and adds a sample of each measure.
func (t *target) load(b *testing.B, duration time.Duration) {
	args := []string{
		"--cpu-list", loadCore, harness.Program(b, "wrk"), "--threads=1", "--connections=32", "--timeout=10s",
		fmt.Sprintf("--duration=%d", duration/time.Second), "--script=" + harness.TempFile(b, "load.lua", []byte(t.script+report)),
	}
	for _, header := range t.headers {
		args = append(args, "--header="+header)
	}
	env := []string{"OPENSSL_CONF=" + harness.TempFile(b, "openssl.cnf", []byte(keyExchange))}
	before := cpuTime(t.process)
	_, result, _ := strings.Cut(run(b, "taskset", env, append(args, t.url)...), "result ")
	used := cpuTime(t.process) - before
	var requests, microseconds, p99, failures float64
	if _, err := fmt.Sscan(result, &requests, &microseconds, &p99, &failures); err != nil || failures > 0 || requests == 0 {
		b.Fatalf("%s: %v of %v requests failed (%v)", t.name, failures, requests, err)
	}
	t.cpu = append(t.cpu, float64(used.Microseconds())/requests)
	t.rate = append(t.rate, requests/microseconds*1e6)
	t.p99 = append(t.p99, p99/1000)
	t.rss = append(t.rss, memory(t.process, "VmRSS"))
}

// compare loads the targets in turn, round after round, so that a slow spell of the machine hits them all.
func compare(b *testing.B, title string, targets ...*target) {
	for _, t := range targets {
		pin(b, t.process)
	}
	for _, t := range targets {
		t.load(b, 2*time.Second)
		t.cpu = nil
		t.rate = nil
		t.p99 = nil
		t.rss = nil
	}
	for range *rounds {
		for _, t := range targets {
			t.load(b, *roundTime)
		}
	}
	rows := []string{"server\tCPU µs/request\trequests/s\tp99 ms\tresident MiB"}
	for _, t := range targets {
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.0f\t%.1f\t%.0f", t.name, median(t.cpu), median(t.rate), median(t.p99), median(t.rss)))
	}
	printTable(fmt.Sprintf("%s (medians of %d rounds of %s)", title, *rounds, *roundTime), rows)
}

func printTable(title string, rows []string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s\n%s\n", title, strings.Join(rows, "\n"))
	_ = table.Flush()
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// ratio is the median over the rounds of one target's sample divided by the other's.
func ratio(ours, theirs []float64) float64 {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / theirs[i]
	}
	return median(ratios)
}

func atMost(what string, value, limit float64) { judge(what, value, "at most", limit, value <= limit) }
func atLeast(what string, value, limit float64) {
	judge(what, value, "at least", limit, value >= limit)
}

// judge only reports, because a busy machine misses any target.
func judge(what string, value float64, bound string, limit float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	fmt.Printf("%s: %.2f (target: %s %v, %s)\n", what, value, bound, limit, verdict)
}
