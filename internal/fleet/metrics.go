package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// collector reads the metrics off the current issuers at each scrape, so a removed one leaves none behind.
type collector struct {
	fleet *Fleet

	// These have a series for each issuer, or for each source.
	keys, newestKey, lastSuccess, errors *prometheus.Desc
	// These are of the whole fleet.
	issuers, keySetHash, applied, invalid, refusedObjects, failingWatches, stateHealthy *prometheus.Desc
}

// newKeyChanges has every series from the start, so that the first change is an increase.
func newKeyChanges() *prometheus.CounterVec {
	changes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "issuer_discovery_key_changes_total",
		Help: "Changes of keys and of issuers that this process has seen. An issuer's first keys don't count.",
	}, []string{"change"})
	for _, change := range history.Changes() {
		changes.WithLabelValues(string(change))
	}
	return changes
}

func newCollector(f *Fleet) collector {
	source := []string{"issuer", "source"}
	return collector{
		fleet: f,
		issuers: prometheus.NewDesc("issuer_discovery_issuers",
			"Issuers by state: healthy, degraded or down.", []string{"state"}, nil),
		keys: prometheus.NewDesc("issuer_discovery_keys",
			"Keys by state: active, retained or revoked.", []string{"issuer", "state"}, nil),
		newestKey: prometheus.NewDesc("issuer_discovery_newest_key_timestamp_seconds",
			"When a key was last added, or 0 if the issuer has only had its first keys.", []string{"issuer"}, nil),
		keySetHash: prometheus.NewDesc("issuer_discovery_key_set_hash",
			"A hash of every issuer's published keys. Replicas that agree have the same.", nil, nil),
		lastSuccess: prometheus.NewDesc("issuer_discovery_source_last_success_timestamp_seconds",
			"When a source was last read, or 0 if this process has never read it.", source, nil),
		errors: prometheus.NewDesc("issuer_discovery_source_errors_total",
			"Reads of a source that failed.", source, nil),
		invalid: prometheus.NewDesc("issuer_discovery_invalid_issuers",
			"Entries of the configuration file that aren't applied.", nil, nil),
		refusedObjects: prometheus.NewDesc("issuer_discovery_refused_objects",
			"Objects that a template selects, and that get no issuer.", nil, nil),
		failingWatches: prometheus.NewDesc("issuer_discovery_failing_watches",
			"Watches of a template's objects that fail, so that changes of those are missed.", nil, nil),
		applied: prometheus.NewDesc("issuer_discovery_configuration_applied",
			"0 while the last edit of the configuration file or the revocation list isn't applied in full, and otherwise 1.", nil, nil),
		stateHealthy: prometheus.NewDesc("issuer_discovery_state_healthy",
			"0 while a state store or a record in it can't be used, and otherwise 1.", nil, nil),
	}
}

func (c collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		c.issuers, c.keys, c.newestKey, c.keySetHash, c.lastSuccess, c.errors,
		c.applied, c.invalid, c.stateHealthy, c.refusedObjects, c.failingWatches,
	} {
		ch <- desc
	}
	c.fleet.keyChanges.Describe(ch)
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	input := c.fleet.input.Load()
	applied := input.Entries.Errors() == nil && c.fleet.shared.Load().err == nil
	healthy := len(c.fleet.StoreProblems()) == 0
	states := map[status.State]float64{status.Healthy: 0, status.Degraded: 0, status.Down: 0}
	known := verdicts{}
	for _, issuer := range c.fleet.Issuers() {
		keyring := issuer.keyringStatus()
		if !c.fleet.config.OmitIssuerMetrics {
			url := string(issuer.URL())
			c.collect(ch, url, keyring)
			ch <- prometheus.MustNewConstMetric(c.newestKey, prometheus.GaugeValue, timestamp.Seconds(issuer.lastAdded()), url)
		}
		states[issuer.describe(keyring, known).State()]++
		applied = applied && issuer.handoverErr(keyring) == nil
		healthy = healthy && len(issuer.RecordProblems()) == 0
	}
	for state, count := range states {
		ch <- prometheus.MustNewConstMetric(c.issuers, prometheus.GaugeValue, count, string(state))
	}
	truth := map[bool]float64{true: 1}
	ch <- prometheus.MustNewConstMetric(c.applied, prometheus.GaugeValue, truth[applied])
	ch <- prometheus.MustNewConstMetric(c.invalid, prometheus.GaugeValue, float64(len(input.Entries.Invalid)))
	ch <- prometheus.MustNewConstMetric(c.refusedObjects, prometheus.GaugeValue, float64(len(input.Refused)))
	ch <- prometheus.MustNewConstMetric(c.failingWatches, prometheus.GaugeValue, float64(len(input.Unwatched)))
	ch <- prometheus.MustNewConstMetric(c.stateHealthy, prometheus.GaugeValue, truth[healthy])
	if !c.fleet.AwaitsStores() {
		ch <- prometheus.MustNewConstMetric(c.keySetHash, prometheus.GaugeValue, keySetHash(c.fleet.Issuers()))
	}
	c.fleet.keyChanges.Collect(ch)
}

// keySetHash doesn't depend on the issuers' order, and is short enough for a float to hold it exactly.
func keySetHash(issuers []*Issuer) float64 {
	var sum uint64
	for _, issuer := range issuers {
		keys, _ := issuer.keyring.Keys()
		for _, url := range issuer.urls() {
			for _, key := range keys.Keys() {
				digest := sha256.Sum256([]byte(string(url) + " " + key.Fingerprint() + " " + key.ID()))
				sum += binary.BigEndian.Uint64(digest[:])
			}
		}
	}
	return float64(sum % (1 << 48))
}

func (c collector) collect(ch chan<- prometheus.Metric, url string, keyring jwks.Status) {
	counts := map[jwks.KeyState]float64{jwks.Active: 0, jwks.Retained: 0, jwks.Revoked: 0}
	for _, key := range keyring.Keys {
		counts[key.State]++
	}
	for state, count := range counts {
		ch <- prometheus.MustNewConstMetric(c.keys, prometheus.GaugeValue, count, url, string(state))
	}
	for _, source := range keyring.Sources {
		// A file's name needn't be UTF-8, and a label must.
		name := strings.ToValidUTF8(source.Name, "\ufffd")
		ch <- prometheus.MustNewConstMetric(c.lastSuccess, prometheus.GaugeValue, timestamp.Seconds(source.LastSuccess), url, name)
		ch <- prometheus.MustNewConstMetric(c.errors, prometheus.CounterValue, float64(source.Failures), url, name)
	}
}
