package certificates

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"

	"github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey"
)

// keyPair is tls.X509KeyPair for a file that has the key's certificate at any place. The chain keeps the file's order.
func keyPair(file, key []byte) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair(file, key)
	if err == nil {
		return pair, nil
	}
	var chain [][]byte
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		chain = append(chain, block.Bytes)
		if err == nil {
			continue
		}
		if match, mismatch := tls.X509KeyPair(pem.EncodeToMemory(block), key); mismatch == nil {
			pair = match
			err = nil
		}
	}
	pair.Certificate = chain
	return pair, err
}

// fixPair gives the advice for PEM that keyPair has refused.
func fixPair(files []byte) string {
	for block, rest := pem.Decode(files); block != nil; block, rest = pem.Decode(rest) {
		if publickey.HasExplicitCurve(block.Bytes) {
			return "the key spells out its curve's parameters, so convert it with openssl ec -in FILE -param_enc named_curve, " +
				"and get a certificate for the result"
		}
	}
	return "give a PEM certificate and its own unencrypted key"
}

// leafFirst puts each certificate's signer after it, as TLS 1.2 requires. Any others follow in their order.
func leafFirst(leaf *x509.Certificate, chain [][]byte) (ordered [][]byte) {
	rest, _ := x509.ParseCertificates(bytes.Join(chain, nil)) // isWhole has done the same.
	for next := slices.IndexFunc(rest, leaf.Equal); next >= 0; {
		last := rest[next]
		ordered = append(ordered, last.Raw)
		rest = slices.Delete(rest, next, next+1)
		next = slices.IndexFunc(rest, func(signer *x509.Certificate) bool { return last.CheckSignatureFrom(signer) == nil })
	}
	for _, other := range rest {
		ordered = append(ordered, other.Raw)
	}
	return ordered
}
