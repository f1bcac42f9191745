package loglimit

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnIssuerThatFloodsTheLogSilencesOnlyItsOwnRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		var limiter Limiter
		base := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))
		blue := limiter.Logger(base, "blue").With("issuer", "blue")
		expect := func(text string, want int) {
			t.Helper()
			if got := strings.Count(out.String(), text); got != want {
				t.Errorf("%q is there %d times, want %d", text, got, want)
			}
		}
		for range 1000 {
			blue.Info("added", "kid", "a")
			blue.Debug("compared")
		}
		blue.Info("added", "kid", "stranger")
		expect("kid=a\n", freeLines+maxRepeats)
		expect("kid=stranger", 1)
		expect("msg=compared", 1000)

		for n := range 1000 {
			blue.Info("added", "kid", n)
		}
		blue.Info("revoked")
		limiter.Logger(base, "green").Info("added", "kid", "green")
		expect("msg=added issuer=blue", maxLines)
		expect(`left out" issuer=blue line=added until=2000-01-01T01:00:00Z`, 1)
		expect("msg=revoked", 1)
		expect("kid=green", 1)

		time.Sleep(window)
		blue.Info("added", "kid", "later")
		expect("kid=later", 1)
	})
}
