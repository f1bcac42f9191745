package verify

import (
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// ErrUnavailable is no verdict on the token: the issuer's keys can't be fetched. Try again later.
var ErrUnavailable = token.ErrUnavailable

// The reasons to refuse a token, for errors.Is.
var (
	ErrMalformed   = token.ErrMalformed
	ErrAlgorithm   = token.ErrAlgorithm
	ErrIssuer      = token.ErrIssuer
	ErrUnknownKey  = token.ErrUnknownKey
	ErrSignature   = token.ErrSignature
	ErrClaims      = token.ErrClaims
	ErrAudience    = token.ErrAudience
	ErrExpired     = token.ErrExpired
	ErrNotYetValid = token.ErrNotYetValid
	ErrLifetime    = token.ErrLifetime
)

// Error says why a token is refused. It never holds the token, and is safe to log.
type Error struct {
	// Reason is one of this package's Err values.
	Reason error
	// Found is what the token has and Expected what it needs, in words for people.
	Found, Expected string
}

func (e *Error) Error() string { return (*token.Refusal)(e).Error() }

// Unwrap returns the Reason.
func (e *Error) Unwrap() error { return e.Reason }
