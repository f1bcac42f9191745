package verify

import (
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// ErrUnavailable is no verdict on the token: the issuer's keys can't be fetched. Try again later.
var ErrUnavailable = token.ErrUnavailable

// The reasons to refuse a token, for errors.Is.
var (
	// ErrMalformed is for a token that isn't a signed JWT in compact form, or is over 64 KiB.
	ErrMalformed = token.ErrMalformed
	// ErrAlgorithm is for any algorithm but RS256, ES256, ES384 and ES512, or one that isn't the named key's.
	ErrAlgorithm = token.ErrAlgorithm
	// ErrIssuer is for an iss that is none of the configured issuers.
	ErrIssuer = token.ErrIssuer
	// ErrUnknownKey is for a kid that is missing or not published. The latter causes a fetch of the keys, at most every 5 seconds.
	ErrUnknownKey = token.ErrUnknownKey
	// ErrSignature is for a signature that the named key didn't make.
	ErrSignature = token.ErrSignature
	// ErrClaims is for a token that has no exp, or isn't a service account's.
	ErrClaims = token.ErrClaims
	// ErrAudience is for a token that is for none of the configured audiences.
	ErrAudience = token.ErrAudience
	// ErrExpired and ErrNotYetValid allow for a minute of clock skew, as kube-apiserver does.
	ErrExpired     = token.ErrExpired
	ErrNotYetValid = token.ErrNotYetValid
	// ErrLifetime is for a token that lives longer than [Config.MaxLifetime]. Without an iat, its life is counted from now.
	ErrLifetime = token.ErrLifetime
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
