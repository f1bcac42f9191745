package released

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// site is a directory of files and a proxy on loopback. The proxy takes every host name to one server, which
// plays the cluster and the signer.
type site struct {
	dir, proxy string
	ca         *harness.CA
	remotes    map[string]*fakeissuer.Issuer
	down       atomic.Bool
	// objects is nil unless the cluster has an API.
	objects *objects
}

// newSite returns a site whose sources list their first keys. With api, the cluster also has that server's API.
func newSite(t *testing.T, api *harness.APIServer) *site {
	t.Helper()
	s := &site{dir: t.TempDir(), ca: harness.NewCA(t), remotes: map[string]*fakeissuer.Issuer{
		clusterHost: fakeissuer.New(t, green), signerHost: fakeissuer.New(t, "https://"+signerHost),
	}}
	mux := http.NewServeMux()
	for host, remote := range s.remotes {
		mux.HandleFunc(host+"/", func(w http.ResponseWriter, r *http.Request) {
			if s.down.Load() {
				panic(http.ErrAbortHandler)
			}
			remote.ServeHTTP(w, r)
		})
	}
	quiet := log.New(io.Discard, "", 0)
	token := "unused"
	if api != nil {
		token = api.AdminToken
		forward := &httputil.ReverseProxy{Transport: api.HTTPClient("").Transport, ErrorLog: quiet}
		forward.Rewrite = func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "https"
			r.Out.URL.Host = api.Address
		}
		mux.Handle(clusterHost+"/api/", forward)
		mux.Handle(clusterHost+"/apis/", forward)
		s.objects = &objects{api: api, down: &s.down}
		mux.Handle(clusterHost+objectsPath, s.objects)
	}
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = quiet
	server.TLS = &tls.Config{Certificates: []tls.Certificate{s.ca.Issue(t, clusterHost, signerHost).TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	s.proxy = startProxy(t, server.Listener.Addr().String())

	s.write(t, "ca.crt", string(s.ca.PEM))
	s.write(t, "revoked", leaked().ID+"\n")
	s.write(t, "fleet.yaml", fleetFile())
	s.write(t, "kubeconfig", `{apiVersion: v1, kind: Config, current-context: green,
  clusters: [{name: c, cluster: {server: "https://`+clusterHost+`", proxy-url: "`+s.proxy+`", certificate-authority: ca.crt}}],
  users: [{name: u, user: {token: `+token+`}}], contexts: [{name: green, context: {cluster: c, user: u}}]}`)
	s.list(t, 0)
	return s
}

// startProxy returns the URL of a proxy that answers every CONNECT with a tunnel to address.
func startProxy(t *testing.T, address string) string {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		backend, err := harness.Hosts(nil).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		var copying sync.WaitGroup
		for _, ends := range [][2]net.Conn{{client, backend}, {backend, client}} {
			copying.Go(func() {
				_, _ = io.Copy(ends[0], ends[1]) // However it ends, the tunnel is over.
				_ = ends[0].Close()
			})
		}
		copying.Wait()
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func (s *site) write(t *testing.T, name, content string) {
	t.Helper()
	harness.ReplaceFile(t, filepath.Join(s.dir, name), []byte(content))
}

// list makes every source answer with the key that it has after a number of rotations.
func (s *site) list(t *testing.T, rotations int) {
	t.Helper()
	for _, file := range keyFiles() {
		s.write(t, file.String(), file.pem(rotations))
	}
	if s.objects.exist() {
		s.objects.list(t, rotations)
	}
	s.remotes[clusterHost].Publish(t, cluster.key(rotations))
	s.remotes[signerHost].Publish(t, signer.key(rotations))
	s.down.Store(false)
}

// loseSources removes the key files, and makes the remote sources hang up.
func (s *site) loseSources(t *testing.T) {
	t.Helper()
	s.down.Store(true)
	for _, file := range keyFiles() {
		check(t, os.RemoveAll(filepath.Join(s.dir, file.String())))
	}
	if s.objects.exist() {
		s.objects.hangUp()
	}
}

// configure writes the deployment's file, and creates any objects that it selects with their first keys.
func (s *site) configure(t *testing.T, d deployment) {
	t.Helper()
	if d.file != "" {
		s.write(t, "fleet.yaml", d.file)
	}
	if d.hasObjects() && !s.objects.exist() {
		s.objects.createAll(t)
	}
}

func (s *site) command(b build, args ...string) harness.Command {
	return harness.Command{Path: b.binary, Args: args, Dir: s.dir, Env: []string{"HTTPS_PROXY=" + s.proxy, "KUBECONFIG=kubeconfig"}}
}
