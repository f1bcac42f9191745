package doctor

import (
	"cmp"
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

// expectedIss is the iss that tokens should have.
func (e *exam) expectedIss() string { return cmp.Or(e.tokenIssuer, e.issuer) }

// adoptTokenIssuer is for a document that names its entry's tokenIssuer. That is no fault, but it changes what
// relying parties need.
func (e *exam) adoptTokenIssuer(metadata relyingparty.Metadata) {
	e.tokenIssuer = metadata.Issuer
	e.ok("issuer", "the document belongs at %s, and names the tokenIssuer %.300s", e.issuer, e.tokenIssuer)
	e.ok("issuer", "give relying parties that issuer, with the jwks_uri below; "+
		"AWS IAM and Microsoft Entra fetch keys from a token's iss, so they still need a public issuer")
}

// warnOfChangingIssuer is for tokens that already have the entry's url as their iss.
func (e *exam) warnOfChangingIssuer(check, subject string) {
	e.warn(check, "finish the change of issuer: remove tokenIssuer from the entry once the old tokens have expired",
		"%s the entry's url, which reviews accept, but discovery at that url fails while its document names %.300s", subject, e.tokenIssuer)
}

func (e *exam) failForTokenIssuer(party Party) {
	e.fail(party.name, fmt.Sprintf("make %s the cluster's first --service-account-issuer, and then remove tokenIssuer", e.issuer),
		"%s fetches keys from a token's iss, %.300s, and never from here", party.title, e.tokenIssuer)
}

// explainTokenIssuer says what a party must be given, since it can't find the keys from the issuer.
func (e *exam) explainTokenIssuer(party Party) {
	issuer := fmt.Sprintf("%.300s", e.tokenIssuer)
	keys := relyingparty.Shown(e.metadata.JWKSURI)
	switch party.name {
	case "gcp":
		e.warn(party.name, "upload the JWKS with --jwk-json-path after each change of it, or give the cluster a public issuer",
			"%s can't fetch keys from here for the issuer %s, so it needs a copy of them", party.title, issuer)
	case "kubernetes":
		e.ok(party.name, "give it the url %s and the discoveryURL %s; it takes one cluster for each issuer, and none with its own",
			issuer, route.Join(e.issuer, route.ConfigurationPath))
	case "vault":
		e.ok(party.name, "give this cluster a mount of its own, with bound_issuer=%s and jwks_url=%s", issuer, keys)
	default:
		e.ok(party.name, "give it the issuer %s and the JWKS URL %s; it can't tell clusters with that issuer apart, so trust only one",
			issuer, keys)
	}
}
