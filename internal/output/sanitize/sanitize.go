// Package sanitize makes text from users and remote servers safe to print: [Redact] takes secrets out,
// and [Escape] takes control characters out.
package sanitize

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Escape makes s one line that can't move a terminal's cursor or reorder the text around it.
func Escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

const (
	// derStart is a SEQUENCE in base64, with a length of one, two or three bytes, that starts with an
	// INTEGER or another SEQUENCE. Every key does, and a directory such as MIGRATION doesn't.
	derStart = `M(?:[C-H].(?:CAQ|w.[AQgw]Y)|I[GH].(?:A[g-v]|M[A-P])|II..(?:[AQgw][I-L]|[DTjz][A-D]))`
	// jwtStart is "eyJ" and 18 more of a JWT's characters, in base64 that may be wrapped. One key ID in
	// 700,000 holds ZXlK by chance, so each group of four after it must also look like such characters' base64.
	jwtStart = `ZXlK(?:(?:\s|\\[rn])*[L-Za-e][C-HS-Xi-nyz0-3][\w+/-]{2}){6}`
	// moreLines are the rest of wrapped base64, whose line ends may be escaped or have become spaces.
	moreLines = `(?:(?:\s|\\[rn])+[\w+/]{16,})*(?:(?:[\r\n]|\\[rn])+[\w+/]+| [\w+/]*=)?=*`
)

var (
	// A JWT or a PEM block, plain or in base64; a PEM block's body; a JWK from its first private member on.
	secret = regexp.MustCompile(`(?s)eyJ[\w-]{8,}\.[\w-]{8,}[\w.-]*|-----BEGIN .*-----END [A-Z0-9 ]+-----|-----BEGIN [A-Z0-9 ]+-----.*|` +
		`(?:` + jwtStart + `[\w+/-]*|(?:LS0tLS1CRUdJT|b3BlbnNzaC1r)[\w+/]*|` + derStart + `[A-Za-z0-9+/]{54,})` + moreLines + `|\\?"(?:[dpqk]|d[pq]|qi)\\?" *:.*`)
	jsonStart = regexp.MustCompile(`eyJ[\w-]{8,13}`)
	userinfo  = regexp.MustCompile(`(://)[^/\s"]+@`)
	// Each match of either holds one of these. Looking for them spares a polled path the expressions.
	hints = []string{"eyJ", "-----BEGIN ", "ZXlK", "LS0t", "b3Bl", "MC", "MD", "ME", "MF", "MG", "MH", "MI", `"`, "@"}
)

// Redact removes tokens, keys and URL credentials from a message that quotes what a user typed. It also removes some
// harmless text, so it must not decide what is valid: input.IsSecret does that.
func Redact(s string) string {
	if !slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(s, hint) }) {
		return s
	}
	return userinfo.ReplaceAllString(secret.ReplaceAllStringFunc(s, redactMatch), "$1[redacted]@")
}

// Name is Redact for a path that identifies something. It adds a digest if it removes anything, so that two paths
// never share a name.
func Name(path string) string {
	redacted := Redact(path)
	if redacted == path {
		return path
	}
	return fmt.Sprintf("%s (%.8x)", redacted, sha256.Sum256([]byte(path)))
}

// redactMatch spares a name such as signingKeyJanuary2026.production.pub. A token's header decodes to text.
func redactMatch(match string) string {
	if !strings.HasPrefix(match, "eyJ") {
		return "[redacted]"
	}
	for _, start := range jsonStart.FindAllString(match, -1) {
		decoded, _ := base64.RawURLEncoding.DecodeString(start[:len(start)/4*4])
		if !slices.ContainsFunc(decoded, func(b byte) bool { return b > '~' || b < ' ' && !unicode.IsSpace(rune(b)) }) {
			return "[redacted]"
		}
	}
	return match
}
