package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Print renders one issuer as a table of keys, and several as a line each.
func (r Report) Print(w io.Writer) error {
	p := printer{table: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), now: r.Time}
	var notes []string
	if len(r.Issuers) == 1 {
		notes = slices.Concat(p.keys(r.Issuers[0]), r.unlisted(r.Issuers[0]), p.troubles(r.Issuers[0]), warnings(r.Issuers[0]))
	} else {
		p.fleet(r.Issuers)
	}
	notes = slices.Concat(labelled("problem", r.Problems), notes, labelled("warning", r.Warnings))
	if len(notes) > 0 {
		p.row()
	}
	for _, note := range notes {
		p.row(strings.ReplaceAll(note, "\n", "; "))
	}
	return p.table.Flush()
}

// printer takes the time from the report, so that the server's clock is compared only with itself.
type printer struct {
	table *tabwriter.Writer
	now   time.Time
}

func (p printer) row(cells ...string) {
	for i := range cells {
		cells[i] = sanitize.Escape(cells[i])
	}
	fmt.Fprintln(p.table, strings.Join(cells, "\t"))
}

// keys returns what the table has no room for.
func (p printer) keys(issuer Issuer) (notes []string) {
	title := "Issuer: " + strings.Join(append([]string{cmp.Or(issuer.URL, "not known yet")}, issuer.AdditionalURLs...), ", ")
	if issuer.Adopted {
		title += " (adopted from the cluster)"
	}
	p.row(title)
	if issuer.TokenIssuer != "" {
		p.row("Token issuer: " + issuer.TokenIssuer)
	}
	if issuer.Object != nil {
		p.row(fmt.Sprintf("Object: %s, with the UID %s", issuer.Object, issuer.ID))
	}
	if len(issuer.Requests) == 0 && !issuer.ServedSince.IsZero() {
		p.row("Last request: " + p.lastRequest(issuer, issuer.LastRequest))
	}
	for _, r := range issuer.Requests {
		p.row("Last request for " + r.URL + ": " + p.lastRequest(issuer, r.LastRequest))
	}
	var sources []string
	for n, source := range issuer.Sources {
		p.row(fmt.Sprintf("Source %d: %s", n+1, source.Name))
		sources = append(sources, source.Name)
	}
	for _, key := range issuer.Keys {
		for _, name := range key.Sources {
			if !slices.Contains(sources, name) {
				sources = append(sources, name)
				p.row(fmt.Sprintf("Source %d: %s (replaced)", len(sources), name))
			}
		}
	}
	p.row()
	if len(issuer.Keys) == 0 {
		p.row("No keys.")
		return nil
	}
	p.row("KEY ID", "ALG", "STATE", "SOURCES", "PUBLISHED", "SAFE TO SIGN")
	for _, key := range issuer.Keys {
		var numbers []string
		for _, name := range key.Sources {
			numbers = append(numbers, fmt.Sprint(slices.Index(sources, name)+1))
		}
		published := p.distance(key.PublishedSince)
		safe := p.distance(key.SafeToSignFrom)
		if key.MayBeOlder {
			published = strings.Replace(published, " ago", "+ ago", 1)
		}
		switch {
		case key.Disputed && key.State == string(jwks.Active):
			safe = "no: disputed"
		case key.SafeToSignFrom.IsZero():
		case !key.SafeToSignFrom.After(p.now):
			safe = "now"
		case key.MayBeOlder:
			notes = append(notes, fmt.Sprintf("note: the key %s was in its source when the server started, so it may be signing already. If it is new, it is safe %s", key.ID, safe))
			safe = "unknown"
		}
		if !key.RetainedUntil.IsZero() {
			notes = append(notes, fmt.Sprintf("note: the key %s is retained until %s", key.ID, p.when(key.RetainedUntil)))
		}
		state := key.State
		if slices.ContainsFunc(issuer.Revocations, func(r Revocation) bool { return r.Fingerprint == key.Fingerprint && !r.Listed }) {
			state += " (on no list)"
		}
		p.row(key.ID, key.Algorithm, state, cmp.Or(strings.Join(numbers, ","), "-"), published, safe)
	}
	return notes
}

func (p printer) lastRequest(issuer Issuer, last time.Time) string {
	if last.IsZero() {
		return "none in the last " + rough(p.now.Sub(issuer.ServedSince))
	}
	return p.distance(last)
}

func (p printer) distance(t time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.After(p.now):
		return "in " + rough(t.Sub(p.now))
	}
	return rough(p.now.Sub(t)) + " ago"
}

func (p printer) when(t time.Time) string {
	return fmt.Sprintf("%s (%s)", t.UTC().Format("2006-01-02 15:04Z"), p.distance(t))
}

func rough(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= 2*unit.size {
			return fmt.Sprintf("%d%s", d.Round(unit.size)/unit.size, unit.name)
		}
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

func warnings(issuer Issuer) []string {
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

func (i Issuer) count(state jwks.KeyState) (keys int) {
	for _, key := range i.Keys {
		if key.State == string(state) {
			keys++
		}
	}
	return keys
}

func (p printer) fleet(issuers []Issuer) {
	const down, degraded, warning, ok = 0, 1, 2, 3
	names := [...]string{"down", "degraded", "warning", "ok"}
	var rows [len(names)][][]string
	for _, issuer := range issuers {
		health := ok
		note := "-"
		if troubles := p.troubles(issuer); len(troubles) > 0 {
			health = degraded
			note = troubles[0]
		} else if warnings := warnings(issuer); len(warnings) > 0 {
			health = warning
			note = warnings[0]
		} else if slices.ContainsFunc(issuer.Revocations, func(r Revocation) bool { return !r.Listed }) {
			note = "a revoked key is on no list; --issuer shows it"
		}
		if issuer.Down() {
			health = down
		}
		rows[health] = append(rows[health], []string{
			issuer.URL, issuer.Object.String(), names[health], fmt.Sprint(issuer.count(jwks.Active)), fmt.Sprint(issuer.count(jwks.Retained)), fmt.Sprint(issuer.count(jwks.Revoked)),
			p.distance(issuer.LastRequest), note,
		})
	}
	p.row(fmt.Sprintf("%d issuers: %d down, %d degraded, %d with warnings, %d ok. Use --issuer URL for one's keys.",
		len(issuers), len(rows[down]), len(rows[degraded]), len(rows[warning]), len(rows[ok])))
	if len(issuers) == 0 {
		return
	}
	p.row()
	hasObjects := slices.ContainsFunc(issuers, func(i Issuer) bool { return i.Object != nil })
	for _, row := range slices.Concat([][]string{{"ISSUER", "OBJECT", "HEALTH", "ACTIVE", "RETAINED", "REVOKED", "LAST REQUEST", "NOTE"}}, slices.Concat(rows[:]...)) {
		if !hasObjects {
			row = slices.Delete(row, 1, 2)
		}
		p.row(row...)
	}
}
