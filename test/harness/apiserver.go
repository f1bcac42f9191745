package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIServerConfig chooses an apiserver's flags. The zero value is a stock server with RBAC, the
// cluster's key, the issuer [Issuer], and anonymous authentication off.
type APIServerConfig struct {
	// Issuers are accepted, and the first goes into new tokens.
	Issuers []string
	// SigningKey signs. The default is the cluster's.
	SigningKey *Key
	// Keys validate. The default is the signing key.
	Keys []*Key
	// SigningEndpoint is the socket of an external signer, in place of SigningKey and Keys.
	SigningEndpoint string
	Anonymous       bool
	// Audit records every request, for [APIServer.AuditEvents].
	Audit bool
	// Mounted turns the feature gate on, so that our handler answers in place of the stock one.
	Mounted bool
	// Program is a stock kube-apiserver, to run in place of the one that make builds.
	Program string
	// Flags come last.
	Flags []string
}

// APIServer is a kube-apiserver. Its address and clients stay valid across restarts.
type APIServer struct {
	*Cluster
	// Address is its HOST:PORT, and URL is https://Address.
	Address, URL string
	// Client is the administrator's.
	Client kubernetes.Interface
	// Process is the last one started.
	Process *Process
	// KeyFile is its --service-account-key-file, which each start rewrites.
	KeyFile string

	auditLog string
}

// NewAPIServer returns an apiserver that has an address, but isn't started.
func (c *Cluster) NewAPIServer(t testing.TB) *APIServer {
	t.Helper()
	dir := t.TempDir()
	address := FreeAddress(t)
	s := &APIServer{
		Cluster: c, Address: address, URL: "https://" + address,
		KeyFile: filepath.Join(dir, "sa.pub"), auditLog: filepath.Join(dir, "audit.log"),
	}
	var err error
	s.Client, err = kubernetes.NewForConfig(s.Config(c.AdminToken))
	check(t, err)
	return s
}

// A start takes seconds of processor time, and a server that is starved of it gives up.
var startSlots = make(chan struct{}, runtime.GOMAXPROCS(0))

// Start kills the apiserver if it runs, starts it with config, and waits until it is ready.
func (s *APIServer) Start(t testing.TB, config APIServerConfig) {
	t.Helper()
	startSlots <- struct{}{}
	defer func() { <-startSlots }()
	s.Stop()
	s.Process = s.Command(t, config).Start(t)
	admin := s.HTTPClient(s.AdminToken)
	s.Process.Await(t, "kube-apiserver to be ready", func() error { return Expect(http.StatusOK, admin, s.URL+"/readyz") })
}

// Stop kills the apiserver.
func (s *APIServer) Stop() {
	if s.Process != nil {
		s.Process.Kill()
	}
}

// Command writes the files for config and returns the command line, for a server that shouldn't start.
func (s *APIServer) Command(t testing.TB, config APIServerConfig) Command {
	t.Helper()
	_, port, _ := net.SplitHostPort(s.Address)
	args := append(slices.Clone(s.flags),
		"--bind-address=127.0.0.1", "--secure-port="+port, "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC",
		fmt.Sprint("--anonymous-auth=", config.Anonymous),
	)
	if config.Program == "" {
		config.Program = Tool(t, "kube-apiserver")
		args = append(args, fmt.Sprint("--feature-gates=ServiceAccountIssuerDiscovery=", config.Mounted))
	}
	if len(config.Issuers) == 0 {
		config.Issuers = []string{Issuer}
	}
	for _, issuer := range config.Issuers {
		args = append(args, "--service-account-issuer="+issuer)
	}
	if config.SigningEndpoint != "" {
		args = append(args, "--service-account-signing-endpoint="+config.SigningEndpoint)
	} else {
		signer := cmp.Or(config.SigningKey, s.Key)
		if len(config.Keys) == 0 {
			config.Keys = []*Key{signer}
		}
		ReplaceFile(t, s.KeyFile, PublicPEM(config.Keys...))
		args = append(args, "--service-account-key-file="+s.KeyFile,
			"--service-account-signing-key-file="+TempFile(t, "sa.key", signer.PrivatePEM))
	}
	if config.Audit {
		const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]\n"
		args = append(args, "--audit-log-path="+s.auditLog, "--audit-policy-file="+TempFile(t, "audit.yaml", []byte(policy)))
	}
	// Less garbage collection makes the start shorter.
	return Command{Path: config.Program, Args: append(args, config.Flags...), Env: []string{"GOGC=300"}}
}

// Config returns a client configuration that sends token and has no rate limit.
func (s *APIServer) Config(token string) *rest.Config {
	return &rest.Config{Host: s.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: s.CA.PEM}, QPS: -1}
}

// HTTPClient returns a client that reaches the apiserver under any name. An empty token is not sent.
func (s *APIServer) HTTPClient(token string) *http.Client {
	if token == "" {
		return s.CA.Client(s.Address)
	}
	return WithToken(s.CA.Client(s.Address), token)
}

// Kubeconfig writes a kubeconfig for the apiserver and a token, and returns its path.
func (s *APIServer) Kubeconfig(t testing.TB, token string) string {
	t.Helper()
	return s.KubeconfigFor(t, s.Address, token)
}

// KubeconfigFor is Kubeconfig for another way into the cluster, such as a [Balancer].
func (c *Cluster) KubeconfigFor(t testing.TB, address, token string) string {
	t.Helper()
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: "https://" + address, CertificateAuthorityData: c.CA.PEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	})
	check(t, err)
	return TempFile(t, "kubeconfig", content)
}

// AuditEvents returns the audit log so far. An event is written after its response is sent.
func (s *APIServer) AuditEvents(t testing.TB) []auditv1.Event {
	t.Helper()
	content, err := os.ReadFile(s.auditLog)
	check(t, err)
	var events []auditv1.Event
	for line := range strings.Lines(string(content)) {
		if strings.HasSuffix(line, "\n") {
			var event auditv1.Event
			check(t, json.Unmarshal([]byte(line), &event))
			events = append(events, event)
		}
	}
	return events
}
