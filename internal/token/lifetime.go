package token

import (
	"fmt"
	"strings"
	"time"
)

// DefaultMaxLifetime is the longest that the kubelet leaves a token in a pod.
const DefaultMaxLifetime = 24 * time.Hour

// CheckLifetime refuses a token that could be used for longer than the bound after its pod or its account was deleted,
// which no offline check can see. The claims must have an expiry.
func CheckLifetime(claims *Claims, bound time.Duration, now time.Time) *Refusal {
	// Without an issue time, all that is known is how long it has left.
	measure := "a remaining lifetime"
	length := claims.Expiry.Time().Sub(now)
	switch {
	case claims.IssuedAt == nil:
	case claims.Kubernetes.WarnAfter != nil:
		// The apiserver stretches a pod's default token to a year, and marks it so. The kubelet still replaces it every hour.
		measure = "a pod's token with an age"
		length = now.Sub(claims.IssuedAt.Time())
	default:
		measure = "a lifetime"
		length = claims.Expiry.Time().Sub(claims.IssuedAt.Time())
	}
	if length <= bound {
		return nil
	}
	return &Refusal{ErrLifetime, fmt.Sprintf("%s of %s", measure, formatLifetime(length)), formatLifetime(bound) + " at most"}
}

// formatLifetime gives a duration as one would type it for a bound, such as 24h.
func formatLifetime(lifetime time.Duration) string {
	text := lifetime.Round(time.Second).String()
	if hours, whole := strings.CutSuffix(text, "h0m0s"); whole {
		return hours + "h"
	}
	return text
}
