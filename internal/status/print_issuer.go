package status

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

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

// unlisted has a note for each revocation that only the state holds, with the way to undo it.
func (r Report) unlisted(issuer Issuer) (notes []string) {
	for _, key := range issuer.Revocations {
		if key.Listed {
			continue
		}
		note := "note: the key " + key.ID + " is on no list, and stays revoked "
		if len(r.StoreFlags) == 0 {
			notes = append(notes, note+"until the server restarts, since it has no --state-dir or --state-namespace")
			continue
		}
		words := []string{"issuer-discovery", "keys", "unrevoke", shellQuote("--kid=" + key.Fingerprint)}
		for _, url := range key.URLs {
			words = append(words, shellQuote("--issuer="+url))
		}
		for _, flag := range r.StoreFlags {
			words = append(words, shellQuote(flag))
		}
		notes = append(notes, note+"by the state. To undo that:", "  "+strings.Join(words, " "))
	}
	return notes
}

var plainWord = regexp.MustCompile(`^[\w./:=@+-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
