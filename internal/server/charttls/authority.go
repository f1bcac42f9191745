package charttls

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

const (
	caLifetime = 3650 * 24 * time.Hour
	// clockSkew is how far another machine's clock may be behind.
	clockSkew = time.Hour
)

// secretData is the content of a TLS Secret.
type secretData map[string][]byte

func (d secretData) pair() (tls.Certificate, error) {
	return tls.X509KeyPair(d[corev1.TLSCertKey], d[corev1.TLSPrivateKeyKey])
}

// authority is a CA that can sign.
type authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
}

func newAuthority(name string, now time.Time) (secretData, error) {
	return newPair(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	})
}

func parseAuthority(data secretData, now time.Time) (authority, error) {
	pair, err := data.pair()
	switch {
	case err != nil:
		return authority{}, err
	case !pair.Leaf.IsCA:
		return authority{}, errors.New("its certificate is not a CA's")
	case now.After(pair.Leaf.NotAfter):
		return authority{}, fmt.Errorf("it expired at %s", timestamp.Format(pair.Leaf.NotAfter))
	}
	return authority{pair.Leaf, pair.PrivateKey}, nil
}

func (ca authority) certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.certificate.Raw})
}

// certify returns the serving pair that it is given if that is good for the names, and otherwise a new one.
func (ca authority) certify(current secretData, commonName string, dnsNames []string, now time.Time) (secretData, error) {
	// Traefik reads the CA from the Secret.
	withCA := secretData{caKey: ca.certificatePEM()}
	names := sets.New(dnsNames...)
	if pair, err := current.pair(); err == nil && pair.Leaf.CheckSignatureFrom(ca.certificate) == nil {
		had := sets.New(pair.Leaf.DNSNames...)
		if had.IsSuperset(names) && now.Before(pair.Leaf.NotAfter) {
			return merged(current, withCA), nil
		}
		names = names.Union(had)
	}
	issued, err := newPair(&ca, &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		DNSNames:              sets.List(names),
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              ca.certificate.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	})
	if err != nil {
		return nil, err
	}
	return merged(issued, withCA), nil
}

// newPair makes a key and its certificate, which signs itself if signer is nil.
func newPair(signer *authority, template *x509.Certificate) (secretData, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if signer == nil {
		signer = &authority{template, key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	if err != nil {
		return nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return secretData{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}, nil
}
