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

// The forms of a secret.
const (
	plainJWT = `eyJ[\w-]{8,}\.[\w-]{8,}[\w.-]*`
	wholePEM = `-----BEGIN .*-----END [A-Z0-9 ]+-----`
	// cutPEM has lost its last line, so it runs to the end of the text.
	cutPEM = `-----BEGIN [A-Z0-9 ]+-----.*`

	base64JWT = jwtStart + `[\w+/-]*`
	// base64KeyFile starts with "-----BEGIN" or "openssh-k" in base64.
	base64KeyFile = `(?:LS0tLS1CRUdJT|b3BlbnNzaC1r)[\w+/]*`
	// base64DER is the body of a PEM block.
	base64DER = derStart + `[A-Za-z0-9+/]{54,}`
	inBase64  = `(?:` + base64JWT + `|` + base64KeyFile + `|` + base64DER + `)` + moreLines

	// privateJWK runs from a JWK's first private member to the end of the text.
	privateJWK = `\\?"(?:[dpqk]|d[pq]|qi)\\?" *:.*`
)

var (
	secret    = regexp.MustCompile(`(?s)` + plainJWT + `|` + wholePEM + `|` + cutPEM + `|` + inBase64 + `|` + privateJWK)
	jsonStart = regexp.MustCompile(`eyJ[\w-]{8,13}`)
	userinfo  = regexp.MustCompile(`(://)[^/\s"]+@`)
	// Every match of secret or userinfo holds one of the hints. Most text holds none, and is spared the slow expressions.
	hints = []string{"eyJ", "-----BEGIN ", "ZXlK", "LS0t", "b3Bl", "MC", "MD", "ME", "MF", "MG", "MH", "MI", `"`, "@"}
)

// Redact removes tokens, keys and URL credentials from a message that quotes what a user typed. It also removes some
// harmless text, so it must not decide what is valid: input.IsSecret does that.
func Redact(s string) string {
	if !slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(s, hint) }) {
		return s
	}
	s = secret.ReplaceAllStringFunc(s, redactMatch)
	return userinfo.ReplaceAllString(s, "$1[redacted]@")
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
		if !slices.ContainsFunc(decoded, isBinary) {
			return "[redacted]"
		}
	}
	return match
}

// isBinary reports whether b is neither printable ASCII nor white space.
func isBinary(b byte) bool { return b > '~' || (b < ' ' && !unicode.IsSpace(rune(b))) }
