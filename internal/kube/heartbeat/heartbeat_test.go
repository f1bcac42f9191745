package heartbeat

import (
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
)

func TestOnlyARecentRFC3339TimeIsFresh(t *testing.T) {
	now := time.Date(2026, 1, 2, 15, 0, 0, 0, time.UTC)
	const invalid = "not an RFC 3339 time"
	for value, want := range map[string]string{
		"2026-01-02T14:50:00Z":        "",
		"2026-01-02t16:55:00.5+02:00": "",
		"2026-01-02T14:55:00z\n":      "",
		"2026-01-02T14:49:59Z":        "silent since 2026-01-02T14:49:59Z",
		"0001-01-01T00:00:00Z":        "silent since 1970",
		"0000-01-01T00:00:00+01:00":   "silent since 1970",
		"":                            invalid,
		"1767366000":                  invalid,
		"2026-01-02T15:00:00":         invalid,
		strings.Repeat("x", 1<<18):    invalid,
	} {
		var h Heartbeat
		h.Observe(map[string]string{kube.ConfirmedAtAnnotation: value}, now)
		var got string
		if err := h.Last().Check(now); err != nil {
			got = err.Error()
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) || len(got) > 300 {
			t.Errorf("%.40q gives %.400q, want %q", value, got, want)
		}
	}
}
