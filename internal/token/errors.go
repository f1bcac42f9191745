package token

import (
	"errors"
	"fmt"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// ErrUnavailable is no verdict on the token: the issuer's keys can't be fetched. Try again later.
var ErrUnavailable = errors.New("the issuer's keys are unavailable")

// The reasons to refuse a token, for errors.Is.
var (
	ErrMalformed   = errors.New("the token is malformed")
	ErrAlgorithm   = errors.New("the token's algorithm is not accepted")
	ErrIssuer      = errors.New("the token's issuer is not trusted")
	ErrUnknownKey  = errors.New("the token's key is not published")
	ErrSignature   = errors.New("the token's signature is wrong")
	ErrClaims      = errors.New("the token lacks a required claim")
	ErrAudience    = errors.New("the token is for another audience")
	ErrExpired     = errors.New("the token has expired")
	ErrNotYetValid = errors.New("the token is not valid yet")
	ErrLifetime    = errors.New("the token's lifetime is too long")
)

// Refusal is verify.Error.
type Refusal struct {
	Reason          error
	Found, Expected string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%v: found %s; expected %s", r.Reason, r.Found, r.Expected)
}

// Quote lists values that anyone may have chosen, escaped and of bounded length.
func Quote(values ...string) string {
	const most = 5
	var quoted []string
	for _, value := range values[:min(len(values), most)] {
		quoted = append(quoted, fmt.Sprintf("%q", sanitize.Redact(fmt.Sprintf("%.300s", value))))
	}
	if len(values) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(values)-most))
	}
	if len(values) == 0 {
		return "none"
	}
	return strings.Join(quoted, ", ")
}
