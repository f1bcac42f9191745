package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// sizingConnections is small, so that the sizing rule's allowance for connections doesn't hide what the issuers take.
const sizingConnections = 32

// sizingRule returns the MiB that docs/limits.md allows.
func sizingRule(issuers int) float64 {
	return 128 + float64(400_000*sizingConnections+16_000*issuers)/(1<<20)
}

// editCost is what it takes to add a URL to the last entry of a running server's file.
type editCost struct{ seconds, cpuSeconds, peakBefore, peak float64 }

// editedFleet is a file before and after that edit.
type editedFleet struct {
	ca            *harness.CA
	flags         []string
	issuers       int
	before, after []byte
}

func newEditedFleet(b *testing.B, issuers int) editedFleet {
	f := editedFleet{ca: harness.NewCA(b), issuers: issuers}
	flags, _ := writeFleet(b, f.ca, issuers, "file: {path: %s}", func(int) []byte { return madeUpKey() })
	last := len(flags) - 1
	f.flags = flags[:last]
	f.before = must(os.ReadFile(strings.TrimPrefix(flags[last], "--config=")))
	f.after = fmt.Appendf(bytes.Clone(f.before), "  additionalURLs: [%s]\n", fleetIssuer(issuers))
	return f
}

// measure sets GOMEMLIMIT as the docs say for a container of limitMiB, unless that is 0.
func (f editedFleet) measure(b *testing.B, limitMiB float64, flags ...string) (cost editCost) {
	var env []string
	if limitMiB > 0 {
		env = []string{fmt.Sprintf("GOMEMLIMIT=%.0fMiB", limitMiB*3/4)}
	}
	file := harness.TempFile(b, "fleet", f.before)
	server, _ := timeStartIn(b, env, slices.Concat(f.flags, flags, []string{"--config=" + file})...)
	defer server.Kill()
	awaitQuiet(server.Process)
	cost.peakBefore = memory(server.Process, "VmHWM")

	client := f.ca.Client(server.Address)
	cpuBefore := cpuTime(server.Process)
	harness.ReplaceFile(b, file, f.after)
	changed := time.Now()
	server.Await(b, "the added URL", func() error { return harness.Expect(http.StatusOK, client, fleetIssuer(f.issuers)+route.JWKSPath) })
	cost.seconds = time.Since(changed).Seconds()
	cost.cpuSeconds = (cpuTime(server.Process) - cpuBefore).Seconds()
	awaitQuiet(server.Process)
	cost.peak = memory(server.Process, "VmHWM")
	return cost
}

// awaitQuiet waits until a process has written its records and collected its garbage, or for 20 s.
func awaitQuiet(process *harness.Process) {
	const period = 250 * time.Millisecond
	for range 80 {
		before := cpuTime(process)
		time.Sleep(period)
		if cpuTime(process)-before <= period/5 {
			return
		}
	}
}

// BenchmarkEditOfOneEntry measures one edit of a large file.
// An edit has the whole file parsed, and the YAML library holds 1.8 kB for each entry meanwhile.
func BenchmarkEditOfOneEntry(b *testing.B) {
	const container = 1024
	rows := []string{"issuers\tedit s\tCPU s\tpeak MiB before\tpeak MiB with it"}
	var cost editCost
	for _, issuers := range []int{10_000, 100_000} {
		cost = newEditedFleet(b, issuers).measure(b, container)
		rows = append(rows, fmt.Sprintf("%d\t%.1f\t%.1f\t%.0f\t%.0f", issuers, cost.seconds, cost.cpuSeconds, cost.peakBefore, cost.peak))
	}
	printTable("One entry is edited, with the GOMEMLIMIT of a 1 GiB container", rows)
	atMost("s for an edit among 100,000", cost.seconds, 3)
	atMost("peak MiB with 100,000 and an edit", cost.peak, container)
}

// BenchmarkFileFormats measures the peak memory of a start and one edit, in each format.
func BenchmarkFileFormats(b *testing.B) {
	oneLine := func(file []byte) []byte { return must(yaml.YAMLToJSON(file)) }
	formats := []struct {
		name    string
		convert func([]byte) []byte
	}{
		{"YAML", bytes.Clone},
		{"JSON on one line", oneLine},
		{"indented JSON", func(file []byte) []byte { return must(json.MarshalIndent(json.RawMessage(oneLine(file)), "", "  ")) }},
	}
	rows := []string{"issuers\tformat\tstore\tpeak MiB\twith GOMEMLIMIT\tthe rule allows"}
	var worst, worstLimited float64
	for _, issuers := range []int{1000, 10_000} {
		written := newEditedFleet(b, issuers)
		allowed := sizingRule(issuers)
		for _, format := range formats {
			f := written
			f.before = format.convert(f.before)
			f.after = format.convert(f.after)
			for _, hasStore := range []bool{false, true} {
				peak := func(limitMiB float64) float64 {
					flags := []string{fmt.Sprint("--max-connections=", sizingConnections)}
					if hasStore {
						flags = append(flags, "--state-dir="+b.TempDir())
					}
					return f.measure(b, limitMiB, flags...).peak
				}
				limited := peak(allowed)
				free := peak(0)
				rows = append(rows, fmt.Sprintf("%d\t%s\t%v\t%.0f\t%.0f\t%.0f", issuers, format.name, hasStore, free, limited, allowed))
				worst = max(worst, free/allowed)
				worstLimited = max(worstLimited, limited/allowed)
			}
		}
	}
	printTable(fmt.Sprintf("A start and one edit, with --max-connections=%d", sizingConnections), rows)
	atMost("highest peak over the sizing rule", worstLimited, 1)
	atMost("the same without GOMEMLIMIT", worst, 1)
}

const oneEntry = "apiVersion: issuer-discovery/v1\nkind: Configuration\nissuers:\n- url: https://" + fleetHost + "\n"

// BenchmarkNestedAliases measures how validate refuses a file of under 1 KiB that stands for billions of values.
func BenchmarkNestedAliases(b *testing.B) {
	nested := func(first, next string) string {
		anchors := "[&a0 " + first
		for i := 1; i <= 9; i++ {
			anchors += fmt.Sprintf(", &a%d "+next, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		return anchors + "]"
	}
	lists := nested("[]", "[%s]")
	merges := nested("{a: b}", "{<<: [%s]}")
	const policies = "apiVersion: issuer-discovery/v1\nkind: ReviewPolicies\npolicies: "
	valid := "--config=" + harness.TempFile(b, "fleet.yaml", []byte(oneEntry+"  sources: [{file: {path: a}}]"))
	mirror := []string{"--from-apiserver", "--kubeconfig"}
	rows := []string{"aliases in\tbytes\tCPU s"}
	var slowest time.Duration
	for _, test := range []struct {
		name, content string
		flags         []string
	}{
		{"extraMetadata", oneEntry + "  extraMetadata: {a: " + lists + "}", []string{"--config"}},
		{"merge keys", oneEntry + "  <<: " + merges, []string{"--config"}},
		{"the policy file", policies + merges, []string{valid, "--skip-files", "--review-policy-file"}},
		{"a kubeconfig", "clusters: " + lists, mirror},
	} {
		args := append(append([]string{"validate"}, test.flags...), harness.TempFile(b, "file.yaml", []byte(test.content)))
		command := exec.CommandContext(b.Context(), harness.Binary(b), args...)
		command.Env = []string{}
		if output, _ := command.CombinedOutput(); !bytes.Contains(output, []byte("aliases expand past the limit")) {
			b.Fatalf("%s: %s", test.name, output)
		}
		used := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		slowest = max(slowest, used)
		rows = append(rows, fmt.Sprintf("%s\t%d\t%.2f", test.name, len(test.content), used.Seconds()))
	}
	printTable("Nested aliases are refused", rows)
	atMost("CPU s to refuse nested aliases", slowest.Seconds(), 0.2)
}

// BenchmarkWideEntry measures the start of a server whose one entry has a long list.
func BenchmarkWideEntry(b *testing.B) {
	flags := append(harness.NewCA(b).Issue(b, fleetHost).Flags(), "--authorization-mode=AlwaysAllow")
	dir := filepath.Dir(harness.TempFile(b, "key.pub", madeUpKey()))
	rows := []string{"list\titems\tCPU s\tpeak MiB"}
	var cpuGrowth, memoryGrowth float64
	for _, test := range []struct {
		name, field, item string
		items             int
	}{
		{"URLs on one host", "additionalURLs", "- https://" + fleetHost + "/#", 100},
		{"URLs on a host each", "additionalURLs", "- https://h#.example.com", 100},
		{"hosts", "hosts", "- h#.example.com", 1000},
		{"extraMetadata", "extraMetadata", "  field#: value", 2000},
		{"revokedKeyIDs", "revokedKeyIDs", "- key-#", 2000},
	} {
		var cpu, peak [2]float64
		for n, items := range []int{test.items, 10 * test.items} {
			file := fmt.Appendf(nil, "%s  sources: [{file: {path: %s/key.pub}}]\n  %s:\n", oneEntry, dir, test.field)
			for i := range items {
				file = fmt.Appendf(file, "  %s\n", strings.ReplaceAll(test.item, "#", strconv.Itoa(i)))
			}
			server, _ := timeStart(b, append(flags, "--config="+harness.TempFile(b, "fleet.yaml", file))...)
			awaitQuiet(server.Process)
			// The clock ticks every 10 ms, which would distort the ratio of two small figures.
			cpu[n] = max(cpuTime(server.Process).Seconds(), 0.05)
			peak[n] = memory(server.Process, "VmHWM")
			rows = append(rows, fmt.Sprintf("%s\t%d\t%.2f\t%.0f", test.name, items, cpuTime(server.Process).Seconds(), peak[n]))
			server.Kill()
		}
		cpuGrowth = max(cpuGrowth, cpu[1]/cpu[0])
		memoryGrowth = max(memoryGrowth, peak[1]/peak[0])
	}
	printTable("One entry with a long list", rows)
	atMost("times the CPU for ten times the items", cpuGrowth, 10)
	atMost("times the memory for ten times the items", memoryGrowth, 10)
}
