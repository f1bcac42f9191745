// Package timestamp writes a time for people, in the same way in every message.
package timestamp

import "time"

// Format returns t in RFC 3339, in UTC.
func Format(t time.Time) string { return t.UTC().Format(time.RFC3339) }
