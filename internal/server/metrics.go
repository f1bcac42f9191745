package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/version"
)

// closeReason says how a connection was closed to make room.
type closeReason string

const (
	reasonAnswered closeReason = "answered"
	reasonIdle     closeReason = "idle"
	reasonStalled  closeReason = "stalled"
)

// connectionMetrics are shared by the limiters of the documents and of the reviews.
type connectionMetrics struct {
	open   prometheus.Gauge
	closed *prometheus.CounterVec
}

func newConnectionMetrics() connectionMetrics {
	m := connectionMetrics{
		open: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "issuer_discovery_connections",
			Help: "Open connections that count against --max-connections.",
		}),
		closed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "issuer_discovery_connections_closed_total",
			Help: "Connections closed to make room: after an answer, while idle, or because their client had stalled.",
		}, []string{"reason"}),
	}
	for _, reason := range []closeReason{reasonAnswered, reasonIdle, reasonStalled} {
		m.closed.WithLabelValues(string(reason))
	}
	return m
}

func (m connectionMetrics) countClosed(reason closeReason) {
	m.closed.WithLabelValues(string(reason)).Inc()
}

func (s *server) registerMetrics(connections connectionMetrics) error {
	build := version.Get()
	all := []prometheus.Collector{
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "issuer_discovery_build_info",
			Help:        "Always 1. The labels describe the build.",
			ConstLabels: prometheus.Labels{"version": build.Version, "commit": build.Commit, "go_version": build.GoVersion},
		}, func() float64 { return 1 }),
	}
	if s.Listener != nil {
		all = append(all, connections.open, connections.closed)
	}
	for _, collector := range all {
		if err := s.Registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}
