package jwks

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// panva/jose refuses shorter keys, and go-jose longer ones.
const minAdvisedRSABits, maxAdvisedRSABits = 2048, 4096

// Parse reads a key file: PEM or DER public keys, private keys and certificates, a JWK or a JWKS.
// A private key is reduced to its public half. If any part can't be used the whole file is refused,
// because a key that is silently left out is an outage. Errors and warnings never quote key material.
func Parse(data []byte) (Reading, error) {
	return parse(data, func(p *parser, data []byte) error {
		switch trimmed := bytes.TrimSpace(data); {
		case len(trimmed) == 0:
			return errors.New("is empty; put a public key in it")
		case trimmed[0] == '{':
			return p.jsonFile(trimmed)
		case isDER(data):
			return p.der("the DER data", data)
		default:
			return p.pem(data)
		}
	})
}

// ParseRemote reads a JWKS that another party serves. It skips, with a warning, a key that can't validate
// tokens or that is served with its private half. It accepts {"keys":[]}, so that a revocation travels.
func ParseRemote(data []byte) (Reading, error) {
	return parse(data, (*parser).remote)
}

// parser collects the keys of one document. It never keeps an error from a library that has seen
// the input, because some of them quote it.
type parser struct {
	keys     []Key
	leaked   []string
	warnings []string
}

func parse(data []byte, read func(*parser, []byte) error) (Reading, error) {
	if len(data) > input.MaxDocument {
		return Reading{}, errors.New("is larger than the limit of 1 MiB")
	}
	data, err := input.Decode(data)
	if err != nil {
		return Reading{}, fmt.Errorf("is not text: %w", err)
	}
	var p parser
	if err := read(&p, data); err != nil {
		return Reading{}, err
	}
	keys, err := NewSet(p.keys...)
	if err != nil {
		return Reading{}, err
	}
	return Reading{Keys: keys, Leaked: p.leaked, Warnings: p.warnings}, nil
}

// add makes the checks that NewKey can't, since a stored record may hold a key that fails them.
func (p *parser) add(where string, key Key) error {
	if public, ok := key.Public().(*rsa.PublicKey); ok {
		if err := publickey.CheckModulus(public.N); err != nil {
			return err
		}
		if bits := public.N.BitLen(); bits < minAdvisedRSABits || bits > maxAdvisedRSABits {
			p.warn("%s is an RSA key of %d bits, which some relying parties refuse; rotate to one of %d to %d bits",
				where, bits, minAdvisedRSABits, maxAdvisedRSABits)
		}
	}
	p.keys = append(p.keys, key)
	return nil
}

func (p *parser) warn(format string, args ...any) {
	// A remote document decides how many warnings there are, and they are logged.
	const most = 20
	if len(p.warnings) < most {
		p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
	}
}

// isDER reports whether data starts like an ASN.1 SEQUENCE of keys, not like text that starts with "0".
func isDER(data []byte) bool {
	// Every key has an INTEGER or a BIT STRING, whose tags are in no text.
	return data[0] == 0x30 && bytes.ContainsAny(data, "\x02\x03")
}

// der judges by content, not by PEM label: OpenShift labels PKIX keys "RSA PUBLIC KEY".
func (p *parser) der(where string, data []byte) error {
	var value asn1.RawValue
	rest, err := asn1.Unmarshal(data, &value)
	if err != nil {
		return fmt.Errorf("%s is truncated or corrupt; copy or export it again", where)
	}
	// The parsers of private keys would ignore a second key.
	if len(bytes.TrimSpace(rest)) > 0 {
		return fmt.Errorf("%s has more data after its key; put each key in a PEM block of its own", where)
	}
	public, isCA := publicHalf(value.FullBytes)
	if public == nil && publickey.HasExplicitCurve(data) {
		return fmt.Errorf("%s spells out its curve's parameters, and Kubernetes reads only a named curve; "+
			"convert it with openssl ec -in FILE -param_enc named_curve -pubout, adding -pubin for a public key; "+
			"openssl x509 -pubkey -noout takes that out of a certificate", where)
	}
	if public == nil {
		return fmt.Errorf("%s is corrupt, encrypted, or no supported key or certificate; %s", where, publickey.Supported)
	}
	key, err := NewKey("", public)
	if err == nil {
		err = p.add(where, key)
	}
	if err != nil {
		return fmt.Errorf("%s %w", where, err)
	}
	if isCA {
		p.warn("%s is a CA certificate, so whoever holds that CA's key can sign tokens; check that this is the right file", where)
	}
	return nil
}

func publicHalf(der []byte) (public crypto.PublicKey, isCA bool) {
	if key, err := x509.ParsePKIXPublicKey(der); err == nil {
		return key, false
	}
	if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
		return key, false
	}
	if key, isCA := certifiedKey(der); key != nil {
		return key, isCA
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key.Public(), false
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key.Public(), false
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		if private, ok := key.(interface{ Public() crypto.PublicKey }); ok {
			return private.Public(), false
		}
	}
	return nil, false
}
