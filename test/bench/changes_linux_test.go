package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// hub is a real kube-apiserver with ConfigMaps for a template.
type hub struct {
	*harness.APIServer
	b *testing.B
}

func (h hub) each(count int, do func(ctx context.Context, n int) error) {
	group, ctx := errgroup.WithContext(h.b.Context())
	group.SetLimit(8)
	for n := range count {
		group.Go(func() error { return do(ctx, n) })
	}
	if err := group.Wait(); err != nil {
		h.b.Fatal(err)
	}
}

func edgeObject(name string, key []byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"edge": "", "fleet": ""}},
		Data:       map[string]string{"jwks": string(key)},
	}
}

func (h hub) createEdge(ctx context.Context, namespace, name string) error {
	_, err := h.Client.CoreV1().ConfigMaps(namespace).Create(ctx, edgeObject(name, madeUpKey()), metav1.CreateOptions{})
	return err
}

func (h hub) createNamespace(ctx context.Context, name string) error {
	_, err := h.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

func (h hub) serveFlags(file string) []string {
	return append(h.CA.Issue(h.b, fleetHost).Flags(),
		"--authorization-mode=AlwaysAllow", "--config="+file, "--kubeconfig="+h.Kubeconfig(h.b, h.AdminToken))
}

// edgeTemplate returns a configuration file whose clusters share an iss. entries is the inside of its list of issuers.
func edgeTemplate(namespaces []string, selector, entries string) []byte {
	return fmt.Appendf(nil, `{apiVersion: issuer-discovery/v1, kind: Configuration, issuers: [%s], issuerTemplates: [{
  url: "https://%s/{namespace}/{name}", tokenIssuer: "https://kubernetes.default.svc.cluster.local", keyRetention: 24h,
  objects: {kind: ConfigMap, namespaces: [%s], labelSelector: %s, key: jwks}}]}`,
		entries, fleetHost, strings.Join(namespaces, ", "), selector)
}

func edgeJWKS(namespace, name string) string {
	return "https://" + fleetHost + "/" + namespace + "/" + name + route.JWKSPath
}

// BenchmarkObjectChanges has four servers follow the same changes. Those come too slowly to be applied together, and no request
// is made meanwhile.
//
// Three costs still grow with the fleet. A state directory has a stat of each record at every refresh. A deletion has all removed and
// ended issuers looked at, once a second at most. A newly refused object has the list of all refused ones made again.
func BenchmarkObjectChanges(b *testing.B) {
	const changes, pause = 200, 50 * time.Millisecond
	h := hub{harness.StartAPIServer(b, harness.APIServerConfig{}), b}
	namespaces := []string{"busy", "first", "second"}
	for n, objects := range []int{1000, 4500, 4500} {
		h.each(1, func(ctx context.Context, _ int) error { return h.createNamespace(ctx, namespaces[n]) })
		h.each(objects, func(ctx context.Context, i int) error { return h.createEdge(ctx, namespaces[n], fmt.Sprint("c", i)) })
	}
	var servers []*harness.Server
	for _, hasStore := range []bool{false, true} {
		for _, listed := range [][]string{namespaces[:1], namespaces} {
			flags := h.serveFlags(harness.TempFile(b, "fleet.yaml", edgeTemplate(listed, "edge", "")))
			store := b.TempDir()
			if hasStore {
				flags = append(flags, "--state-dir="+store)
			}
			server, _ := timeStart(b, flags...)
			if hasStore {
				awaitRecords(b, server.Process, store, int(server.Metric(b, `issuer_discovery_issuers{state="healthy"}`)))
			}
			awaitQuiet(server.Process)
			servers = append(servers, server)
		}
	}

	// A new record is read again at the next two looks at its directory.
	time.Sleep(30 * time.Second)

	configMaps := h.Client.CoreV1().ConfigMaps("busy")
	key := harness.ECKey(b)
	rows := []string{"an object is\tamong 1,000\t10,000\t1,000 with --state-dir\t10,000 with --state-dir"}
	var worst float64
	for _, step := range []struct {
		name   string
		change func(name string) error
		// shows is in the last object's JWKS afterwards.
		shows string
	}{
		{name: "left alone", change: func(string) error { return nil }},
		{name: "created", shows: `"kid"`, change: func(name string) error { return h.createEdge(b.Context(), "busy", name) }},
		{name: "changed", shows: key.ID, change: func(name string) error {
			public := madeUpKey()
			if name == fmt.Sprint("new", changes-1) {
				public = key.PublicPEM
			}
			_, err := configMaps.Update(b.Context(), edgeObject(name, public), metav1.UpdateOptions{})
			return err
		}},
		{name: "deleted", shows: `[]`, change: func(name string) error { return configMaps.Delete(b.Context(), name, metav1.DeleteOptions{}) }},
	} {
		cpu := make([]float64, len(servers))
		for n, server := range servers {
			cpu[n] = -cpuTime(server.Process).Seconds()
		}
		for n := range changes {
			if err := step.change(fmt.Sprint("new", n)); err != nil {
				b.Fatal(err)
			}
			time.Sleep(pause)
		}
		row := step.name
		for n, server := range servers {
			cpu[n] = (cpu[n] + cpuTime(server.Process).Seconds()) * 1000 / changes
			row += fmt.Sprintf("\t%.2f", cpu[n])
			awaitBody(b, server, h.CA.Client(server.Address), edgeJWKS("busy", fmt.Sprint("new", changes-1)), step.shows)
		}
		rows = append(rows, row)
		if step.shows != "" {
			worst = max(worst, cpu[1]/cpu[0], cpu[3]/cpu[2])
		}
	}
	printTable(fmt.Sprintf("CPU ms for each of %d changes, %s apart, with all that the server does meanwhile", changes, pause), rows)
	atMost("CPU of a change among 10,000 over that among 1,000", worst, 2)
}

// awaitRecords waits until a directory has the keys, the history and the seniority of each object.
func awaitRecords(b *testing.B, process *harness.Process, store string, objects int) {
	poll(b, process, "the records", 200*time.Millisecond, func() bool { return len(must(os.ReadDir(store))) >= 3*objects })
}

func awaitBody(b *testing.B, server *harness.Server, client *http.Client, url, part string) {
	server.Await(b, part+" at "+url, func() error {
		if body := harness.Get(b, client, url).Body; !strings.Contains(body, part) {
			return fmt.Errorf("got %s", body)
		}
		return nil
	})
}
