package kube

import (
	"crypto/x509"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
)

// repairedCAs makes up for client-go, which skips a certificate that is damaged, is indented or follows a byte order mark.
// It returns the CAData to use in place of a bundle, or nil if client-go reads all of the bundle as it is.
func repairedCAs(bundle []byte) ([]byte, error) {
	text, err := input.Decode(bundle)
	if err != nil {
		return nil, err
	}
	clean, err := pemfile.CleanBundle(text)
	if err != nil {
		return nil, err
	}
	if poolOf(bundle).Equal(poolOf(clean)) {
		return nil, nil
	}
	return clean, nil
}

// poolOf reads a bundle as client-go does.
func poolOf(bundle []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(bundle)
	return pool
}
