package pemfile

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// CertificateType is the label of a certificate.
const CertificateType = "CERTIFICATE"

// ErrNoCertificate is a bundle that has no damage, and no certificate either.
var ErrNoCertificate = errors.New("holds no PEM certificate")

// certificateStrays leave alone a certificate whose every line is commented out. That is how people take one out of a bundle.
var certificateStrays = []Stray{
	{regexp.MustCompile(`#.*-----BEGIN CERTIFICATE-----\s*MI`), "starts in a comment; start it on a line of its own, or remove it"},
	{regexp.MustCompile(`(?m)^\s*MII[A-Za-z0-9+/]{57,}`), "has a missing or damaged BEGIN line; copy it again, or remove it"},
}

// Chain returns a file's certificates in their order, and ignores its other blocks. There may be none.
func Chain(data []byte) ([]*x509.Certificate, error) {
	return certificates(data, func([]byte) bool { return false })
}

// CleanBundle returns a file's CA certificates in a form that [x509.CertPool.AppendCertsFromPEM] reads in full.
func CleanBundle(data []byte) ([]byte, error) {
	// The output of openssl s_client ends in ---. Without a newline, that would pass for the start of a BEGIN line.
	data = slices.Concat(bytes.TrimRight(data, "\x00"), []byte("\n"))
	// Older system bundles have a root with a negative serial number, which Go leaves out of the system's pool too.
	roots, err := certificates(data, hasNegativeSerial)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, ErrNoCertificate
	}
	var clean []byte
	for _, root := range roots {
		clean = append(clean, Encode(Block{Type: CertificateType, Bytes: root.Raw})...)
	}
	return clean, nil
}

// certificates leaves out one that crypto/x509 refuses only if mayOmit says so.
func certificates(data []byte, mayOmit func(der []byte) bool) ([]*x509.Certificate, error) {
	var parsed []*x509.Certificate
	atNext := func(line int, problem error) error {
		return fmt.Errorf("certificate %d, at line %d, %w", len(parsed)+1, line, problem)
	}
	// Some programs end a file as they would a C string.
	blocks, decodeErr := Decode(bytes.TrimRight(data, "\x00"), certificateStrays...)
	for _, block := range blocks {
		if !strings.HasSuffix(block.Type, CertificateType) {
			continue
		}
		if block.Type != CertificateType {
			return nil, atNext(block.Line, fmt.Errorf("is labelled %s; convert it with openssl x509 -in FILE", block.Type))
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err == nil {
			parsed = append(parsed, certificate)
		} else if !mayOmit(block.Bytes) {
			return nil, atNext(block.Line, fmt.Errorf("is truncated, corrupt or not plain PEM (%w); copy it again, or remove it", err))
		}
	}
	damage, damaged := errors.AsType[*Error](decodeErr)
	if damaged && (damage.Type == "" || damage.Type == CertificateType) {
		return nil, atNext(damage.Line, errors.New(damage.Problem))
	}
	if decodeErr != nil {
		return nil, decodeErr
	}
	return parsed, nil
}

// hasNegativeSerial reads that field itself (RFC 5280, section 4.1), since the error of crypto/x509 has no type.
func hasNegativeSerial(der []byte) bool {
	var certificate struct {
		Signed struct {
			Version int `asn1:"optional,explicit,tag:0"`
			Serial  *big.Int
		}
	}
	_, err := asn1.Unmarshal(der, &certificate)
	return err == nil && certificate.Signed.Serial.Sign() < 0
}
