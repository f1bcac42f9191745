package harness

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Issuer is the issuer of an apiserver that is given none.
const Issuer = "https://kubernetes.default.svc"

// Cluster is an etcd, and what the apiservers on it have in common.
type Cluster struct {
	// CA signs the apiservers' certificate, which is for loopback and kubernetes.default.svc.
	CA *CA
	// Key signs and validates tokens, in an apiserver that is given no keys.
	Key *Key
	// AdminToken belongs to system:masters. StrangerToken is a user's who was granted nothing.
	AdminToken, StrangerToken string

	flags []string
}

var (
	clusterSlots = make(chan struct{}, max(4, runtime.GOMAXPROCS(0)))
	// slotHolders are names of top-level tests. One slot covers all of a test's clusters.
	slotHolders sync.Map
)

// NewCluster starts an etcd. It waits its turn while many tests have a cluster.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	test, _, _ := strings.Cut(t.Name(), "/")
	if _, holds := slotHolders.LoadOrStore(test, true); !holds {
		t.Cleanup(func() { slotHolders.Delete(test) })
		select {
		case clusterSlots <- struct{}{}:
			t.Cleanup(func() { <-clusterSlots })
		case <-time.After(10 * time.Minute):
			// The holders' parallel subtests may all be waiting for this test's turn under -parallel.
		}
	}
	return newCluster(t)
}

func newCluster(t testing.TB) *Cluster {
	t.Helper()
	Tool(t, "kube-apiserver")
	clients := "http://" + FreeAddress(t)
	peers := "http://" + FreeAddress(t)
	etcd := Command{Path: Tool(t, "etcd"), Args: []string{
		"--data-dir=" + t.TempDir(), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls=" + clients, "--advertise-client-urls=" + clients,
		"--listen-peer-urls=" + peers, "--initial-advertise-peer-urls=" + peers, "--initial-cluster=default=" + peers,
	}}.Start(t)

	c := &Cluster{CA: NewCA(t), Key: ECKey(t), AdminToken: rand.Text(), StrangerToken: rand.Text()}
	users := fmt.Sprintf("%s,admin,admin,system:masters\n%s,stranger,stranger\n", c.AdminToken, c.StrangerToken)
	c.flags = append(c.CA.Issue(t, "kubernetes.default.svc", "localhost", "127.0.0.1").Flags(),
		"--etcd-servers="+clients, "--token-auth-file="+TempFile(t, "users.csv", []byte(users)))
	etcd.Await(t, "etcd to be healthy", func() error { return Expect(http.StatusOK, plainClient(), clients+"/health") })
	return c
}

// StartAPIServer starts a cluster with one apiserver, and waits until it is ready.
func StartAPIServer(t testing.TB, config APIServerConfig) *APIServer {
	t.Helper()
	return NewCluster(t).StartAPIServer(t, config)
}

// StartAPIServer adds an apiserver to the cluster, and waits until it is ready.
func (c *Cluster) StartAPIServer(t testing.TB, config APIServerConfig) *APIServer {
	t.Helper()
	s := c.NewAPIServer(t)
	s.Start(t, config)
	return s
}

var shared struct {
	mu     sync.Mutex
	server *APIServer
}

// SharedAPIServer returns the one stock apiserver, with the default configuration, that a package's
// tests have in common. Don't stop it, and change only objects of your own.
func SharedAPIServer(t testing.TB) *APIServer {
	t.Helper()
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.server == nil {
		shared.server = newCluster(forSuite{t}).StartAPIServer(forSuite{t}, APIServerConfig{})
	}
	return shared.server
}
