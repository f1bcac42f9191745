package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/issuerdiscovery/issuer-discovery/internal/input"
)

// separators are in no key ID.
const separators = "\"'`“”‘’,;[]{}"

// ParseRevoked returns the key IDs in a revocation list: one a line, with # comments. Along with an
// error for the first bad line it still returns the IDs on the others.
func ParseRevoked(path string, data []byte) (ids []string, err error) {
	if data, err = input.Decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for i, line := range strings.Split(lines, "\n") {
		id, _, _ := strings.Cut(line, "#")
		if id = strings.TrimSpace(id); id == "" {
			continue
		}
		problem := checkKeyID(id)
		if problem == nil {
			ids = append(ids, id)
		} else if err == nil {
			// The line isn't quoted, because the wrong file may be a private key.
			err = fmt.Errorf("%s: line %d %w; write one key ID a line, as issuer-discovery keys shows it", path, i+1, problem)
		}
	}
	return ids, err
}

// checkKeyID refuses what would match no key, and so leave the one that was meant published.
func checkKeyID(id string) error {
	switch {
	case strings.ContainsFunc(id, unicode.IsSpace):
		return errors.New("has more than one word")
	case strings.ContainsFunc(id, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }):
		return errors.New("has an invisible character, or is not UTF-8")
	case strings.ContainsAny(id, separators):
		return errors.New("has quotes, brackets or separators")
	case input.IsSecret(id):
		return errors.New("is a token or a key")
	}
	return nil
}

// SplitRevoked returns the key IDs in an annotation, where commas or white space separate them. It also takes
// a list in JSON. ok is false if it has had to leave something out.
func SplitRevoked(text string) (ids []string, ok bool) {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(separators, r) })
	ids = slices.DeleteFunc(slices.Clone(words), func(id string) bool { return checkKeyID(id) != nil })
	return ids, len(ids) == len(words)
}

var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

// Spellings returns an entry of a revocation list, and the fingerprints that it can only have been meant as:
// one in padded or standard base64, and two that ran together because the first had no line break after it.
func Spellings(entry string) []string {
	const length = 43
	all := []string{entry}
	plain := toBase64URL.Replace(entry)
	for ; len(plain) >= length && len(plain)%length == 0; plain = plain[length:] {
		all = append(all, plain[:length])
	}
	return slices.Compact(all)
}
