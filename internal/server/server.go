// Package server runs the listeners of the documents, the reviews and the admin endpoints. Call [Run].
//
// net/http speaks HTTP, and applies the limits that it has settings for (endpoint.go). This package adds four:
//   - a limiter bounds a listener's open connections, and makes room among them (limiter.go);
//   - a TLS handshake is short (conn.go);
//   - an HTTP/1.1 request can't go on sending header fields (http1.go);
//   - only a few HTTP/2 connections can have requests in flight at once (http2.go).
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

// DefaultMaxConnections fits the chart's memory limit.
const DefaultMaxConnections = 2048

const (
	// drainTimeout is for the requests under way. With a shutdown delay of 5 s it fits a pod's default grace period.
	drainTimeout = 15 * time.Second

	adminConnections = 128
	// A fleet's status and metrics are long.
	adminWriteTimeout = 2 * time.Minute
	// reservedFiles are left for sources, stores and the admin listener.
	reservedFiles = 1024
)

// Config describes a server.
type Config struct {
	// Workers each run until their context is done, which is after the last request.
	Workers []func(context.Context)
	// Ready returns nil if requests can be answered, and otherwise the cause.
	Ready func() error
	// Status describes one issuer, or all if issuer is empty.
	Status func(issuer issuerurl.Address) status.Report
	// History answers a query with a report and its issuers, or says why it can't yet.
	History func(history.Query) (history.Report, iter.Seq[history.Issuer], error)
	// Admin is the listener of the admin endpoints.
	Admin net.Listener

	// Listener is that of Documents. Without one there are only the admin endpoints.
	Listener  net.Listener
	Documents http.Handler
	// HealthCheckPath, if set, says on Listener whether the server is ready. IsDocument tells whether a request for
	// that path is for Documents after all.
	HealthCheckPath string
	IsDocument      func(*http.Request) bool
	// ReviewListener, if set, is that of Reviews.
	ReviewListener net.Listener
	Reviews        http.Handler
	// GetCertificate is as in tls.Config. Without it, both are served over plain HTTP.
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)

	// AccessLog has the requests of both logged.
	AccessLog bool

	// MaxConnections bounds the open connections. With a ReviewListener, each of the two gets half. Zero means
	// DefaultMaxConnections.
	MaxConnections int

	// ShutdownDelay is how long to fail /readyz and keep serving before the drain.
	ShutdownDelay time.Duration
	// Started, if set, is called once all listeners are served.
	Started func(Config)

	Registry *prometheus.Registry
	Logger   *slog.Logger
}

type server struct {
	Config
	stopping atomic.Bool
}

// Run serves until ctx is done, then drains. It closes the listeners.
func Run(ctx context.Context, config Config) error {
	s := &server{Config: config}
	metrics := newConnectionMetrics()
	endpoints := s.clientEndpoints(metrics)
	all := append(slices.Clone(endpoints), s.adminEndpoint())
	for _, e := range all {
		defer e.listener.Close()
	}
	if err := s.registerMetrics(metrics); err != nil {
		return err
	}

	// The workers outlive ctx, so that keys stay current until the last request.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stopWorking()
	for _, work := range s.Workers {
		background.Go(func() { work(working) })
	}
	failed := make(chan error, len(all))
	var addresses []slog.Attr
	for _, e := range all {
		background.Go(func() { e.run(working, failed) })
		addresses = append(addresses, slog.String(e.name, e.listener.Addr().String()))
	}
	s.Logger.LogAttrs(ctx, slog.LevelInfo, "listening", addresses...)
	if s.Started != nil {
		s.Started(s.Config)
	}

	select {
	case err := <-failed:
		return fmt.Errorf("accepting connections: %w", err)
	case <-ctx.Done():
		s.shutDown(working, endpoints)
		return nil
	}
}

// clientEndpoints gives each listener a limiter of its own, so that the clients of one can't delay those of the other.
func (s *server) clientEndpoints(metrics connectionMetrics) []*endpoint {
	if s.Listener == nil {
		return nil
	}
	connections := s.maxConnections()
	if s.ReviewListener == nil {
		return []*endpoint{s.clientEndpoint("documents", s.Listener, s.documentsHandler(), connections, metrics)}
	}
	half := max(connections/2, 1)
	documents := s.clientEndpoint("documents", s.Listener, s.documentsHandler(), half, metrics)
	reviews := s.clientEndpoint("reviews", s.ReviewListener, s.Reviews, half, metrics)
	reviews.preferHTTP2()
	return []*endpoint{documents, reviews}
}

func (s *server) clientEndpoint(name string, l net.Listener, handler http.Handler, connections int, metrics connectionMetrics) *endpoint {
	logger := s.Logger.With("listener", name)
	e := newEndpoint(name, l, handler, newLimiter(connections, metrics, logger), logger)
	if s.AccessLog {
		e.server.Handler = logRequests(s.Logger, name, e.server.Handler)
	}
	if s.GetCertificate != nil {
		e.tls = newTLSConfig(s.GetCertificate)
	}
	return e
}

// adminEndpoint's connections count against no flag, and are in no metric.
func (s *server) adminEndpoint() *endpoint {
	logger := s.Logger.With("listener", "admin")
	e := newEndpoint("admin", s.Admin, s.adminHandler(), newLimiter(adminConnections, newConnectionMetrics(), logger), logger)
	e.limiter.evicts = true
	e.server.WriteTimeout = adminWriteTimeout
	return e
}

// maxConnections keeps clients from taking the file descriptors that keys are read with.
func (s *server) maxConnections() int {
	wanted := cmp.Or(s.MaxConnections, DefaultMaxConnections)
	files := openFileLimit()
	possible := max(files-reservedFiles, files/2)
	if wanted > possible {
		s.Logger.Warn("the limit on open files lowers --max-connections; raise it with ulimit -n, or LimitNOFILE in systemd",
			"connections", possible, "openFiles", files, "neededOpenFiles", wanted+min(wanted, reservedFiles))
	}
	return min(wanted, possible)
}

func (s *server) shutDown(ctx context.Context, endpoints []*endpoint) {
	for _, e := range endpoints {
		e.stopping.Store(true)
	}
	s.stopping.Store(true)
	s.Logger.Info("shutting down", "delay", s.ShutdownDelay.String())
	time.Sleep(s.ShutdownDelay)

	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, e := range endpoints {
		draining.Go(func() { e.drain(ctx) })
	}
	draining.Wait()
	if ctx.Err() != nil {
		s.Logger.Warn("closed the connections that didn't finish in time", "limit", drainTimeout.String())
	}
}
