package input

import (
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile"
)

// ReadCertPool reads every certificate of a PEM bundle, or names the one that it can't. No path gives nil: the
// system's roots.
func ReadCertPool(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := ReadText(path, MaxDocument)
	if err != nil {
		return nil, err
	}
	clean, err := pemfile.CleanBundle(data)
	if errors.Is(err, pemfile.ErrNoCertificate) {
		return nil, fmt.Errorf("%s: %w; give the CA's certificate file", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(clean)
	return pool, nil
}
