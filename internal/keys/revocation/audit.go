package revocation

import (
	"fmt"
	"regexp"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

const (
	// A shorter ID could end any word by chance.
	shortestGluedID = 6
	// longestQuoted leaves room for a fingerprint with a prefix, but not for a line of a private key.
	longestQuoted = 56
	maxWarnings   = 10
)

var bootstrapToken = regexp.MustCompile(`[a-z0-9]{6}\.[a-z0-9]{16}`)

// Audit finds the entries of a list that probably don't do what was meant. Give [Audit.Add] the keys of each issuer
// that the list applies to, then ask for [Audit.Warnings].
type Audit struct {
	list    *List
	matched []bool
	// glued has, by the position of a comment, the published key whose ID it ends in.
	glued map[int]string
}

// Audit returns an audit that knows no key yet.
func (l *List) Audit() *Audit {
	return &Audit{list: l, matched: make([]bool, len(l.Entries())), glued: map[int]string{}}
}

// Add takes all the keys that one issuer knows, and those that it publishes.
func (a *Audit) Add(known, published []publickey.Ref) {
	if a.list == nil {
		return
	}
	for _, key := range known {
		for _, n := range a.list.naming(key, known) {
			a.matched[n] = true
		}
	}
	for _, key := range published {
		for _, name := range []string{key.ID, key.Fingerprint} {
			for _, n := range a.list.comments.holding(name + "\n") {
				if len(name) >= shortestGluedID && a.list.entries[n].Text != name {
					a.glued[n] = key.ID
				}
			}
		}
	}
}

// Warnings describes the last few such entries, since a list grows at its end, and counts the others.
func (a *Audit) Warnings() (warnings []string) {
	var doubtful []int
	for n, e := range a.list.Entries() {
		if a.glued[n] != "" || !e.Comment && !a.matched[n] {
			doubtful = append(doubtful, n)
		}
	}
	earlier := max(len(doubtful)-maxWarnings, 0)
	for _, n := range doubtful[earlier:] {
		warnings = append(warnings, a.describe(n))
	}
	if earlier > 0 {
		warnings = append(warnings, fmt.Sprintf("%d earlier entries of the revocation list also revoke no known key", earlier))
	}
	return warnings
}

func (a *Audit) describe(n int) string {
	e := a.list.entries[n]
	where := fmt.Sprintf("%s: line %d", e.List, e.Line)
	if e.Comment {
		return where + " ends in the ID of the published key " + a.glued[n] + ", but in a comment; to revoke it, give it a line of its own"
	}
	mayBeSecret := e.Suspect || len(e.Text) > longestQuoted || bootstrapToken.MatchString(e.Text) || sanitize.Redact(e.Text) != e.Text
	if !mayBeSecret {
		where += fmt.Sprintf(" (%s)", e.Text)
	}
	return where + " matches no known key; unless that key is long gone, correct its spelling"
}
