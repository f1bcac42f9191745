package revocation

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// separators are in no key ID.
const separators = "\"'`“”‘’,;[]{}"

// Entry is one word of a revocation list.
type Entry struct {
	Text string
	// List and Line say where it is, for a warning.
	List string
	Line int
	// Comment is set for the last word of a comment, which revokes nothing.
	Comment bool
	// Suspect is set if the list has bad lines. It may then be the wrong file, and hold a secret.
	Suspect bool
	// ByFingerprint is set if it isn't known which issuer the entry is for. An ID such as key-1 then names no key.
	ByFingerprint bool
}

// Meaning returns the entry without what only a warning needs.
func (e Entry) Meaning() Entry {
	return Entry{Text: e.Text, Comment: e.Comment, ByFingerprint: e.ByFingerprint}
}

// Check refuses text that isn't plainly one key's name. A revocation lasts, so nothing is guessed from such text.
func Check(text string) error {
	switch {
	case strings.ContainsFunc(text, unicode.IsSpace):
		return errors.New("has more than one word")
	case digestOf(text) != nil:
		return nil // Most lines are fingerprints, and the search for a secret is slow.
	case strings.ContainsFunc(text, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }):
		return errors.New("has an invisible character, or is not UTF-8")
	case strings.ContainsAny(text, separators):
		return errors.New("has quotes, brackets or separators")
	case input.IsSecret(text):
		return errors.New("is a token or a key")
	}
	return nil
}

func lines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// ParseFile returns the entries of a file that has one key a line, with # comments. Along with an error for the first
// bad line it still returns the others. Unless the file is complete, a last line with no line break is left out:
// it may be the start of another key's ID.
func ParseFile(path string, data []byte, complete bool) ([]Entry, error) {
	data, err := input.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	all := lines(string(data))
	if !complete {
		all = all[:len(all)-1]
	}
	var entries []Entry
	for i, line := range all {
		text, comment := splitLine(line)
		name, _, _ := strings.Cut(text, "#")
		problem := Check(name)
		if problem != nil && err == nil {
			// The line isn't quoted, because the wrong file may be a private key.
			err = fmt.Errorf("%s: line %d %w; write one key ID a line, as issuer-discovery keys shows it", path, i+1, problem)
		}
		if problem == nil && text != "" {
			entries = append(entries, Entry{Text: text, List: path, Line: i + 1})
		}
		entries = appendComment(entries, comment, path, i+1)
	}
	for i := range entries {
		entries[i].Suspect = err != nil
	}
	return entries, err
}

// splitLine returns a line's entry and its comment. A # inside the line's only word is part of both, since only the
// keys can tell whether it belongs to an ID.
func splitLine(line string) (text, comment string) {
	line = strings.TrimSpace(line)
	before, comment, _ := strings.Cut(line, "#")
	if before == "" || before == line {
		return before, comment
	}
	words := strings.Fields(line)
	isOnlyWord := len(words) == 1 || strings.HasPrefix(words[1], "#")
	if isOnlyWord && len(words[0]) > len(before) {
		return words[0], comment
	}
	return strings.TrimSpace(before), comment
}

func appendComment(entries []Entry, comment, list string, line int) []Entry {
	words := strings.Fields(strings.TrimLeft(comment, "#"))
	if len(words) == 0 || len(words[len(words)-1]) <= shortestGluedID {
		return entries
	}
	return append(entries, Entry{Text: words[len(words)-1], List: list, Line: line, Comment: true})
}

// ParseAnnotation returns the entries of an annotation, where commas or white space separate them, and # starts a
// comment. It also takes a list in JSON. ok is false if it has had to leave something out.
func ParseAnnotation(name, value string) (entries []Entry, ok bool) {
	ok = true
	for i, line := range lines(value) {
		before, comment, _ := strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(before, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(separators, r) }) {
			if Check(word) != nil {
				ok = false
				continue
			}
			entries = append(entries, Entry{Text: word, List: name, Line: i + 1})
		}
		entries = appendComment(entries, comment, name, i+1)
	}
	for i := range entries {
		entries[i].Text = strings.Clone(entries[i].Text) // The rest of the annotation can then be freed.
		entries[i].Suspect = !ok
	}
	return entries, ok
}

// Union returns entries, followed by each of more that they lack.
func Union(entries, more []Entry) []Entry {
	have := map[Entry]bool{}
	for _, e := range entries {
		have[e.Meaning()] = true
	}
	entries = entries[:len(entries):len(entries)]
	for _, e := range more {
		if !e.Comment && !have[e.Meaning()] {
			have[e.Meaning()] = true
			entries = append(entries, e)
		}
	}
	return entries
}
