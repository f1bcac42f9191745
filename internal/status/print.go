package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/table"
)

// Print renders one issuer as a table of keys, and several as a line each.
func (r Report) Print(w io.Writer) error {
	p := printer{table: table.New(w), now: r.Time}
	var notes []string
	if len(r.Issuers) == 1 {
		issuer := r.Issuers[0]
		keyNotes := p.issuer(issuer)
		notes = slices.Concat(keyNotes, r.unlisted(issuer), p.troubles(issuer), warningsOf(issuer))
	} else {
		p.fleet(r.Issuers)
	}
	notes = slices.Concat(labelled("problem", r.Problems), notes, labelled("warning", r.Warnings))
	for n, note := range notes {
		notes[n] = strings.ReplaceAll(note, "\n", "; ")
	}
	return p.table.Finish(notes)
}

// printer takes the time from the report, so that the server's clock is compared only with itself.
type printer struct {
	table *table.Writer
	now   time.Time
}

// relative gives "5m ago" or "in 3h".
func (p printer) relative(t time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.After(p.now):
		return "in " + roughDuration(t.Sub(p.now))
	}
	return roughDuration(p.now.Sub(t)) + " ago"
}

// when gives a time to the minute, and how far off it is.
func (p printer) when(t time.Time) string {
	return fmt.Sprintf("%s (%s)", t.UTC().Format("2006-01-02 15:04Z"), p.relative(t))
}

// roughDuration rounds to the largest unit that d has at least two of.
func roughDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d.Round(day)/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d.Round(time.Hour)/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d.Round(time.Minute)/time.Minute)
	}
	return fmt.Sprintf("%ds", d.Round(time.Second)/time.Second)
}

// troubles are what makes an issuer unhealthy, the likeliest cause first.
func (p printer) troubles(issuer Issuer) []string {
	var troubles []string
	for _, source := range issuer.Sources {
		if !source.Stale() {
			continue
		}
		lastRead := "not read since the start"
		if !source.LastSuccess.IsZero() {
			lastRead = "last read " + p.when(source.LastSuccess)
		}
		troubles = append(troubles, fmt.Sprintf("stale source: %s, %s: %s", source.Name, lastRead, cmp.Or(source.Error, "no answer yet")))
	}
	troubles = append(troubles, labelled("problem", issuer.Problems)...)
	for _, key := range issuer.Keys {
		if key.Disputed {
			troubles = append(troubles, "disagreement: only some apiserver replicas list the key "+key.ID)
		}
	}
	if !issuer.Ready {
		troubles = append(troubles, "not ready: requests get 503 until the first keys arrive")
	} else if issuer.Down() {
		troubles = append(troubles, "problem: the published set is empty, so no token verifies")
	}
	return troubles
}

func warningsOf(issuer Issuer) []string {
	all := labelled("warning", issuer.Warnings)
	for _, source := range issuer.Sources {
		all = append(all, labelled("warning: "+source.Name, source.Warnings)...)
	}
	return all
}

func labelled(label string, messages []string) (lines []string) {
	for _, message := range messages {
		lines = append(lines, label+": "+message)
	}
	return lines
}
