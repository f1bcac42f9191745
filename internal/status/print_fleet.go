package status

import (
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// health is the HEALTH column: an issuer's [State], with the healthy ones split by whether they have a warning.
type health string

const (
	healthDown     health = "down"
	healthDegraded health = "degraded"
	healthWarning  health = "warning"
	healthOK       health = "ok"
)

func healthOf(issuer Issuer) health {
	switch state := issuer.State(); {
	case state == Down:
		return healthDown
	case state == Degraded:
		return healthDegraded
	case len(warningsOf(issuer)) > 0:
		return healthWarning
	}
	return healthOK
}

// fleet prints a summary and a line for each issuer, the least healthy first.
func (p printer) fleet(issuers []Issuer) {
	groups := map[health][]*Issuer{}
	for n, issuer := range issuers {
		group := healthOf(issuer)
		groups[group] = append(groups[group], &issuers[n])
	}
	p.table.Row(fmt.Sprintf("%d issuers: %d down, %d degraded, %d with warnings, %d ok. Use --issuer URL for one's keys.",
		len(issuers), len(groups[healthDown]), len(groups[healthDegraded]), len(groups[healthWarning]), len(groups[healthOK])))
	if len(issuers) == 0 {
		return
	}

	hasObjects := slices.ContainsFunc(issuers, func(i Issuer) bool { return i.Object != nil })
	row := func(url, object string, rest ...string) {
		cells := []string{url}
		if hasObjects {
			cells = append(cells, object)
		}
		p.table.Row(append(cells, rest...)...)
	}
	p.table.Row()
	row("ISSUER", "OBJECT", "HEALTH", "ACTIVE", "RETAINED", "REVOKED", "LAST REQUEST", "NOTE")
	for _, group := range []health{healthDown, healthDegraded, healthWarning, healthOK} {
		for _, issuer := range groups[group] {
			active := fmt.Sprint(issuer.count(jwks.Active))
			retained := fmt.Sprint(issuer.count(jwks.Retained))
			revoked := fmt.Sprint(issuer.count(jwks.Revoked))
			row(issuer.URL, issuer.Object.String(), string(group), active, retained, revoked, p.relative(issuer.LastRequest), p.noteCell(*issuer))
		}
	}
}

// noteCell gives the one thing about an issuer that most needs attention.
func (p printer) noteCell(issuer Issuer) string {
	if troubles := p.troubles(issuer); len(troubles) > 0 {
		return troubles[0]
	}
	if warnings := warningsOf(issuer); len(warnings) > 0 {
		return warnings[0]
	}
	if slices.ContainsFunc(issuer.Revocations, func(r Revocation) bool { return !r.Listed }) {
		return "a revoked key is on no list; --issuer shows it"
	}
	return "-"
}
