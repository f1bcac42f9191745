package bench

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// byteMeter passes connections on, and counts the bytes that come back.
type byteMeter struct {
	address string
	bytes   atomic.Int64
}

func (m *byteMeter) Write(data []byte) (int, error) {
	m.bytes.Add(int64(len(data)))
	return len(data), nil
}

func newByteMeter(b *testing.B, backend string) *byteMeter {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { _ = listener.Close() })
	m := &byteMeter{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := must(net.Dial("tcp", backend))
			go func() {
				_, _ = io.Copy(server, client) // However it ends, the connection is over.
				_ = server.Close()
			}()
			go func() {
				_, _ = io.Copy(io.MultiWriter(client, m), server)
				_ = client.Close()
			}()
		}
	}()
	return m
}

// stateRequests are those for the ConfigMaps of one namespace. A list of one name is a single read.
type stateRequests struct{ lists, reads, watches, writes int }

func (r stateRequests) String() string {
	return fmt.Sprintf("%d\t%d\t%d\t%d", r.lists, r.reads, r.watches, r.writes)
}

func stateRequestsSince(b *testing.B, api *harness.APIServer, namespace string, since time.Time) (r stateRequests) {
	for _, event := range api.AuditEvents(b) {
		isOurs := event.UserAgent == "issuer-discovery" && strings.Contains(event.RequestURI, "/"+namespace+"/configmaps")
		switch {
		case !isOurs || event.RequestReceivedTimestamp.Time.Before(since):
		case event.Verb == "watch":
			if event.Stage == "ResponseStarted" {
				r.watches++
			}
		case event.Verb != "list":
			r.writes++
		case event.ObjectRef.Name == "":
			r.lists++
		default:
			r.reads++
		}
	}
	return r
}

// replicaPair serves the Secrets of a namespace, and keeps its state there.
type replicaPair struct {
	objects   int
	namespace string
	meter     *byteMeter
	// flags are without the store's.
	flags    []string
	replicas [2]*harness.Server
}

func newReplicaPair(b *testing.B, api *harness.APIServer, objects int) *replicaPair {
	p := &replicaPair{objects: objects, namespace: fmt.Sprint("of-", objects), meter: newByteMeter(b, api.Address)}
	api.ServiceAccount(b, p.namespace, "unused")
	var creating errgroup.Group
	creating.SetLimit(8)
	for n := range objects {
		creating.Go(func() error {
			_, err := api.Client.CoreV1().Secrets(p.namespace).Create(b.Context(), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", n), Labels: map[string]string{"cluster": "yes"}},
				Data:       map[string][]byte{"tls.crt": madeUpKey()},
			}, metav1.CreateOptions{})
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}
	const file = "{apiVersion: issuer-discovery/v1, kind: Configuration, issuerTemplates: [{url: 'https://%s/{name}', keyRetention: 24h," +
		" objects: {kind: Secret, namespaces: [%s], labelSelector: cluster, key: tls.crt}}]}"
	p.flags = append(api.CA.Issue(b, fleetHost).Flags(),
		"--authorization-mode=AlwaysAllow",
		"--config="+harness.TempFile(b, "fleet.yaml", fmt.Appendf(nil, file, fleetHost, p.namespace)),
		"--kubeconfig="+api.KubeconfigFor(b, p.meter.address, api.AdminToken))
	return p
}

func (p *replicaPair) start(b *testing.B, replica int) {
	p.replicas[replica], _ = timeStart(b, append(p.flags, "--state-namespace="+p.namespace)...)
}

// awaitRest returns once the apiserver has sent the replicas nothing for two seconds.
func (p *replicaPair) awaitRest() {
	for before := int64(-1); before != p.meter.bytes.Load(); time.Sleep(2 * time.Second) {
		before = p.meter.bytes.Load()
	}
}

// BenchmarkStateInConfigMaps counts what two replicas ask of a real kube-apiserver for their state.
func BenchmarkStateInConfigMaps(b *testing.B) {
	const rest = 30 * time.Second
	api := harness.StartAPIServer(b, harness.APIServerConfig{Audit: true})
	pairs := []*replicaPair{newReplicaPair(b, api, 150), newReplicaPair(b, api, 1500)}
	rows := []string{"objects\twhen\tlists\tsingle reads\twatches\twrites\tKB received"}
	// count has both sizes do something at the same time, and returns the requests of the larger.
	count := func(when string, do func()) (requests stateRequests) {
		since := time.Now()
		before := []int64{pairs[0].meter.bytes.Load(), pairs[1].meter.bytes.Load()}
		do()
		received := []int64{pairs[0].meter.bytes.Load() - before[0], pairs[1].meter.bytes.Load() - before[1]}
		for n, p := range pairs {
			requests = stateRequestsSince(b, api, p.namespace, since)
			rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%.1f", p.objects, when, requests, float64(received[n])/1000))
		}
		return requests
	}
	startAndSettle := func(replica int) {
		for _, p := range pairs {
			p.start(b, replica)
		}
		for _, p := range pairs {
			p.awaitRest()
		}
	}

	count("the first start", func() { startAndSettle(0) })
	startAndSettle(1)
	atRest := count(fmt.Sprint(rest, " at rest"), func() { time.Sleep(rest) })
	resident := []float64{memory(pairs[0].replicas[1].Process, "VmRSS"), memory(pairs[1].replicas[1].Process, "VmRSS")}
	for _, p := range pairs {
		p.replicas[0].Kill()
	}
	restart := count("one restarts", func() { startAndSettle(0) })
	printTable("Two replicas with their state in ConfigMaps", rows)
	atMost("lists and single reads at rest", float64(atRest.lists+atRest.reads), 0)
	atMost("single reads and writes of a restart", float64(restart.reads+restart.writes), 0)

	rows = []string{"objects\tresident MiB without a store\twith ConfigMaps\tKiB more for each issuer"}
	for n, p := range pairs {
		server, _ := timeStart(b, p.flags...)
		time.Sleep(2 * time.Second)
		without := memory(server.Process, "VmRSS")
		rows = append(rows, fmt.Sprintf("%d\t%.0f\t%.0f\t%.1f", p.objects, without, resident[n], (resident[n]-without)*1024/float64(p.objects)))
	}
	printTable("What the store adds", rows)
}

// BenchmarkStateInADirectory compares a server that has restarted on a full directory with one that has no store.
func BenchmarkStateInADirectory(b *testing.B) {
	type fleet struct {
		issuers         int
		stored, without *harness.Server
	}
	ca := harness.NewCA(b)
	fleets := []*fleet{{issuers: 1000}, {issuers: 10_000}}
	for _, f := range fleets {
		flags, _ := writeFleet(b, ca, f.issuers, "file: {path: %s}", func(int) []byte { return madeUpKey() })
		dir := b.TempDir()
		first, _ := timeStart(b, append(flags, "--state-dir="+dir)...)
		// Each issuer has its keys and its history, and the file has one record.
		for !first.Exited() && len(must(os.ReadDir(dir))) <= 2*f.issuers {
			time.Sleep(time.Second)
		}
		first.Kill()
		f.stored, _ = timeStart(b, append(flags, "--state-dir="+dir)...)
		f.without, _ = timeStart(b, flags...)
	}
	// Every file is read once more at the second listing.
	time.Sleep(15 * time.Second)
	const rest = 20 * time.Second
	added := func(f *fleet) time.Duration { return cpuTime(f.stored.Process) - cpuTime(f.without.Process) }
	before := []time.Duration{added(fleets[0]), added(fleets[1])}
	time.Sleep(rest)
	rows := []string{"issuers\tpeak MiB without a store\twith it\tKiB more for each issuer\t" +
		"resident MiB without\twith it\tKiB more\tidle cores more"}
	for n, f := range fleets {
		row := fmt.Sprint(f.issuers)
		for _, field := range []string{"VmHWM", "VmRSS"} {
			without := memory(f.without.Process, field)
			with := memory(f.stored.Process, field)
			row += fmt.Sprintf("\t%.0f\t%.0f\t%.1f", without, with, (with-without)*1024/float64(f.issuers))
		}
		rows = append(rows, fmt.Sprintf("%s\t%.3f", row, (added(f)-before[n]).Seconds()/rest.Seconds()))
	}
	printTable("Issuers from key files, with their state in a directory", rows)
}
