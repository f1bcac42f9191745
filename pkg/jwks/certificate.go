package jwks

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
)

// keyCarrier is an X.509 certificate (RFC 5280, section 4.1) of which only the key and the extensions are read.
type keyCarrier struct {
	Signed struct {
		Version                                      int `asn1:"optional,explicit,tag:0"`
		Serial, Algorithm, Issuer, Validity, Subject asn1.RawValue
		PublicKey                                    asn1.RawValue
		IssuerID                                     asn1.BitString   `asn1:"optional,tag:1"`
		SubjectID                                    asn1.BitString   `asn1:"optional,tag:2"`
		Extensions                                   []pkix.Extension `asn1:"optional,explicit,tag:3"`
	}
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// certifiedKey returns a certificate's key, or nil. The certificate only carries the key, so nothing else in it has to be
// sound: crypto/x509 would refuse one with a negative serial number, as some providers have served.
func certifiedKey(der []byte) (_ crypto.PublicKey, isCA bool) {
	var certificate keyCarrier
	if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return nil, false
	}
	public, err := x509.ParsePKIXPublicKey(certificate.Signed.PublicKey.FullBytes)
	if err != nil {
		return nil, false
	}
	return public, slices.ContainsFunc(certificate.Signed.Extensions, marksCA)
}

// marksCA reads the extension basicConstraints (RFC 5280, section 4.2.1.9).
func marksCA(extension pkix.Extension) bool {
	var constraints struct {
		IsCA bool `asn1:"optional"`
	}
	_, err := asn1.Unmarshal(extension.Value, &constraints)
	return extension.Id.Equal(asn1.ObjectIdentifier{2, 5, 29, 19}) && err == nil && constraints.IsCA
}
