package doctor

import (
	"errors"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	fixNewToken      = "use a projected token, or one from kubectl create token"
	fixKeyID         = "publish the key under the ID that tokens carry, as issuer-discovery serve and publish do"
	fixLifetime      = "use a new, shorter token; or raise a policy's maxTokenLifetime, verify.Config.MaxLifetime or --max-token-lifetime"
	fixChangedIssuer = "tokens carry the first --service-account-issuer; " +
		"if that was changed or reordered, trust the new issuer too until old tokens expire"

	// A revoked key and one that was never published look the same from outside.
	fixUnpublished = "run issuer-discovery keys. If the key was revoked or rotated out, get a new token. " +
		"Otherwise the issuer has an old key file or another cluster's: give it the cluster's current keys"
)

// checkToken reports on the user's token. If that can be parsed, it sets e.token.
func (e *exam) checkToken() {
	parsed, err := token.Parse(e.Token)
	if err != nil {
		e.fail("token", fixNewToken, "the file holds %v", err)
		return
	}
	e.token = parsed
	e.checkTokenIss()
	e.checkTokenTimes()
	e.checkTokenAudience()
	e.checkSignature()
}

func (e *exam) checkTokenIss() {
	claims := e.token.Claims
	switch {
	case claims.Issuer == e.expectedIss():
		e.ok("token", "it names this issuer")
	case claims.Issuer == e.issuer:
		e.warnOfChangingIssuer("token", "it names")
	case e.metadata != nil && claims.Issuer == e.metadata.Issuer && e.discoversUnderIssuer():
		// The user gave the address of the documents in place of the issuer, and the issuer check has reported that.
		e.ok("token", "it names the same issuer as the document does")
	case strings.Trim(claims.Issuer, `"'`) != claims.Issuer:
		e.fail("token", fixQuotes, "its issuer has quotes in it: %.300s", claims.Issuer)
	case claims.Issuer == token.LegacyIssuer:
		e.fail("token", fixNewToken, "it is a legacy token from a Secret, which only its own cluster accepts")
	default:
		e.fail("token", fixChangedIssuer,
			"it %v", &relyingparty.MismatchError{Expected: e.expectedIss(), Found: claims.Issuer})
	}
}

func (e *exam) checkTokenTimes() {
	claims := e.token.Claims
	switch err := claims.Validate(jwt.Expected{Time: e.now}); {
	case claims.Expiry == nil:
		e.fail("token", fixNewToken, "it has no expiry, which relying parties require")
	case errors.Is(err, jwt.ErrExpired):
		e.fail("token", "get a new one; a workload must read its token file again as the kubelet replaces it",
			"it expired at %s", timestamp.Format(claims.Expiry.Time()))
	case err != nil:
		e.fail("token", "check this machine's clock and the control plane's", "it is not valid yet, at %s", timestamp.Format(e.now))
	default:
		e.ok("token", "it is for %.100q until %s", []string(claims.Audience), timestamp.Format(claims.Expiry.Time()))
		if refusal := token.CheckLifetime(&claims, token.DefaultMaxLifetime, e.now); refusal != nil {
			e.warn("token", fixLifetime, "it has %s, and verifies until it expires even if its account is deleted; "+
				"by default, reviews, pkg/verify and verify take %s", refusal.Found, refusal.Expected)
		}
	}
}

func (e *exam) checkTokenAudience() {
	claims := e.token.Claims
	if e.Audience != "" && !claims.Audience.Contains(e.Audience) {
		e.fail("token", "request the token for that audience, in the pod's projected volume or with kubectl create token --audience",
			"it is for %.100q, and the relying party wants %q", []string(claims.Audience), e.Audience)
	}
}

func (e *exam) checkSignature() {
	if e.keys == nil {
		e.skipWithoutKeys("token")
		return
	}
	parsed := e.token
	signed := func(key jwks.Key) bool { return parsed.SignedBy(key.Public()) }
	key, published := e.keys.lookup(parsed.KeyID)
	signer, hasSigner := e.keys.find(signed)
	position := e.keys.positionOf(parsed.KeyID, signed)
	switch {
	case parsed.KeyID == "":
		e.fail("token", fixNewToken, "it has no kid, so it names no key")
	case !published && position > 0 && !hasSigner:
		e.fail("token", "correct that key", "its key %.100q is published, but can't be used: see key %d", parsed.KeyID, position)
	case !published && hasSigner:
		e.fail("token", fixKeyID, "it names its key %.100q, but that key is published under the ID %.100q", parsed.KeyID, signer.ID())
	case !published:
		e.fail("token", fixUnpublished, "its key %.100q is not published", parsed.KeyID)
	case key.Algorithm() != parsed.Algorithm:
		e.fail("token", "publish the key that signs under this ID",
			"it is signed with %s, but the key %.100q is for %s", parsed.Algorithm, key.ID(), key.Algorithm())
	case parsed.CheckLength(key.Public()) != nil:
		e.fail("token", "copy the token again", "the file holds %v", parsed.CheckLength(key.Public()))
	case !parsed.SignedBy(key.Public()):
		e.fail("token", "the token was altered, or another key is published under its key's ID; compare the keys with --kubeconfig",
			"its signature doesn't hold under the key %.100q", key.ID())
	default:
		e.ok("token", "its key %.100q is published, and its signature holds", key.ID())
	}
}
