// Command workload is both ends of a call between pods, for the tests on a real node.
//
//	workload verify URL   answer callers whose token verifies with the documents at URL
//	workload call URL     call URL until it is stopped, and log each failure and a count
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
)

func main() {
	roots, err := input.ReadCertPool("/ca/ca.crt")
	if err != nil || len(os.Args) != 3 {
		log.Fatal("it takes a verb and a URL, and needs the chart's CA: ", err)
	}
	if os.Args[1] == "verify" {
		log.Fatal(serve(verify.Issuer{
			URL: "https://kubernetes.default.svc", DiscoveryURL: os.Args[2] + route.ConfigurationPath, RootCAs: roots,
			BearerTokenFile: "/var/run/secrets/kubernetes.io/serviceaccount/token",
		}))
	}
	transport := fetch.Transport(roots)
	transport.DialContext = dialFromNewPort
	client := &http.Client{Transport: transport, Timeout: 20 * time.Second}
	for n := 1; ; n++ {
		if answer, err := call(client, os.Args[2]); err != nil {
			fmt.Println("FAILED:", err)
		} else if n%20 == 0 {
			fmt.Println(n, answer)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

var dials atomic.Int32

// dialFromNewPort never uses a source port twice, and has enough for 20 minutes. The node's conntrack can keep a
// connection that ended with a reset for minutes, and would send the next one from that port to the same pod,
// even after a rollout has deleted it.
func dialFromNewPort(ctx context.Context, network, address string) (net.Conn, error) {
	const firstUnprivilegedPort = 1024
	dialer := net.Dialer{Timeout: fetch.Timeout, LocalAddr: &net.TCPAddr{Port: firstUnprivilegedPort + int(dials.Add(1))}}
	return dialer.DialContext(ctx, network, address)
}

func serve(issuer verify.Issuer) error {
	verifier, err := verify.New(verify.Config{Issuers: []verify.Issuer{issuer}, Audiences: []string{"orders"}})
	if err != nil {
		return err
	}
	go verifier.Run(context.Background())
	handler := verifier.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		fmt.Fprint(w, "hello, ", caller.Pod.Name)
	}))
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute, Handler: handler}
	return server.ListenAndServe()
}

// call makes a new connection, so that it meets every pod behind a Service. If WANT is set, the answer must have it.
func call(client *http.Client, url string) (string, error) {
	token, tokenErr := os.ReadFile("/identity/token")
	request, err := http.NewRequest(http.MethodGet, url, http.NoBody)
	if err := errors.Join(tokenErr, err); err != nil {
		return "", err
	}
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+string(token))
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(body), os.Getenv("WANT"))) {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return fmt.Sprintf("%.40s%s", body, response.Header.Get("X-Auth-Request-User")), err
}
