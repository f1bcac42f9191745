// Command workload is a service that admits one service account of its own cluster.
//
// A caller mounts a projected token with the audience "reports" and sends it as a bearer token.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify/incluster"
)

func main() {
	address := flag.String("listen-address", "127.0.0.1:8080", "where to serve plain HTTP; put TLS in front, as tokens are secrets")
	allowed := flag.String("allow", "default/default", "the NAMESPACE/NAME of the service account to admit")
	flag.Parse()
	if err := run(*address, *allowed); err != nil {
		log.Fatal(err)
	}
}

func run(address, allowed string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	verifier, err := incluster.New(ctx, "reports")
	if err != nil {
		return err
	}
	go verifier.Run(ctx)

	greet := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _ := verify.FromContext(r.Context())
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintf(w, "hello, %s/%s in pod %q\n", caller.Namespace, caller.ServiceAccount.Name, caller.Pod.Name)
	})
	// Any pod can get a token for this audience, so a valid one says who is calling and no more.
	namespace, account, _ := strings.Cut(allowed, "/")
	handler, err := verifier.Allow([]verify.Caller{{Namespace: namespace, ServiceAccount: account}}, greet)
	if err != nil {
		return fmt.Errorf("--allow: %w", err)
	}

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Printf("listening on %s", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
