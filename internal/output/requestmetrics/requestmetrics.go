// Package requestmetrics counts and times requests for the documents, without allocating.
//
// Call [For] once, and then [Metrics.Start] and [Metrics.Observe] around each request.
package requestmetrics

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// Metrics is one registry's request metrics. Nil records nothing.
type Metrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	epoch     time.Time

	configuration, jwks, other series
}

// series holds one document's most used metrics, so that a request needn't look them up by label.
type series struct {
	document        string
	ok, notModified prometheus.Counter
	duration        prometheus.Observer
}

// Registered is a Registerer that is known to have Metrics. Given any other, [For] builds 8 kB of metrics to find that out.
type Registered struct {
	prometheus.Registerer
	Metrics *Metrics
}

// For returns the metrics that registerer has, and registers them if it has none.
func For(registerer prometheus.Registerer) (*Metrics, error) {
	if registerer == nil {
		return nil, nil
	}
	if known, ok := registerer.(Registered); ok {
		return known.Metrics, nil
	}
	m := &Metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "issuer_discovery_requests_total",
			Help: "Requests by document and status code.",
		}, []string{"document", "code"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "issuer_discovery_request_duration_seconds",
			Help:    "Time taken to authorize and answer a request.",
			Buckets: []float64{.0001, .001, .005, .025, .1, .5, 2.5, 10},
		}, []string{"document"}),
		epoch: time.Now(),
	}
	m.configuration = m.series("discovery")
	m.jwks = m.series("jwks")
	m.other = m.series("other")
	err := registerer.Register(m)
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := already.ExistingCollector.(*Metrics); ok {
			return existing, nil
		}
	}
	return m, err
}

func (m *Metrics) series(document string) series {
	s := series{document: document, duration: m.durations.WithLabelValues(document)}
	if document != "other" {
		s.ok = m.requests.WithLabelValues(document, "200")
		s.notModified = m.requests.WithLabelValues(document, "304")
	}
	return s
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descriptions chan<- *prometheus.Desc) {
	m.requests.Describe(descriptions)
	m.durations.Describe(descriptions)
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.requests.Collect(metrics)
	m.durations.Collect(metrics)
}

// Start returns the value to give to Observe. It reads one clock where time.Now reads two.
func (m *Metrics) Start() time.Duration {
	if m == nil {
		return 0
	}
	return time.Since(m.epoch)
}

// Observe records a request for the document at a standard path. Any other path counts as "other".
func (m *Metrics) Observe(path string, code int, start time.Duration) {
	if m == nil {
		return
	}
	s := &m.other
	switch path {
	case route.ConfigurationPath:
		s = &m.configuration
	case route.JWKSPath:
		s = &m.jwks
	}
	switch {
	case code == http.StatusOK && s.ok != nil:
		s.ok.Inc()
	case code == http.StatusNotModified && s.notModified != nil:
		s.notModified.Inc()
	default:
		m.requests.WithLabelValues(s.document, strconv.Itoa(code)).Inc()
	}
	s.duration.Observe((time.Since(m.epoch) - start).Seconds())
}
