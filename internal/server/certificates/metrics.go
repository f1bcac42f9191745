package certificates

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector has the metrics of the certificates that are in use. They are absent while there are none.
type Collector func() []*x509.Certificate

var (
	expiryMetric = prometheus.NewDesc("issuer_discovery_serving_certificate_expiry_timestamp_seconds",
		"When the first of the serving certificates expires.", nil, nil)
	overdueMetric = prometheus.NewDesc("issuer_discovery_serving_certificate_overdue_timestamp_seconds",
		"When the first of the serving certificates has less left than both 14 days and a quarter of its lifetime.", nil, nil)
)

// overdueAt is after the time to renew, which here and in cert-manager is when a third of the lifetime is left.
func overdueAt(leaf *x509.Certificate) time.Time {
	return leaf.NotAfter.Add(-min(leaf.NotAfter.Sub(leaf.NotBefore)/4, 14*24*time.Hour))
}

// Describe implements prometheus.Collector.
func (Collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- expiryMetric
	descriptions <- overdueMetric
}

// Collect implements prometheus.Collector.
func (leaves Collector) Collect(metrics chan<- prometheus.Metric) {
	var expiries, overdue []int64
	for _, leaf := range leaves() {
		expiries = append(expiries, leaf.NotAfter.Unix())
		overdue = append(overdue, overdueAt(leaf).Unix())
	}
	if len(expiries) > 0 {
		metrics <- prometheus.MustNewConstMetric(expiryMetric, prometheus.GaugeValue, float64(slices.Min(expiries)))
		metrics <- prometheus.MustNewConstMetric(overdueMetric, prometheus.GaugeValue, float64(slices.Min(overdue)))
	}
}
