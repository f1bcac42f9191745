package files

import (
	"log/slog"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
)

// hold is what waits because the configuration may be half written.
type hold struct {
	// before is what ran when the current write began. What the write itself has added since is not held, so
	// the rest of a line that was cut corrects it at once.
	before []*config.Issuer
	// losses are those that wait in the last stable version.
	losses []config.Loss
	// since has, for each loss, the time from which every write has ended with it.
	since  map[config.Loss]time.Time
	logged bool
}

// overdue notes that a write ended with the current losses, and returns those that have lasted for holdTime.
func (h *hold) overdue(ended time.Time) map[config.Loss]bool {
	h.keepClocks(ended)
	overdue := map[config.Loss]bool{}
	for loss, since := range h.since {
		if time.Since(since) >= holdTime {
			overdue[loss] = true
		}
	}
	return overdue
}

// keepClocks keeps only the clocks of the current losses. A loss without one gets one from start.
func (h *hold) keepClocks(start time.Time) {
	clocks := make(map[config.Loss]time.Time, len(h.losses))
	for _, loss := range h.losses {
		since, running := h.since[loss]
		if !running {
			since = start
		}
		clocks[loss] = since
	}
	h.since = clocks
}

// log says when a wait begins.
func (h *hold) log(logger *slog.Logger) {
	waiting := len(h.losses) > 0
	if waiting && !h.logged {
		logger.Info("the configuration was rewritten in place and may be half written, so what it takes away waits; "+
			"rename a finished file into place to skip the wait",
			"wait", holdTime, "issuers", len(h.losses), "first", h.losses[0].URL, "loses", h.losses[0].What)
	}
	h.logged = waiting
}
