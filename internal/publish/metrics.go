package publish

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

// collector reads the metrics off the current workers at each scrape, so a removed issuer leaves none behind.
type collector struct {
	watcher                        *Watcher
	perIssuer                      bool
	lastSuccess, failures, failing *prometheus.Desc
	foreignKeys                    *prometheus.Desc
}

// Collector returns the copies' metrics.
func (w *Watcher) Collector(perIssuer bool) prometheus.Collector {
	return collector{
		watcher: w, perIssuer: perIssuer,
		failing: prometheus.NewDesc("issuer_discovery_publish_failing_copies",
			"Copies whose last check or write failed.", nil, nil),
		foreignKeys: prometheus.NewDesc("issuer_discovery_publish_foreign_keys_total",
			"Times that this process has found a copy to offer a key that no source of its issuer has listed.", nil, nil),
		lastSuccess: prometheus.NewDesc("issuer_discovery_publish_last_success_timestamp_seconds",
			"When the copy was last found or made current, or 0 if this process has done neither.", []string{"issuer"}, nil),
		failures: prometheus.NewDesc("issuer_discovery_publish_errors_total",
			"Attempts to check or write the copy that failed.", []string{"issuer"}, nil),
	}
}

func (c collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.lastSuccess
	ch <- c.failures
	ch <- c.failing
	ch <- c.foreignKeys
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	failing := float64(len(c.watcher.strayErrors()))
	for issuer, h := range c.watcher.healths() {
		if isFailure(h.err) {
			failing++
		}
		if !c.perIssuer {
			continue
		}
		ch <- prometheus.MustNewConstMetric(c.lastSuccess, prometheus.GaugeValue, timestamp.Seconds(h.lastSuccess), string(issuer.URL()))
		ch <- prometheus.MustNewConstMetric(c.failures, prometheus.CounterValue, float64(h.failures), string(issuer.URL()))
	}
	ch <- prometheus.MustNewConstMetric(c.failing, prometheus.GaugeValue, failing)
	ch <- prometheus.MustNewConstMetric(c.foreignKeys, prometheus.CounterValue, float64(c.watcher.reconciler.foreign.Count()))
}
