package history

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/table"
)

const initialNote = "* It was already so when the history began, and this is when that was first seen."

// formatTime keeps the milliseconds, so that a time from a table can be given to --at.
func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Print renders the report as one table, which has a column for the issuer if there are several.
func (r Report) Print(w io.Writer) error {
	p := &printer{table: table.New(w), hasIssuers: len(r.Issuers) != 1}
	if !p.hasIssuers {
		p.table.Row("Issuer: " + string(r.Issuers[0].URL))
	}
	if r.At.IsZero() {
		p.events(r.Issuers)
	} else {
		p.keys(r.Issuers, r.At)
	}
	return p.table.Finish(p.notes)
}

type printer struct {
	table      *table.Writer
	hasIssuers bool
	notes      []string
}

// row prints a dash for an empty cell, and the issuer only if the table has that column.
func (p *printer) row(issuer issuerurl.Address, cells ...string) {
	if p.hasIssuers {
		cells = append([]string{string(issuer)}, cells...)
	}
	for n, cell := range cells {
		cells[n] = cmp.Or(cell, "-")
	}
	p.table.Row(cells...)
}

// time marks one that only says when the history began.
func (p *printer) time(when time.Time, initial bool) string {
	if !initial {
		return formatTime(when)
	}
	if !slices.Contains(p.notes, initialNote) {
		p.notes = append(p.notes, initialNote)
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

func (p *printer) events(issuers []Issuer) {
	var events []Event
	for _, issuer := range issuers {
		events = append(events, issuer.Events...)
	}
	if !p.hasIssuers && len(events) > 0 {
		p.table.Row("History since: " + formatTime(issuers[0].Since))
	}
	if !p.hasIssuers {
		p.table.Row()
	}
	if len(events) == 0 {
		p.table.Row("No events.")
		return
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	p.row("ISSUER", "TIME", "CHANGE", "KEY ID", "SOURCE")
	for _, e := range events {
		p.row(e.Issuer, p.time(e.Time, e.Initial), string(e.Change), key(e.ID, e.Fingerprint), e.Source)
	}
}

func (p *printer) keys(issuers []Issuer, at time.Time) {
	p.table.Row("Published at: " + formatTime(at))
	p.table.Row()
	if slices.ContainsFunc(issuers, func(issuer Issuer) bool { return len(issuer.Keys) > 0 }) {
		p.row("ISSUER", "KEY ID", "STATE", "SINCE", "SOURCE")
	} else {
		p.table.Row("No keys are known.")
	}
	for _, issuer := range issuers {
		for _, k := range issuer.Keys {
			p.row(issuer.URL, key(k.ID, k.Fingerprint), k.State, p.time(k.Since, k.Initial), k.Source)
		}
	}
	for _, issuer := range issuers {
		if remark := issuer.remark(); remark != "" {
			p.notes = append(p.notes, "note: "+string(issuer.URL)+" "+remark)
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
