// Package heartbeat follows the annotation with which the publisher of an object says that its keys are still current.
//
// A watch calls [Heartbeat.Observe] with each version of the object, and whoever reports on its issuer calls [Heartbeat.Last].
package heartbeat

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

const (
	// maxSilence allows for two renewals that are missed.
	maxSilence = 10 * time.Minute
	// maxLength is more than any time needs. Only this much of a value is kept.
	maxLength = 64
)

// Heartbeat is that of one object. It changes in place, so that a renewal wakes nothing. The zero value has seen no annotation.
// Last may be called while Observe runs.
type Heartbeat struct {
	last atomic.Pointer[Beat]
}

// Beat is one value of the annotation.
type Beat struct {
	// At is zero if the value is no time.
	At   time.Time
	text string
}

// Observe takes the object's annotations. A time in the future counts as the first now at which it was observed.
func (h *Heartbeat) Observe(annotations map[string]string, now time.Time) {
	text, found := annotations[kube.ConfirmedAtAnnotation]
	if !found {
		h.last.Store(nil)
		return
	}
	text = strings.TrimSpace(text)
	text = text[:min(len(text), maxLength)]
	if last := h.last.Load(); last != nil && last.text == text {
		return
	}
	h.last.Store(&Beat{At: parse(text, now), text: strings.Clone(text)})
}

func parse(text string, now time.Time) time.Time {
	// RFC 3339 allows a lower-case t and z, and Go doesn't.
	at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	switch {
	case err != nil:
		return time.Time{}
	case at.After(now):
		at = now
	case at.Unix() < 0:
		// In UTC it could be before the year 0, which JSON can't hold.
		at = time.Unix(0, 0)
	}
	return at.UTC().Round(0)
}

// Last returns nil if there is no object, or if it has no annotation.
func (h *Heartbeat) Last() *Beat {
	if h == nil {
		return nil
	}
	return h.last.Load()
}

// Check says why the object's keys may be out of date. Its message stays the same for as long as the annotation does.
func (b *Beat) Check(now time.Time) error {
	switch {
	case b == nil:
		return nil
	case b.At.IsZero():
		return fmt.Errorf("the annotation %s is %q, which is not an RFC 3339 time; write it as in 2026-01-02T15:04:05Z, or remove it",
			kube.ConfirmedAtAnnotation, sanitize.Redact(b.text))
	case now.Sub(b.At) > maxSilence:
		return fmt.Errorf("the object's publisher has been silent since %s, for over 10 minutes, so a rotation would be missed; "+
			"check that it runs, and can reach its sources and this cluster", timestamp.Format(b.At))
	}
	return nil
}
