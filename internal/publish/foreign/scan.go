package foreign

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"text/scanner"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
	"github.com/issuerdiscovery/issuer-discovery/internal/keys/revocation"
	"github.com/issuerdiscovery/issuer-discovery/internal/publish/destination"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// These are far more than any document has.
const (
	// maxDepth counts objects inside each other.
	maxDepth = 100
	// maxValues counts strings in objects.
	maxValues = 50_000
)

// members has the strings of one JSON object, by their names in lower case. A name that is repeated has several. Of a
// list it has the first item.
type members map[string][]string

// ScanKeys returns each key that some relying party might take from a file, however much is wrong with either. parsed are
// those that a strict reading has found. isOpaque is set if the file may have others.
func ScanKeys(o *destination.Object, parsed []jwks.Key) (keys []publickey.Ref, isOpaque bool) {
	keys = revocation.Refs(parsed)
	isOpaque = !scanObjects(o, func(m members) {
		for _, fingerprint := range m.fingerprints() {
			key := publickey.Ref{ID: fingerprint, Fingerprint: fingerprint}
			if ids := m["kid"]; len(ids) > 0 && ids[0] != "" {
				key.ID = ids[0]
			}
			keys = append(keys, key)
		}
	})
	slices.SortFunc(keys, publickey.Ref.Compare)
	return slices.Compact(keys), isOpaque
}

// ScanJWKSURIs returns each jwks_uri that some relying party might take from a discovery document. isOpaque is set if it may
// have others.
func ScanJWKSURIs(o *destination.Object) (uris []string, isOpaque bool) {
	isWhole := scanObjects(o, func(m members) { uris = append(uris, m["jwks_uri"]...) })
	return uris, !isWhole
}

// scanObjects visits each object in a file, and reports whether that was all of the file. It is no JSON parser, since
// some of those allow what others refuse: comments, NaN, single quotes, repeated names, or text after the end.
func scanObjects(o *destination.Object, visit func(members)) (isWhole bool) {
	if o == nil {
		return true
	}
	text, isWhole := plainText(o)
	var s scanner.Scanner
	s.Init(bytes.NewReader(text))
	s.Mode = scanner.ScanIdents | scanner.ScanStrings | scanner.ScanChars | scanner.ScanComments | scanner.SkipComments
	s.Error = func(*scanner.Scanner, string) {} // It goes by Go's escapes, and carries on after any other.
	var open []members
	var name, word string
	var previous rune
	var values int
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		switch {
		case token == '{' && len(open) == maxDepth, values > maxValues:
			return false
		case token == '{':
			open = append(open, members{})
		case len(open) == 0:
		case token == '}':
			visit(open[len(open)-1])
			open = open[:len(open)-1]
		case token == ':':
			name = strings.ToLower(word)
		case token == scanner.String, token == scanner.Char, token == scanner.Ident:
			word = unquote(s.TokenText())
			isValue := previous == ':' || previous == '['
			if isValue && word != "null" {
				m := open[len(open)-1]
				m[name] = append(m[name], word)
				values++
			}
		}
		previous = token
	}
	return isWhole
}

// plainText undoes the encodings that a relying party would.
func plainText(o *destination.Object) (text []byte, isWhole bool) {
	body, err := destination.Unzip(o.Body)
	if err != nil || body == nil {
		return nil, false // It is corrupt, or too large.
	}
	isStillEncoded := o.Headers != nil && o.Headers.ContentEncoding != "" && bytes.Equal(body, o.Body)
	if isStillEncoded && !json.Valid(body) {
		return nil, false
	}
	text, _ = input.Decode(body)
	// Some parsers also take UTF-16 and UTF-32 without a byte order mark.
	return bytes.ReplaceAll(text, []byte{0}, nil), true
}

func unquote(token string) string {
	text := strings.Trim(token, `"'`)
	if strings.Contains(text, `\`) {
		_ = json.Unmarshal([]byte(`"`+text+`"`), &text) // It stays as it is if an escape is wrong.
	}
	return text
}

// fingerprints has one for each way in which an object gives a key. What has no PKIX form, such as a symmetric key, or a
// member that is given twice, gets a digest of its text instead.
func (m members) fingerprints() (all []string) {
	for _, form := range []struct {
		names  []string
		decode func(values []string) crypto.PublicKey
	}{
		{[]string{"n", "e"}, decodeRSA},
		{[]string{"x", "y", "crv"}, decodePoint},
		{[]string{"x5c"}, decodeCertificate},
		{names: []string{"x5u"}},
		{names: []string{"k"}},
		{names: []string{"pub"}},
	} {
		if len(m[form.names[0]]) == 0 {
			continue
		}
		var values []string
		isPlain := form.decode != nil
		for _, name := range form.names {
			values = append(values, strings.Join(m[name], "\n"))
			isPlain = isPlain && len(m[name]) <= 1
		}
		identity := fmt.Appendf(nil, "%q", values)
		if isPlain {
			if der, err := x509.MarshalPKIXPublicKey(form.decode(values)); err == nil {
				identity = der
			}
		}
		all = append(all, Digest(identity))
	}
	return all
}

// Digest returns a fingerprint for any data. That of a key's PKIX form is the key's.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

// decodeBase64 takes either alphabet, with or without padding, and returns nothing for other text.
func decodeBase64(text string) []byte {
	data, err := base64.RawURLEncoding.DecodeString(toBase64URL.Replace(text))
	if err != nil {
		return nil
	}
	return data
}

func decodeRSA(values []string) crypto.PublicKey {
	n := new(big.Int).SetBytes(decodeBase64(values[0]))
	e := new(big.Int).SetBytes(decodeBase64(values[1]))
	if n.Sign() == 0 || e.Sign() == 0 || e.BitLen() > 31 {
		return nil
	}
	return &rsa.PublicKey{N: n, E: int(e.Int64())}
}

func decodePoint(values []string) crypto.PublicKey {
	x := decodeBase64(values[0])
	y := decodeBase64(values[1])
	var curve elliptic.Curve
	switch values[2] {
	case "Ed25519":
		return ed25519.PublicKey(x)
	case "P-256":
		curve = elliptic.P256()
	case "P-384":
		curve = elliptic.P384()
	case "P-521":
		curve = elliptic.P521()
	default:
		return nil
	}
	// Some tools leave out a coordinate's leading zeros.
	size := (curve.Params().BitSize + 7) / 8
	pad := func(coordinate []byte) []byte {
		return append(make([]byte, max(size-len(coordinate), 0)), coordinate...)
	}
	key, err := ecdsa.ParseUncompressedPublicKey(curve, slices.Concat([]byte{4}, pad(x), pad(y)))
	if err != nil {
		return nil
	}
	return key
}

func decodeCertificate(values []string) crypto.PublicKey {
	certificate, err := x509.ParseCertificate(decodeBase64(values[0]))
	if err != nil {
		return nil
	}
	return certificate.PublicKey
}
