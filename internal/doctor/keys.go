package doctor

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// cloudKeys is where clouds stop reading, and maxKeys where this program does.
	cloudKeys = 100
	maxKeys   = 1000

	fixRepublish = "publish the keys with issuer-discovery serve or publish, which encode them as Kubernetes does"
)

func (e *exam) checkKeys() bool {
	keys, ok := splitKeys(e.jwks.Body)
	switch {
	case !ok:
		e.fail("keys", "point jwks_uri at the JWKS, and check that the copy is complete", `the answer is not a JSON object with a "keys" list`)
		return false
	case len(keys) > maxKeys:
		e.fail("keys", "remove the keys that no longer sign", "%d keys are more than the limit of %d", len(keys), maxKeys)
		return false
	}
	e.keys = &keySet{total: len(keys), positions: map[string]int{}, named: map[[4]string]string{}}
	for _, raw := range keys {
		if jwk := (members{}); json.Unmarshal(raw, &jwk) == nil && jwk.text("kid") != "" {
			e.keys.named[jwk.material()] = jwk.text("kid")
		}
	}
	before := e.report.Failures
	for i, raw := range keys {
		e.checkKey(i+1, raw)
	}
	switch {
	case len(e.keys.usable) == 0 && e.report.Failures > before:
	case len(e.keys.usable) == 0:
		e.fail("keys", "publish the cluster's keys, and check that they aren't all revoked", "there is no usable key, so no token verifies")
	case len(keys) > cloudKeys:
		e.warn("keys", "remove the keys that no longer sign", "%d keys are more than the %d that some clouds read", len(keys), cloudKeys)
	default:
		e.ok("keys", "%s in %d bytes", count(len(keys), "key"), len(e.jwks.Body))
	}
	return true
}

// checkKey reports on the key at a position.
func (e *exam) checkKey(position int, raw []byte) {
	seen := e.keys.positions
	check := fmt.Sprintf("key %d", position)
	before := e.faults()
	var jwk members
	if json.Unmarshal(raw, &jwk) != nil {
		e.fail(check, fixRepublish, "it is not a JSON object, or repeats a member")
		e.keys.unreadable = true
		return
	}
	id := jwk.text("kid")
	name := fmt.Sprintf("%.100q", jwk.text("kid"))
	switch {
	case id == "":
		name = "it"
	case seen[id] > 0:
		e.fail(check, "list each key once, under an ID of its own", "%s is a duplicate kid: key %d has it too", name, seen[id])
	default:
		seen[id] = position
	}
	if private := publickey.Members(jwk).Private(); len(private) > 0 {
		e.fail(check, "revoke the key now, sign with a new one, and publish public halves alone",
			"%s has the private members %s, so anyone can sign tokens", name, strings.Join(private, ", "))
	}
	e.keys.keyOps = e.keys.keyOps || jwk["key_ops"] != nil
	if key, ok := jwk.bareKey(); ok {
		e.keys.listed = append(e.keys.listed, listedKey{position, key})
	}

	key, usable := e.decodeKey(check, name, jwk, raw)
	if !usable {
		return
	}
	if twin := e.keys.named[jwk.material()]; id == "" && twin != "" {
		e.warn(check, "remove it, unless a relying party needs it for tokens that name no key", "it is a twin of the key %.100q, with no kid", twin)
	} else if id == "" {
		e.fail(check, fixRepublish, "it has no kid, which is how tokens name their key")
	} else {
		e.keys.usable = append(e.keys.usable, key)
	}
	size := ""
	if public, ok := key.Public().(*rsa.PublicKey); ok {
		size = fmt.Sprintf(", %d bits", public.N.BitLen())
		if public.N.BitLen() < 2048 {
			e.keys.shortRSA = true
			e.warn(check, "rotate to a key of 2048 bits or more", "%s has %d bits, which is weak, and which panva/jose refuses", name, public.N.BitLen())
		}
	}
	if e.faults() == before {
		e.ok(check, "%s, %s%s", name, key.Algorithm(), size)
	}
}

func (e *exam) decodeKey(check, name string, jwk members, raw []byte) (key jwks.Key, usable bool) {
	if kind := jwk.text("kty"); kind != "" && kind != "RSA" && kind != "EC" {
		e.keys.unknownType = e.keys.unknownType || kind != "OKP" && kind != "oct"
		e.warn(check, "remove it", "%s is of the type %.20q, which Kubernetes doesn't sign with", name, kind)
		return jwks.Key{}, false
	}
	if use := jwk.text("use"); use != "" && use != "sig" {
		e.warn(check, `remove it, or if it signs tokens set its use to "sig"`, "%s has the use %.20q, so relying parties skip it", name, use)
		return jwks.Key{}, false
	}
	if operations := jwk.list("key_ops"); len(operations) > 0 && !slices.Contains(operations, "verify") {
		e.warn(check, "remove it, or if it signs tokens remove its key_ops", `%s has key_ops without "verify", so relying parties skip it`, name)
		return jwks.Key{}, false
	}
	if algorithm := jwk.text("alg"); jwk.text("kty") == "RSA" && algorithm != "" && algorithm != "RS256" {
		e.warn(check, `remove it, or if it signs the cluster's tokens set its alg to "RS256"`, "%s is an RSA key for %.20q, which Kubernetes doesn't sign with", name, algorithm)
		return jwks.Key{}, false
	}
	for _, member := range []string{"n", "e", "x", "y"} {
		if strings.ContainsAny(jwk.text(member), "=+/") {
			e.fail(check, fixRepublish, "%s has its %s in padded or standard base64, not in unpadded base64url", name, member)
			return jwks.Key{}, false
		}
	}
	if modulus, _ := base64.RawURLEncoding.DecodeString(jwk.text("n")); len(modulus) > 0 && modulus[0] == 0 {
		e.warn(check, fixRepublish, "%s has a modulus padded with a zero byte, which RFC 7518 forbids and strict parties refuse", name)
	}
	reading, err := jwks.Parse(raw)
	if err != nil {
		e.fail(check, fixRepublish, "%s %s", name, strings.TrimPrefix(err.Error(), "key 1 "))
		return jwks.Key{}, false
	}
	e.checkCertificates(check, name, jwk.list("x5c"))
	return reading.Keys.Keys()[0], true
}

// checkCertificates is for an x5c of the right key, which this program forgives any other fault.
func (e *exam) checkCertificates(check, name string, chain []string) {
	const fix = "remove x5c, which no relying party needs"
	for _, encoded := range chain {
		if strings.ContainsAny(encoded, " \t") {
			e.fail(check, fix, "%s has blanks in its x5c, which makes go-oidc, Vault and kube-apiserver refuse the whole set", name)
			return
		}
		der, _ := base64.StdEncoding.DecodeString(encoded) // What is cut short doesn't parse.
		if _, err := x509.ParseCertificate(der); err != nil {
			e.warn(check, fix, "%s has a certificate in its x5c that Go can't parse (%v), so go-oidc may refuse the whole set", name, err)
			return
		}
	}
}
