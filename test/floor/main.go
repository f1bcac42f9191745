// Command floor serves one file from memory with a bare net/http handler. It is the least that a Go server can cost,
// and the control of the tests in test/serving. With -complete it also has the headers and timeouts that
// issuer-discovery must have.
//
// Usage: floor [-complete] [-shutdown-delay DURATION] ADDRESS CERT KEY FILE
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	complete := flag.Bool("complete", false, "send the caching and CORS headers, and set timeouts")
	shutdownDelay := flag.Duration("shutdown-delay", 0, "how long after SIGTERM to keep serving, and ask clients to close")
	flag.Parse()
	body, err := os.ReadFile(flag.Arg(3))
	if err != nil {
		log.Fatal(err)
	}
	var stopping atomic.Bool
	server := &http.Server{Addr: flag.Arg(0), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/jwk-set+json")
		if *complete {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			w.Header().Set("Cache-Control", "public, max-age=300")
			w.Header().Set("Etag", `"0123456789012345678901"`)
			w.Header().Set("Vary", "Accept")
		}
		if stopping.Load() {
			w.Header().Set("Connection", "close")
		}
		_, _ = w.Write(body)
	})}
	if *complete {
		server.ReadTimeout = 30 * time.Second
		server.WriteTimeout = 30 * time.Second
		server.IdleTimeout = 90 * time.Second
	}

	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServeTLS(flag.Arg(1), flag.Arg(2)) }()
	select {
	case err := <-failed:
		log.Fatal(err)
	case <-terminated:
	}
	stopping.Store(true)
	time.Sleep(*shutdownDelay)
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
