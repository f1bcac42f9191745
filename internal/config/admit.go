package config

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Admit returns what is to run in place of the running issuers. An invalid entry affects only itself: the
// issuer that it stands for goes on as it was. Of two entries with one claim, the one that had it keeps it.
// An entry that equals its running issuer comes out as that very pointer.
func Admit(entries []Entry, running []*Issuer, rule Rule) List {
	a := admission{entries: slices.Clone(entries), rule: rule}
	var unmatched []*Issuer
	a.before, unmatched = match(entries, running)
	for i, before := range a.before {
		if reflect.DeepEqual(a.entries[i].Issuer, before) {
			a.entries[i].Issuer = before
		}
	}
	mayBeAnyIssuer, mayBeAnyTemplate := a.hasUnidentified()
	// An issuer that no entry matches keeps running if an unidentified entry may stand for it.
	for _, issuer := range unmatched {
		if mayBeAnyIssuer || mayBeAnyTemplate && issuer.Objects != nil {
			a.entries = append(a.entries, Entry{Issuer: issuer})
			a.before = append(a.before, issuer)
		}
	}
	for again := true; again; {
		again = a.refuseConflicts()
	}
	disjoint := sets.New[[2]*Issuer]()
	for again := true; again; {
		again = a.refuseOverlap(disjoint)
	}
	list := List{MayNameAny: mayBeAnyIssuer || mayBeAnyTemplate}
	for i, e := range a.entries {
		if issuer := a.issuer(i); issuer != nil {
			list.Issuers = append(list.Issuers, issuer)
		}
		if e.Err != nil {
			list.Invalid = append(list.Invalid, e.Err)
			list.WithheldURLs = append(list.WithheldURLs, e.URLs...)
		}
	}
	return list
}

// admission is the state of one call of [Admit]. To refuse an entry is to set its Err.
type admission struct {
	entries []Entry
	// before has the running issuer that each entry is an edit of, or nil.
	before []*Issuer
	rule   Rule
}

// hasUnidentified reports whether there are invalid entries that may stand for any issuer, or for any template.
func (a *admission) hasUnidentified() (issuer, template bool) {
	for i, e := range a.entries {
		if a.before[i] == nil && e.Err != nil {
			issuer = issuer || e.Objects == nil && len(e.URLs) == 0
			template = template || e.Objects != nil
		}
	}
	return issuer, template
}

// issuer returns what runs for an entry, which may be nothing.
func (a *admission) issuer(i int) *Issuer {
	if a.entries[i].Err != nil {
		return a.before[i]
	}
	return a.entries[i].Issuer
}

// refuseConflicts reports whether it has put an issuer back as it was, whose claims may then conflict in turn.
func (a *admission) refuseConflicts() (again bool) {
	type claimKey struct{ kind, name string }
	type holder struct {
		entry  int
		shared bool
	}
	held := make(map[claimKey]holder, 2*len(a.entries))
	queue := make([]int, len(a.entries))
	for i := range queue {
		queue[i] = i
	}
	for ; len(queue) > 0; queue = queue[1:] {
		i := queue[0]
		e := a.entries[i]
		e.Issuer = a.issuer(i)
		if e.Issuer == nil {
			continue
		}
		wanted, err := claims(e, a.rule)
		loser := i
		for _, claim := range wanted {
			h, taken := held[claimKey{claim.Kind, claim.Name}]
			isAnothers := taken && h.entry != i
			bothShare := h.shared && claim.Shared
			if err == nil && isAnothers && !bothShare {
				winner := h.entry
				if a.had(i, claim) && !a.had(winner, claim) {
					winner, loser = i, winner
				}
				err = a.entries[loser].Locate(claim.Field, conflict(claim, a.entries[loser], a.entries[winner]))
			}
		}
		if err != nil && a.entries[loser].Err == nil {
			a.entries[loser].Err = err
			again = again || a.before[loser] != nil || loser != i
			// It gets another turn, as it was before. So a chain of refusals doesn't take a whole pass for each link.
			queue = append(queue, loser)
		}
		if err == nil || loser != i {
			for _, claim := range wanted {
				held[claimKey{claim.Kind, claim.Name}] = holder{i, claim.Shared}
			}
		}
	}
	return again
}

func conflict(claim Claim, loser, winner Entry) error {
	err := fmt.Errorf("claims the %s %s, as %s does; give each a %[1]s of its own", claim.Kind, claim.Name, winner.name())
	if len(loser.URLs) > 0 && slices.Contains(winner.URLs, loser.URLs[0]) {
		return fmt.Errorf("%w. %s", err, TokenIssuerAdvice)
	}
	return err
}

// refuseOverlap refuses one template that could give an object what an earlier one gives another, and reports
// whether there was one. A template that already runs as it is counts as the earlier. disjoint has the pairs that have
// been compared before, and passed.
func (a *admission) refuseOverlap(disjoint sets.Set[[2]*Issuer]) bool {
	var earlier []int
	runs := func(i int) bool { return a.issuer(i) == a.before[i] }
	for i := range a.entries {
		if template := a.issuer(i); template == nil || template.Objects == nil {
			continue
		}
		for _, winner := range earlier {
			loser := i
			if runs(i) {
				winner, loser = i, winner
			}
			pair := [2]*Issuer{a.issuer(loser), a.issuer(winner)}
			if a.entries[loser].Err != nil || disjoint.Has(pair) {
				continue
			}
			if err := a.checkOverlap(loser, winner); err != nil {
				a.entries[loser].Err = err
				return true
			}
			disjoint.Insert(pair)
		}
		earlier = append(earlier, i)
	}
	return false
}

// checkOverlap returns why the template of one entry can't run beside that of another.
func (a *admission) checkOverlap(loser, winner int) error {
	entry := a.entries[loser]
	winnerName := a.entries[winner].name()
	if field, shared := overlap(a.issuer(loser), a.issuer(winner)); field != "" {
		err := fmt.Errorf("could give one object %s, and %s could give it to another; "+
			"give each template a host or a path of its own", shared, winnerName)
		return entry.Locate(field, err)
	}
	return entry.Locate("publishTo", checkLoop(a.issuer(loser), a.issuer(winner), winnerName))
}

// had reports whether the issuer that an entry is an edit of already has a claim.
func (a *admission) had(i int, claim Claim) bool {
	if a.before[i] == nil {
		return false
	}
	had, _ := claims(Entry{Issuer: a.before[i]}, a.rule)
	return slices.Contains(had, claim)
}
