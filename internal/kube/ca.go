package kube

import (
	"crypto/x509"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
)

// repairedCAs makes up for client-go, which skips a certificate that is indented or follows a byte order mark. It returns the
// CAData to use in place of a bundle, or nil to use the bundle as it is.
//
// Damage is an error only if client-go would find no certificate at all. A cluster that works with kubectl must work here, and
// a CA that is left out can only make a connection fail.
func repairedCAs(bundle []byte) ([]byte, error) {
	read := poolOf(bundle)
	clean, err := cleanBundle(bundle)
	switch {
	case err != nil && read.Equal(x509.NewCertPool()):
		return nil, err
	case err != nil, read.Equal(poolOf(clean)):
		return nil, nil
	}
	return clean, nil
}

func cleanBundle(bundle []byte) ([]byte, error) {
	text, err := input.Decode(bundle)
	if err != nil {
		return nil, err
	}
	return pemfile.CleanBundle(text)
}

// poolOf reads a bundle as client-go does.
func poolOf(bundle []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(bundle)
	return pool
}
