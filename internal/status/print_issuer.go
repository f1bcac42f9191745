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

// issuer prints one issuer and its keys. It returns the notes on keys that the table has no room for.
func (p printer) issuer(issuer Issuer) (notes []string) {
	p.heading(issuer)
	sources := p.sources(issuer)
	p.table.Row()
	if len(issuer.Keys) == 0 {
		p.table.Row("No keys.")
		return nil
	}
	p.table.Row("KEY ID", "ALG", "STATE", "SOURCES", "PUBLISHED", "SAFE TO SIGN")
	for _, key := range issuer.Keys {
		safe, note := p.safeToSign(key)
		p.table.Row(key.ID, key.Algorithm, stateCell(issuer, key), sourcesCell(key, sources), p.publishedCell(key), safe)
		if note != "" {
			notes = append(notes, note)
		}
		if !key.RetainedUntil.IsZero() {
			notes = append(notes, fmt.Sprintf("note: the key %s is retained until %s", key.ID, p.when(key.RetainedUntil)))
		}
	}
	return notes
}

func (p printer) heading(issuer Issuer) {
	urls := append([]string{cmp.Or(issuer.URL, "not known yet")}, issuer.AdditionalURLs...)
	title := "Issuer: " + strings.Join(urls, ", ")
	if issuer.Adopted {
		title += " (adopted from the cluster)"
	}
	p.table.Row(title)
	if issuer.TokenIssuer != "" {
		p.table.Row("Token issuer: " + issuer.TokenIssuer)
	}
	if issuer.Object != nil {
		p.table.Row(fmt.Sprintf("Object: %s, with the UID %s", issuer.Object, issuer.ID))
	}
	if len(issuer.Requests) == 0 && !issuer.ServedSince.IsZero() {
		p.table.Row("Last request: " + p.lastRequest(issuer, issuer.LastRequest))
	}
	for _, r := range issuer.Requests {
		p.table.Row("Last request for " + r.URL + ": " + p.lastRequest(issuer, r.LastRequest))
	}
}

// sources prints a numbered list, and returns its names. It ends with former sources that a key still names.
func (p printer) sources(issuer Issuer) []string {
	var sources []string
	for n, source := range issuer.Sources {
		p.table.Row(fmt.Sprintf("Source %d: %s", n+1, source.Name))
		sources = append(sources, source.Name)
	}
	for _, key := range issuer.Keys {
		for _, name := range key.Sources {
			if !slices.Contains(sources, name) {
				sources = append(sources, name)
				p.table.Row(fmt.Sprintf("Source %d: %s (replaced)", len(sources), name))
			}
		}
	}
	return sources
}

func stateCell(issuer Issuer, key Key) string {
	for _, revoked := range issuer.Revocations {
		if revoked.Fingerprint == key.Fingerprint && !revoked.Listed {
			return key.State + " (on no list)"
		}
	}
	return key.State
}

// sourcesCell gives the numbers that the key's sources have in the list above the table.
func sourcesCell(key Key, sources []string) string {
	var numbers []string
	for _, name := range key.Sources {
		numbers = append(numbers, fmt.Sprint(slices.Index(sources, name)+1))
	}
	return cmp.Or(strings.Join(numbers, ","), "-")
}

func (p printer) publishedCell(key Key) string {
	if key.MayBeOlder && !key.PublishedSince.IsZero() && !key.PublishedSince.After(p.now) {
		return roughDuration(p.now.Sub(key.PublishedSince)) + "+ ago"
	}
	return p.relative(key.PublishedSince)
}

// safeToSign says when the key may start to sign. The note is empty unless the cell needs explaining.
func (p printer) safeToSign(key Key) (cell, note string) {
	switch {
	case key.Disputed && key.State == string(jwks.Active):
		return "no: disputed", ""
	case key.SafeToSignFrom.IsZero():
		return "-", ""
	case !key.SafeToSignFrom.After(p.now):
		return "now", ""
	case key.MayBeOlder:
		return "unknown", fmt.Sprintf("note: the key %s was in its source when the server started, so it may be signing already. "+
			"If it is new, it is safe %s", key.ID, p.relative(key.SafeToSignFrom))
	}
	return p.relative(key.SafeToSignFrom), ""
}

func (p printer) lastRequest(issuer Issuer, last time.Time) string {
	if last.IsZero() {
		return "none in the last " + roughDuration(p.now.Sub(issuer.ServedSince))
	}
	return p.relative(last)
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
