package bench

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const nginxConfiguration = `
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events { worker_connections 16000; }
http {
  access_log off;
  open_file_cache max=10;
  keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen %s ssl http2 backlog=4096;
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_certificate %s;
    ssl_certificate_key %s;
    location / {
      default_type application/jwk-set+json;
      add_header Cache-Control "public, max-age=300";
      add_header Access-Control-Allow-Origin *;
      add_header Vary Accept;
      root %s;
      try_files /jwks =404;
    }
  }
}`

// startNginx serves a file named jwks at every path.
func startNginx(b *testing.B, certificate harness.Certificate, file string) (_ *harness.Process, address string) {
	address = harness.FreeAddress(b)
	configuration := harness.TempFile(b, "nginx.conf",
		fmt.Appendf(nil, nginxConfiguration, address, certificate.CertFile, certificate.KeyFile, filepath.Dir(file)))
	args := []string{"-e", "stderr", "-p", filepath.Dir(configuration), "-c", configuration}
	return harness.Command{Path: harness.Program(b, "nginx"), Args: args}.Start(b), address
}

func serveFlags(b *testing.B, certificate harness.Certificate, keys []*harness.Key) []string {
	return append(certificate.Flags(), "--service-account-issuer="+harness.Issuer, "--service-account-key-file="+harness.KeyFile(b, keys...))
}

func rsaKeys(b *testing.B) []*harness.Key {
	// kube-apiserver lists keys as they are given, and we by ID.
	keys := []*harness.Key{harness.RSAKey(b), harness.RSAKey(b)}
	return slices.SortedFunc(slices.Values(keys), func(x, y *harness.Key) int { return strings.Compare(x.ID, y.ID) })
}

func jwksAt(address string) string { return "https://" + address + route.JWKSPath }

// BenchmarkServe compares servers that send the same bytes.
func BenchmarkServe(b *testing.B) {
	keys := rsaKeys(b)
	api := harness.StartAPIServer(b, harness.APIServerConfig{SigningKey: keys[0], Keys: keys})
	token := api.Token(b, harness.TokenRequest{})
	certificate := api.CA.Issue(b)
	bearer := []string{"Authorization: Bearer " + token}
	body := harness.Get(b, api.HTTPClient(token), jwksAt(api.Address)).Body
	file := harness.TempFile(b, "jwks", []byte(body))

	openServer := harness.Serve(b, append(serveFlags(b, certificate, keys), "--authorization-mode=AlwaysAllow")...)
	guardedServer := harness.Serve(b, append(serveFlags(b, certificate, keys), "--kubeconfig="+api.Kubeconfig(b, api.AdminToken))...)

	open := &target{name: "issuer-discovery, open", process: openServer.Process, url: jwksAt(openServer.Address)}
	guarded := &target{name: "issuer-discovery, RBAC", process: guardedServer.Process, url: jwksAt(guardedServer.Address), headers: bearer}
	stock := &target{name: "kube-apiserver", process: api.Process, url: jwksAt(api.Address), headers: bearer}
	nginxProcess, nginxAddress := startNginx(b, certificate, file)
	nginx := &target{name: "nginx", url: jwksAt(nginxAddress), process: nginxProcess}
	startFloor := func(name string, flags ...string) *target {
		address := harness.FreeAddress(b)
		command := harness.Command{Path: harness.Floor(b), Args: append(flags, address, certificate.CertFile, certificate.KeyFile, file)}
		return &target{name: name, url: jwksAt(address), process: command.Start(b)}
	}
	floor := startFloor("bare net/http")
	complete := startFloor("net/http, our headers and timeouts", "-complete")
	targets := []*target{floor, open, complete, nginx, guarded, stock}
	for _, path := range strings.Fields(*baselines) {
		args := append(append([]string{"serve"}, serveFlags(b, certificate, keys)...), "--authorization-mode=AlwaysAllow")
		server := harness.Command{Path: path, Args: args}.Listen(b)
		targets = append(targets, &target{name: path, process: server.Process, url: jwksAt(server.Address)})
	}
	for _, t := range targets {
		client := harness.WithToken(api.CA.Client(strings.Split(t.url, "/")[2]), token)
		t.process.Await(b, t.name+" to send the same bytes", func() error {
			if response, err := harness.Fetch(client, http.MethodGet, t.url); err != nil || response.Body != body {
				return fmt.Errorf("got %q: %w", response.Body, err)
			}
			return nil
		})
	}

	compare(b, "TLS with keep-alive", targets...)
	for _, baseline := range targets[len(targets)-len(strings.Fields(*baselines)):] {
		fmt.Printf("open, CPU over that of %s: %.2f\n", baseline.name, ratio(open.cpu, baseline.cpu))
	}
	atLeast("open, rate over kube-apiserver's", ratio(open.rate, stock.rate), 9)
	atMost("open, CPU over bare net/http's", ratio(open.cpu, floor.cpu), 1.15)
	fmt.Printf("open, CPU over net/http's with our headers and timeouts: %.2f\n", ratio(open.cpu, complete.cpu))
	atMost("open, CPU over nginx's", ratio(open.cpu, nginx.cpu), 1.25)
	atLeast("RBAC, rate over kube-apiserver's", ratio(guarded.rate, stock.rate), 5)
	atMost("peak resident MiB", max(memory(open.process, "VmHWM"), memory(guarded.process, "VmHWM")), 64)

	for _, t := range targets {
		t.headers = append(slices.Clone(t.headers), "Connection: close")
	}
	compare(b, "A new TLS connection for each request", targets...)
}

// BenchmarkStart measures the time from exec to a passing /readyz.
func BenchmarkStart(b *testing.B) {
	flags := append(serveFlags(b, harness.NewCA(b).Issue(b), rsaKeys(b)), "--authorization-mode=AlwaysAllow")
	var milliseconds []float64
	for range 2**rounds + 1 {
		server, took := timeStart(b, flags...)
		server.Kill()
		milliseconds = append(milliseconds, took.Seconds()*1000)
	}
	fmt.Println()
	atMost("ms until ready from key files", median(milliseconds), 200)
}

// timeStart polls more often than the harness does.
func timeStart(b *testing.B, flags ...string) (*harness.Server, time.Duration) {
	return timeStartIn(b, nil, flags...)
}

// timeStartIn also takes environment variables.
func timeStartIn(b *testing.B, env []string, flags ...string) (*harness.Server, time.Duration) {
	server := &harness.Server{Address: harness.FreeAddress(b), AdminAddress: harness.FreeAddress(b)}
	args := append([]string{"serve", "--listen-address=" + server.Address, "--admin-address=" + server.AdminAddress}, flags...)
	command := harness.Command{Path: harness.Binary(b), Args: args}
	command.Env = env
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	start := time.Now()
	server.Process = command.Start(b)
	for harness.Expect(http.StatusOK, client, "http://"+server.AdminAddress+"/readyz") != nil {
		if server.Exited() || time.Since(start) > 5*time.Minute {
			b.Fatal("the server didn't become ready")
		}
		time.Sleep(time.Millisecond + time.Since(start)/100)
	}
	return server, time.Since(start)
}

// BenchmarkSoak watches memory under steady load.
func BenchmarkSoak(b *testing.B) {
	server := harness.Serve(b, append(serveFlags(b, harness.NewCA(b).Issue(b), rsaKeys(b)), "--authorization-mode=AlwaysAllow")...)
	soaked := &target{name: "issuer-discovery", process: server.Process, url: jwksAt(server.Address)}
	pin(b, server.Process)
	for start := time.Now(); time.Since(start) < *soakTime || len(soaked.rss) < 5; {
		soaked.load(b, *roundTime)
		server.Admin(b, "/metrics")
	}
	fifth := len(soaked.rss) / 5
	first := median(soaked.rss[:fifth])
	last := median(soaked.rss[len(soaked.rss)-fifth:])
	fmt.Printf("\nSoak of %s at %.0f requests/s: %.1f MiB resident in the first fifth, %.1f in the last\n",
		*soakTime, median(soaked.rate), first, last)
	atMost("last over first", last/first, 1.05)
	atMost("peak resident MiB", memory(server.Process, "VmHWM"), 64)
}
