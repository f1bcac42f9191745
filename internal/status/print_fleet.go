package status

import (
	"fmt"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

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
