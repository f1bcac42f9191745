package doctor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAFindingNamesTheRealCauseAndOnlyThat(t *testing.T) {
	const eks = "https://oidc.eks.eu-west-1.amazonaws.com/id/1"
	runTable(t,
		row("another ID than tokens carry", func(p *patient) {
			p.token(nil)
			p.cluster(p.key)
			p.Keys[0]["kid"] = "renamed"
		}, `fail token: published under the ID "renamed"`, `fail cluster: published under the ID "renamed"`),
		row("a modulus as hex text", func(p *patient) {
			p.Keys = []object{{"kty": "RSA", "kid": "a", "e": "AQAB", "n": base64.RawURLEncoding.EncodeToString([]byte(strings.Repeat("c1", 256)))}}
		}, "fail key 1: hex digits"),
		row("blanks in x5c", func(p *patient) {
			certificate := p.ca.Issue(t)
			block, _ := pem.Decode(certificate.CertPEM)
			p.Keys = append(p.Keys, fakeissuer.JWK(t, "certified", certificate.TLS.Leaf.PublicKey))
			p.Keys[1]["x5c"] = []string{strings.Replace(base64.StdEncoding.EncodeToString(block.Bytes), "A", " A", 3)}
		}, "fail key 2: blanks in its x5c", "ok keys: 2 keys"),
		row("a certificate that Go refuses", func(p *patient) {
			leaf := p.ca.Issue(t).TLS.Leaf
			negative := bytes.Clone(leaf.Raw)
			at := bytes.Index(negative, []byte{2, 1, 2, 2}) + 5 // The serial number follows the version.
			negative[at] = 0x81
			p.Keys = append(p.Keys, fakeissuer.JWK(t, "certified", leaf.PublicKey))
			p.Keys[1]["x5c"] = []string{base64.StdEncoding.EncodeToString(negative)}
		}, "warn key 2: negative serial number", "ok keys: 2 keys"),
		row("a ten-year token", func(p *patient) { p.token(object{"exp": time.Now().Add(87600 * time.Hour).Unix()}) },
			"warn token: even if its account is deleted"),
		row("a corrupt x5c", func(p *patient) {
			p.token(nil)
			p.cluster(p.key)
			p.Keys[0]["x5c"] = []string{"AAAA"}
		}, `fail key 1: "x5c"`, "fail token: is published, but can't be used", "fail cluster: is published, but can't be used"),
		row("a JWKS under another prefix", func(p *patient) { p.JWKS = fakeissuer.Answer(403, "") }, "fail jwks: lacks the object"),
		row("a byte order mark", func(p *patient) {
			body, _ := json.Marshal(object{"keys": p.Keys})
			p.JWKS = fakeissuer.Answer(200, "\uFEFF"+string(body), "Content-Type", "application/json", "Cache-Control", "max-age=300")
		}, "fail jwks: byte order mark"),
		row("a twin with no kid", func(p *patient) {
			p.token(nil)
			p.Keys = append([]object{fakeissuer.JWK(t, "", p.key.Public())}, p.Keys...)
		}, "warn key 1: twin", "ok token: its signature holds"),
		row("a cut signature", func(p *patient) {
			p.token(nil)
			p.options.Token = p.options.Token[:len(p.options.Token)-10]
		}, "fail token: cut short"),
		row("another audience", func(p *patient) {
			p.token(nil)
			p.options.Audience = "vault"
		}, `fail token: for ["reports"], and the relying party wants "vault"`),
		row("a key that may be revoked", func(p *patient) { p.options.Token = fakeissuer.Token(t, harness.ECKey(t), public, nil) },
			"fail token: If the key was revoked"),
		row("a 301 without Location", func(p *patient) {
			p.Discovery = fakeissuer.Answer(301, "", "X-Amz-Request-Id", "1", "X-Amz-Bucket-Region", "eu-west-1")
		}, "fail discovery: BUCKET.s3.eu-west-1"),
		row("the document's URL", func(p *patient) {
			p.config.Issuer = public + "/.well-known/openid-configuration"
			p.Discovery = fakeissuer.Answer(404, "")
		}, "fail discovery: give the issuer itself, "+public),
		row("the Service's URL", func(p *patient) {
			p.Metadata["issuer"] = harness.Issuer
			p.options.Token = fakeissuer.Token(t, p.key, harness.Issuer, nil)
		}, "fail issuer: doctor "+harness.Issuer+" --discovery-url "+public),
		row("another port is not another host", func(p *patient) { p.Metadata["issuer"] = public + ":8443" }, "fail issuer: use one spelling"),
		row("nor is .cluster.local", func(p *patient) { p.Metadata["issuer"] = public + ".cluster.local" }, "fail issuer: use one spelling"),
		row("quotes in iss", func(p *patient) { p.token(object{"iss": fmt.Sprintf("%q", public)}) }, "fail token: remove the quotes"),
		row("quotes in the document", func(p *patient) { p.Metadata["issuer"] = fmt.Sprintf("%q", public) }, "fail issuer: remove the quotes"),
		row("no algorithms", func(p *patient) { p.Metadata["id_token_signing_alg_values_supported"] = []string{} },
			"warn metadata: is empty", "fail metadata: ES256"),
		row("a managed cluster", func(p *patient) {
			p.cluster(p.key).Issuer = eks
			p.add(harness.ECKey(t))
		}, "fail cluster: names the issuer", "warn cluster: may be the one that signs", "warn cluster: managed cluster"),
		row("AWS's limits", func(p *patient) {
			p.config.Issuer += "/" + strings.Repeat("a", 240)
			p.Metadata["issuer"] = p.config.Issuer
			p.token(object{"aud": []string{"a", "b"}})
			p.parties("aws")
		}, "fail aws: takes 255", "fail aws: no azp", "warn aws: sts.amazonaws.com", "warn aws: authorization_endpoint"),
		row("Google's limits", func(p *patient) {
			p.token(object{"sub": strings.Repeat("s", 128), "exp": time.Now().Add(25 * time.Hour).Unix()})
			p.options.Audience = fakeissuer.Audience
			p.parties("gcp")
		}, "fail gcp: takes 127", "fail gcp: 24h0m0s at most", "warn token: a lifetime of 25h", "warn gcp: public CA"),
	)
}
