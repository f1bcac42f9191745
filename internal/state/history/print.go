package history

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const initialNote = "* It was already so when the history began, and this is when that was first seen."

// formatTime keeps the milliseconds, so that a time from a table can be given to --at.
func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Print renders the report as one table, which has a column for the issuer if there are several.
func (r Report) Print(w io.Writer) error {
	t := &table{out: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), hasIssuers: len(r.Issuers) != 1}
	if !t.hasIssuers {
		t.line("Issuer: " + r.Issuers[0].URL)
	}
	if r.At.IsZero() {
		t.events(r.Issuers)
	} else {
		t.keys(r.Issuers, r.At)
	}
	if len(t.notes) > 0 {
		t.line()
	}
	for _, note := range t.notes {
		t.line(note)
	}
	return t.out.Flush()
}

type table struct {
	out        *tabwriter.Writer
	hasIssuers bool
	notes      []string
}

func (t *table) line(cells ...string) {
	for n, cell := range cells {
		cells[n] = sanitize.Escape(cmp.Or(cell, "-"))
	}
	fmt.Fprintln(t.out, strings.Join(cells, "\t"))
}

func (t *table) row(issuer string, cells ...string) {
	if t.hasIssuers {
		cells = append([]string{issuer}, cells...)
	}
	t.line(cells...)
}

// time marks one that only says when the history began.
func (t *table) time(when time.Time, initial bool) string {
	if !initial {
		return formatTime(when)
	}
	if !slices.Contains(t.notes, initialNote) {
		t.notes = append(t.notes, initialNote)
	}
	return formatTime(when) + "*"
}

// key gives the fingerprint too, unless that is the ID. Otherwise a stranger's key under a known ID would look like the known key.
func key(id, fingerprint string) string {
	if id == fingerprint {
		return id
	}
	return id + " (fingerprint " + fingerprint + ")"
}

func (t *table) events(issuers []Issuer) {
	var events []Event
	for _, issuer := range issuers {
		events = append(events, issuer.Events...)
	}
	if !t.hasIssuers && len(events) > 0 {
		t.line("History since: " + formatTime(issuers[0].Since))
	}
	if !t.hasIssuers {
		t.line()
	}
	if len(events) == 0 {
		t.line("No events.")
		return
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	t.row("ISSUER", "TIME", "CHANGE", "KEY ID", "SOURCE")
	for _, e := range events {
		t.row(e.Issuer, t.time(e.Time, e.Initial), string(e.Change), key(e.ID, e.Fingerprint), e.Source)
	}
}

func (t *table) keys(issuers []Issuer, at time.Time) {
	t.line("Published at: " + formatTime(at))
	t.line()
	if slices.ContainsFunc(issuers, func(issuer Issuer) bool { return len(issuer.Keys) > 0 }) {
		t.row("ISSUER", "KEY ID", "STATE", "SINCE", "SOURCE")
	} else {
		t.line("No keys are known.")
	}
	for _, issuer := range issuers {
		for _, k := range issuer.Keys {
			t.row(issuer.URL, key(k.ID, k.Fingerprint), k.State, t.time(k.Since, k.Initial), k.Source)
		}
	}
	for _, issuer := range issuers {
		if remark := issuer.remark(); remark != "" {
			t.notes = append(t.notes, "note: "+issuer.URL+" "+remark)
		}
	}
}

// remark says what a table of the issuer's keys can't.
func (i Issuer) remark() string {
	switch {
	case i.State == StateUnknown:
		return "has no history for that time"
	case i.State == StateEnded:
		return "had ended"
	case i.State == StateRemoved:
		return "was removed; relying parties may have kept its keys"
	case len(i.Keys) == 0:
		return "had no keys"
	}
	return ""
}
