package doctor

import (
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/json"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

const (
	// cloudKeys is how many keys some clouds read.
	cloudKeys = 100
	// maxKeys is how many this program reads.
	maxKeys = 1000

	fixRepublish = "publish the keys with issuer-discovery serve or publish, which encode them as Kubernetes does"
)

// checkKeys reports on the JWKS and on each entry. If the JWKS is readable, it sets e.keys.
func (e *exam) checkKeys() (readable bool) {
	keys, ok := splitKeys(e.jwks.Body)
	switch {
	case !ok:
		e.fail("keys", "point jwks_uri at the JWKS, and check that the copy is complete", `the answer is not a JSON object with a "keys" list`)
		return false
	case len(keys) > maxKeys:
		e.fail("keys", "remove the keys that no longer sign", "%d keys are more than the limit of %d", len(keys), maxKeys)
		return false
	}
	e.keys = &keySet{total: len(keys), positions: map[string]int{}, idOf: map[material]string{}}
	for _, raw := range keys {
		var jwk publickey.Members
		if json.Unmarshal(raw, &jwk) == nil && textOf(jwk, "kid") != "" {
			e.keys.idOf[materialOf(jwk)] = textOf(jwk, "kid")
		}
	}
	before := e.report.Failures
	for i, raw := range keys {
		e.checkKey(i+1, raw)
	}
	switch {
	case len(e.keys.usable) == 0 && e.report.Failures > before:
		// The keys' own failures say why.
	case len(e.keys.usable) == 0:
		e.fail("keys", "publish the cluster's keys, and check that they aren't all revoked", "there is no usable key, so no token verifies")
	case len(keys) > cloudKeys:
		e.warn("keys", "remove the keys that no longer sign", "%d keys are more than the %d that some clouds read", len(keys), cloudKeys)
	default:
		e.ok("keys", "%s in %d bytes", count(len(keys), "key"), len(e.jwks.Body))
	}
	return true
}

// entry is one of a JWKS's list.
type entry struct {
	position int
	raw      []byte
	jwk      publickey.Members
	// check is the name of its findings, such as "key 2".
	check string
	// name is the subject of its findings: its quoted ID, or "it".
	name string
}

// checkKey reports on the entry at a position, and adds it to e.keys.
func (e *exam) checkKey(position int, raw []byte) {
	before := e.faults()
	k := entry{position: position, raw: raw, check: fmt.Sprintf("key %d", position), name: "it"}
	if json.Unmarshal(raw, &k.jwk) != nil {
		e.fail(k.check, fixRepublish, "it is not a JSON object, or repeats a member")
		e.keys.hasUnreadable = true
		return
	}
	id := textOf(k.jwk, "kid")
	if id != "" {
		k.name = fmt.Sprintf("%.100q", id)
		e.checkUniqueID(k, id)
	}
	if private := k.jwk.Private(); len(private) > 0 {
		e.fail(k.check, "revoke the key now, sign with a new one, and publish public halves alone",
			"%s has the private members %s, so anyone can sign tokens", k.name, strings.Join(private, ", "))
	}
	if k.jwk["key_ops"] != nil {
		e.keys.hasKeyOps = true
	}
	if key, ok := bareKey(k.jwk); ok {
		e.keys.listed = append(e.keys.listed, listedKey{position: position, key: key})
	}

	key, usable := e.decodeKey(k)
	if !usable {
		return
	}
	switch twin := e.keys.idOf[materialOf(k.jwk)]; {
	case id != "":
		e.keys.usable = append(e.keys.usable, key)
	case twin != "":
		e.warn(k.check, "remove it, unless a relying party needs it for tokens that name no key",
			"it is a twin of the key %.100q, with no kid", twin)
	default:
		e.fail(k.check, fixRepublish, "it has no kid, which is how tokens name their key")
	}
	size := ""
	if public, ok := key.Public().(*rsa.PublicKey); ok {
		bits := public.N.BitLen()
		size = fmt.Sprintf(", %d bits", bits)
		if bits < 2048 {
			e.keys.hasShortRSA = true
			e.warn(k.check, "rotate to a key of 2048 bits or more", "%s has %d bits, which is weak, and which panva/jose refuses", k.name, bits)
		}
	}
	if e.faults() == before {
		e.ok(k.check, "%s, %s%s", k.name, key.Algorithm(), size)
	}
}

func (e *exam) checkUniqueID(k entry, id string) {
	if first := e.keys.positions[id]; first > 0 {
		e.fail(k.check, "list each key once, under an ID of its own", "%s is a duplicate kid: key %d has it too", k.name, first)
		return
	}
	e.keys.positions[id] = k.position
}

// checkPurpose warns of an entry that may be sound, but is no key for Kubernetes' tokens.
func (e *exam) checkPurpose(k entry) (forTokens bool) {
	kind := textOf(k.jwk, "kty")
	use := textOf(k.jwk, "use")
	operations := listOf(k.jwk, "key_ops")
	algorithm := textOf(k.jwk, "alg")
	switch {
	case kind != "" && kind != "RSA" && kind != "EC":
		if kind != "OKP" && kind != "oct" {
			e.keys.hasUnknownType = true
		}
		e.warn(k.check, "remove it", "%s is of the type %.20q, which Kubernetes doesn't sign with", k.name, kind)
	case use != "" && use != "sig":
		e.warn(k.check, `remove it, or if it signs tokens set its use to "sig"`, "%s has the use %.20q, so relying parties skip it", k.name, use)
	case len(operations) > 0 && !slices.Contains(operations, "verify"):
		e.warn(k.check, "remove it, or if it signs tokens remove its key_ops",
			`%s has key_ops without "verify", so relying parties skip it`, k.name)
	case kind == "RSA" && algorithm != "" && algorithm != "RS256":
		e.warn(k.check, `remove it, or if it signs the cluster's tokens set its alg to "RS256"`,
			"%s is an RSA key for %.20q, which Kubernetes doesn't sign with", k.name, algorithm)
	default:
		return true
	}
	return false
}

// decodeKey returns the entry's key, or reports why relying parties can't use it.
func (e *exam) decodeKey(k entry) (key jwks.Key, usable bool) {
	if forTokens := e.checkPurpose(k); !forTokens {
		return jwks.Key{}, false
	}
	for _, member := range []string{"n", "e", "x", "y"} {
		if strings.ContainsAny(textOf(k.jwk, member), "=+/") {
			e.fail(k.check, fixRepublish, "%s has its %s in padded or standard base64, not in unpadded base64url", k.name, member)
			return jwks.Key{}, false
		}
	}
	if modulus, _ := base64.RawURLEncoding.DecodeString(textOf(k.jwk, "n")); len(modulus) > 0 && modulus[0] == 0 {
		e.warn(k.check, fixRepublish, "%s has a modulus padded with a zero byte, which RFC 7518 forbids and strict parties refuse", k.name)
	}
	reading, err := jwks.Parse(k.raw)
	if err != nil {
		// Parse wraps a key's fault in its position, which is always 1 here.
		e.fail(k.check, fixRepublish, "%s %v", k.name, cmp.Or(errors.Unwrap(err), err))
		return jwks.Key{}, false
	}
	e.checkX5C(k)
	return reading.Keys.Keys()[0], true
}

// checkX5C reports the faults in an entry's certificates that this program forgives and others don't.
func (e *exam) checkX5C(k entry) {
	const fix = "remove x5c, which no relying party needs"
	for _, encoded := range listOf(k.jwk, "x5c") {
		if strings.ContainsAny(encoded, " \t") {
			e.fail(k.check, fix, "%s has blanks in its x5c, which makes go-oidc, Vault and kube-apiserver refuse the whole set", k.name)
			return
		}
		der, _ := base64.StdEncoding.DecodeString(encoded) // What is cut short doesn't parse.
		if _, err := x509.ParseCertificate(der); err != nil {
			e.warn(k.check, fix, "%s has a certificate in its x5c that Go can't parse (%v), so go-oidc may refuse the whole set", k.name, err)
			return
		}
	}
}
