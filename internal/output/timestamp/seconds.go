package timestamp

import "time"

// Seconds returns t as the value of a metric: in Unix seconds, or 0 for the zero time.
func Seconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
