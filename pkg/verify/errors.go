package verify

import "github.com/issuerdiscovery/issuer-discovery/internal/tokencheck"

// ErrUnavailable is no verdict on the token: the issuer's keys can't be fetched. Try again later.
var ErrUnavailable = tokencheck.ErrUnavailable

// The reasons to refuse a token, for errors.Is.
var (
	ErrMalformed   = tokencheck.ErrMalformed
	ErrAlgorithm   = tokencheck.ErrAlgorithm
	ErrIssuer      = tokencheck.ErrIssuer
	ErrUnknownKey  = tokencheck.ErrUnknownKey
	ErrSignature   = tokencheck.ErrSignature
	ErrClaims      = tokencheck.ErrClaims
	ErrAudience    = tokencheck.ErrAudience
	ErrExpired     = tokencheck.ErrExpired
	ErrNotYetValid = tokencheck.ErrNotYetValid
	ErrLifetime    = tokencheck.ErrLifetime
)

// Error says why a token is refused. It never holds the token, and is safe to log.
type Error struct {
	// Reason is one of this package's Err values.
	Reason error
	// Found is what the token has and Expected what it needs, in words for people.
	Found, Expected string
}

func (e *Error) Error() string { return (*tokencheck.Refusal)(e).Error() }

// Unwrap returns the Reason.
func (e *Error) Unwrap() error { return e.Reason }
