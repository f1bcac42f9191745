package token

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// ReadFile reads a file that holds a token, with [Clean].
func ReadFile(path string) (string, error) {
	data, err := input.ReadFile(path, input.MaxToken)
	if err != nil {
		return "", err
	}
	token, err := Clean(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return token, nil
}

var (
	// A JWT starts after what can't be part of another kind of token.
	jwtStart = regexp.MustCompile(`(?:^|[\s="'` + "`" + `“‘])(eyJ[\w.-]*)`)
	// A wrapped one goes on with words that have nothing else in them, but for a closing mark.
	jwtMore     = regexp.MustCompile(`^(?:\s|\\\r?\n)+([\w.-]+)(?:$|[\s%"'` + "`" + `”’;,\\])`)
	jwtBoundary = regexp.MustCompile(`\.eyJ[\w-]{8}`)
	// A JWT in base64 may follow a variable's name too.
	beforeBase64 = regexp.MustCompile(`^\s*(?:export )?\w+=["']?(ZXlK)`)
)

// Clean takes a token as people save or paste it: in quotes, after "Bearer" or a variable's name, among a shell's
// prompts, wrapped over lines, in base64, or in UTF-16. Its errors never quote the input.
func Clean(data []byte) (string, error) {
	data, err := input.Decode(data)
	if err != nil {
		return "", errors.New("is not text; give the token alone")
	}
	const quotes = " \t\r\n\"'"
	several := errors.New("holds more than one token, or other text; give one token alone")
	text := strings.Trim(beforeBase64.ReplaceAllString(string(data), "$1"), quotes)
	if strings.Contains(text, "eyJ") || strings.HasPrefix(text, "ZXlK") {
		text = strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(text)
	}
	joined := strings.Join(strings.Fields(text), "")
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(joined, "=%"))
	if err == nil && bytes.HasPrefix(decoded, []byte("eyJ")) {
		return Clean(decoded)
	}
	if start := jwtStart.FindStringSubmatchIndex(text); start != nil && strings.Contains(text[start[2]:], ".") {
		token := text[start[2]:start[3]]
		rest := text[start[3]:]
		for more := jwtMore.FindStringSubmatchIndex(rest); more != nil; more = jwtMore.FindStringSubmatchIndex(rest) {
			token += rest[more[2]:more[3]]
			rest = rest[more[3]:]
		}
		if len(jwtBoundary.FindAllString(joined, 2)) > 1 {
			return "", several
		}
		return token, nil
	}
	// Other kinds of bearer token have no form to go by.
	for _, prefix := range []string{"authorization:", "bearer "} {
		if len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
			text = strings.Trim(text[len(prefix):], quotes)
		}
	}
	switch {
	case text == "":
		return "", errors.New("is empty; put the token in it")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", several
	}
	return text, nil
}
