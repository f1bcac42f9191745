package certificates

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestEachCertificateIsOverdueByItsOwnLifetime(t *testing.T) {
	leaf := func(from, to time.Duration) *x509.Certificate {
		return &x509.Certificate{NotBefore: time.Unix(0, 0).Add(from), NotAfter: time.Unix(0, 0).Add(to)}
	}
	for name, c := range map[string]struct {
		leaves          []*x509.Certificate
		expiry, overdue time.Duration
	}{
		"90 days":                        {[]*x509.Certificate{leaf(0, 90*day)}, 90 * day, 76 * day},
		"6 days":                         {[]*x509.Certificate{leaf(0, 6*day)}, 6 * day, 6*day - 36*time.Hour},
		"a short one hides no other one": {[]*x509.Certificate{leaf(78*day, 84*day), leaf(0, 90*day)}, 84 * day, 76 * day},
	} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(Collector(func() []*x509.Certificate { return c.leaves }))
		families, err := registry.Gather()
		expect(t, "the error", err, nil)
		expect(t, name+": the expiry", families[0].GetMetric()[0].GetGauge().GetValue(), c.expiry.Seconds())
		expect(t, name+": overdue", families[1].GetMetric()[0].GetGauge().GetValue(), c.overdue.Seconds())
	}
}
