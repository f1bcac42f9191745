// Package loglimit keeps one issuer or tenant from flooding the log, as one whose source flaps would.
//
// Call [Limiter.Logger] for each of them, and log through the result.
package loglimit

import (
	"context"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

// The limits count for each subject and message, within one window.
const (
	window = time.Hour
	// freeLines are logged whatever they say.
	freeLines = 20
	// maxRepeats is how often a later line may repeat with the same fields. A source that flaps between two keys is thus
	// silenced, and a line about a third key is still logged.
	maxRepeats = 10
	// maxLines bounds them all.
	maxLines = 300
)

// Limiter counts lines. The zero value is ready, and it is safe for concurrent use.
type Limiter struct {
	mu   sync.Mutex
	ends time.Time
	seed maphash.Seed
	// messages counts by subject and message, and repeats by those and the fields. The keys are hashes, to save memory.
	messages map[uint64]tally
	repeats  map[uint64]int
}

type tally struct {
	lines int32
	// leftOut is set once a line has been left out.
	leftOut bool
}

// Logger returns a logger whose lines count for a subject, such as an issuer's URL. Debug lines have no limit.
func (l *Limiter) Logger(base *slog.Logger, subject string) *slog.Logger {
	return slog.New(handler{Handler: base.Handler(), limiter: l, subject: subject})
}

// admit reports whether a line is to be logged. When it first leaves out a message, it also says when the limit ends.
func (l *Limiter) admit(subject string, line slog.Record) (admitted bool, limitedUntil time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !line.Time.Before(l.ends) {
		l.ends = line.Time.Add(window)
		l.seed = maphash.MakeSeed()
		l.messages = map[uint64]tally{}
		l.repeats = map[uint64]int{}
	}
	message := maphash.Comparable(l.seed, [2]string{subject, line.Message})
	t := l.messages[message]
	switch {
	case t.lines < freeLines:
		admitted = true
	case t.lines < maxLines:
		admitted = l.countRepeat(subject, line) <= maxRepeats
	}
	if admitted {
		t.lines++
	} else if !t.leftOut {
		t.leftOut = true
		limitedUntil = l.ends
	}
	l.messages[message] = t
	return admitted, limitedUntil
}

func (l *Limiter) countRepeat(subject string, line slog.Record) int {
	var fields string
	for attr := range line.Attrs {
		fields += " " + attr.String()
	}
	hash := maphash.Comparable(l.seed, [3]string{subject, line.Message, fields})
	l.repeats[hash]++
	return l.repeats[hash]
}

type handler struct {
	slog.Handler
	limiter *Limiter
	subject string
	// attrs are yet to be given to Handler. A fleet has thousands of loggers that never log, and each would hold a copy of it.
	attrs []slog.Attr
}

func (h handler) next() slog.Handler {
	if len(h.attrs) == 0 {
		return h.Handler
	}
	return h.Handler.WithAttrs(h.attrs)
}

func (h handler) Handle(ctx context.Context, line slog.Record) error {
	if line.Level < slog.LevelInfo {
		return h.next().Handle(ctx, line)
	}
	admitted, limitedUntil := h.limiter.admit(h.subject, line)
	if admitted {
		return h.next().Handle(ctx, line)
	}
	if limitedUntil.IsZero() {
		return nil
	}
	notice := slog.NewRecord(line.Time, slog.LevelWarn, "a line is logged so often that some like it will be left out", line.PC)
	notice.AddAttrs(slog.String("line", line.Message), slog.String("until", timestamp.Format(limitedUntil)))
	return h.next().Handle(ctx, notice)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.Handler = h.next().WithGroup(name)
	h.attrs = nil
	return h
}
