package doctor

import (
	"crypto/sha1" //nolint:gosec // AWS defines the thumbprint so.
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

// checkAWS fails what breaks a documented limit. It only warns of what AWS advises against, or its users have reported.
func (e *exam) checkAWS(check string) {
	const longestIssuer = 255
	if len(e.issuer) > longestIssuer {
		e.fail(check, "use a shorter issuer", "the issuer has %d characters, and AWS IAM takes %d", len(e.issuer), longestIssuer)
	}
	if e.token != nil && len(e.token.Claims.Audience) > 1 && e.token.Claims.AuthorizedParty == nil {
		e.fail(check, "request the token for AWS's audience alone",
			"the token has %d audiences and no azp claim to choose among them, which AWS refuses", len(e.token.Claims.Audience))
	}
	if e.issuerURL().Port() != "" {
		e.warn(check, "serve the issuer on port 443, and leave the port out of it", "the issuer has a port, which AWS says it should not")
	}
	rsaKeys := 0
	for _, key := range e.keys.usable {
		if key.Algorithm() == "RS256" {
			rsaKeys++
		}
	}
	if most := max(rsaKeys, len(e.keys.usable)-rsaKeys); most > cloudKeys {
		e.warn(check, "remove the keys that no longer sign", "%d keys are of one type, and AWS is reported to take %d", most, cloudKeys)
	}
	if e.keys.hasKeyOps {
		e.warn(check, fixRepublish, "a key has key_ops, which AWS is reported to refuse")
	}
	if freshness := relyingparty.ParseFreshness(e.jwks.Header); freshness.Stated && freshness.MaxAge == 0 {
		e.warn(check, "serve the JWKS with a max-age", "the JWKS may not be cached, which is reported to make AWS fail under load")
	}
	if textOf(e.discoveryFields, "authorization_endpoint") == "" || listOf(e.discoveryFields, "claims_supported") == nil {
		const fix = "if AWS refuses the provider, add --extra-metadata authorization_endpoint=urn:kubernetes:programmatic_authorization " +
			`--extra-metadata 'claims_supported=["sub","iss"]'`
		e.warn(check, fix,
			"the document lacks authorization_endpoint or claims_supported, which AWS's sample has")
	}
	for _, d := range e.perHost() {
		// AWS wants the top certificate that the server sends, not the root that it leads to.
		top := d.tls.PeerCertificates[len(d.tls.PeerCertificates)-1]
		thumbprint := sha1.Sum(top.Raw) //nolint:gosec // AWS defines the thumbprint so.
		e.ok(check, "the thumbprint of %s is %x; AWS uses it if the CA is not in its store", d.address.Host, thumbprint)
	}
}

// perHost returns a document from each host that a relying party connects to.
func (e *exam) perHost() []*document {
	if relyingparty.SameOrigin(e.discovery.address, e.jwks.address) {
		return []*document{e.jwks}
	}
	return []*document{e.discovery, e.jwks}
}

func (e *exam) checkAzure(check string) {
	const longestIssuer = 600
	if len(e.issuer) > longestIssuer {
		e.fail(check, "use a shorter issuer", "the issuer has %d characters, and Microsoft Entra takes %d", len(e.issuer), longestIssuer)
	}
	if e.keys.total > cloudKeys {
		e.fail(check, "remove the keys that no longer sign", "there are %d keys, and Microsoft Entra reads the first %d", e.keys.total, cloudKeys)
	}
	if e.token != nil && len(e.token.Claims.Audience) != 1 {
		e.fail(check, "request the token for the federated credential's audience alone",
			"the token has %d audiences, and Microsoft Entra takes one", len(e.token.Claims.Audience))
	}
	e.checkPublicCA(check)
}

func (e *exam) checkGoogle(check string) {
	const longestSubject = 127
	const longestLifetime = 24 * time.Hour
	if e.tokenIssuer == "" {
		e.checkPublicCA(check)
	}
	if e.token == nil {
		return
	}
	claims := e.token.Claims
	if len(claims.Subject) > longestSubject {
		e.fail(check, "use a shorter namespace or account name, or map google.subject to the account's UID",
			"the token's subject has %d bytes, and google.subject takes %d", len(claims.Subject), longestSubject)
	}
	lifetime := claims.Expiry.Time().Sub(claims.IssuedAt.Time())
	if claims.IssuedAt != nil && lifetime > longestLifetime {
		e.fail(check, "use a projected token of its own with expirationSeconds of 86400 or less; a pod's default token lives for a year",
			"the token lives for %s, and Google Cloud takes %s at most", lifetime, longestLifetime)
	}
}

// checkPublicCA takes this machine's roots as a guess at a cloud's.
func (e *exam) checkPublicCA(check string) {
	for _, d := range e.perHost() {
		if verifyChain(d.tls.PeerCertificates, nil) != nil {
			e.warn(check, "get a certificate from a public CA",
				"the certificate of %s is trusted only through --certificate-authority, which a cloud doesn't have", d.address.Host)
		}
	}
}

func (e *exam) checkKubernetes(check string) {
	if e.keys.hasUnknownType {
		e.fail(check, "remove that key", "a key is of an unknown type, which makes kube-apiserver refuse the whole set")
	}
}

func (e *exam) checkNimbus(check string) {
	const largest = 51_200
	if len(e.jwks.Body) > largest {
		e.fail(check, "remove the keys that no longer sign, or raise Nimbus's size limit",
			"the JWKS has %d bytes, and by default Nimbus reads %d", len(e.jwks.Body), largest)
	}
}

func (e *exam) checkJose(check string) {
	if e.keys.hasShortRSA {
		e.fail(check, "rotate to a key of 2048 bits or more", "panva/jose refuses the tokens of an RSA key under 2048 bits")
	}
}
