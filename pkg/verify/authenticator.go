package verify

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apiserver/pkg/authentication/authenticator"

	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// Authenticator returns v as a k8s.io/apiserver authenticator, which gives the user, groups and
// extras that a TokenReview would. Audiences in the context narrow the configured ones: a token
// must be for one of each. Another issuer's token gives false and no error, as a union expects.
//
// It is an error if v has several issuers, because a user name doesn't say which cluster it is from.
func (v *Verifier) Authenticator() (authenticator.Token, error) {
	if len(v.issuers) != 1 {
		return nil, fmt.Errorf("the issuers %s share user names, so one cluster's accounts would pass for another's; "+
			"make a Verifier with one issuer", v.trusted)
	}
	return authenticator.TokenFunc(v.authenticate), nil
}

func (v *Verifier) authenticate(ctx context.Context, rawToken string) (*authenticator.Response, bool, error) {
	claims, err := v.verify(ctx, rawToken)
	if errors.Is(err, ErrMalformed) || errors.Is(err, ErrIssuer) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	requested, ok := authenticator.AudiencesFrom(ctx)
	if !ok {
		requested = v.expected.Audiences
	}
	audiences := authenticator.Audiences(claims.Audience).Intersect(requested)
	if len(audiences) == 0 {
		return nil, false, &Error{ErrAudience, token.Quote(claims.Audience...), token.Quote(requested...)}
	}
	return &authenticator.Response{User: token.User(claims), Audiences: audiences}, true, nil
}
