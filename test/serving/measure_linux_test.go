package serving

import (
	"testing"
	"time"
)

// compareTimes reports the slowest of five runs on each server. It fails if ours takes longer than bare net/http by
// more than the margin.
func compareTimes(b *testing.B, margin time.Duration, measure func(starter) time.Duration) {
	slowest := make([]time.Duration, len(servers))
	for range 5 {
		for i, server := range servers {
			slowest[i] = max(slowest[i], measure(server.start))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, server := range servers {
		b.ReportMetric(slowest[i].Seconds(), server.name+"-s")
	}
	if ours, bare := slowest[0], slowest[1]; ours > bare+margin {
		b.Errorf("it takes %s, and %s on bare net/http", ours, bare)
	}
}
