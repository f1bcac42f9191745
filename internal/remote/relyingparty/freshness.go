package relyingparty

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Freshness is how long a response may be used (RFC 9111, section 4.2).
type Freshness struct {
	// Stated is false if Cache-Control doesn't say.
	Stated bool
	// MaxAge is zero for no-store and no-cache.
	MaxAge time.Duration
	// SharedMaxAge is s-maxage, for which a CDN may keep the response in spite of MaxAge.
	SharedMaxAge time.Duration
	// Age is how long caches on the way have held the response.
	Age time.Duration
}

// ParseFreshness reads Cache-Control and Age. Of directives that conflict, the strictest counts.
func ParseFreshness(header http.Header) Freshness {
	freshness := Freshness{Age: seconds(header.Get("Age"))}
	for directive := range strings.SplitSeq(strings.Join(header.Values("Cache-Control"), ","), ",") {
		name, value, _ := strings.Cut(strings.ToLower(strings.TrimSpace(directive)), "=")
		if name == "s-maxage" {
			freshness.SharedMaxAge = seconds(value)
		}
		// With a value, no-cache is about the headers that it lists.
		if name != "max-age" && name != "no-store" && (name != "no-cache" || value != "") {
			continue
		}
		if limit := seconds(value); !freshness.Stated || limit < freshness.MaxAge {
			freshness.Stated = true
			freshness.MaxAge = limit
		}
	}
	return freshness
}

// seconds reads delta-seconds: zero if invalid, and capped if too large (RFC 9111, section 1.2.2).
func seconds(value string) time.Duration {
	n, err := strconv.ParseUint(strings.Trim(value, `"`), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(n) * time.Second
}
