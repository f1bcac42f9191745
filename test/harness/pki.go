package harness

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Key is a generated key pair.
type Key struct {
	crypto.Signer
	// ID is the kid that Kubernetes gives the key.
	ID string
	// PublicPEM is PKIX. PrivatePEM is PKCS#1 or SEC1, which kube-apiserver reads.
	PublicPEM, PrivatePEM []byte
}

// ECKey generates a P-256 key. Prefer it: RSA keys are slow to make.
func ECKey(t testing.TB) *Key {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	der, err := x509.MarshalECPrivateKey(private)
	check(t, err)
	return newKey(t, private, encodePEM("EC PRIVATE KEY", der))
}

// RSAKey generates a 2048-bit key.
func RSAKey(t testing.TB) *Key {
	t.Helper()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	return newKey(t, private, encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(private)))
}

func newKey(t testing.TB, private crypto.Signer, privatePEM []byte) *Key {
	t.Helper()
	der, err := x509.MarshalPKIXPublicKey(private.Public())
	check(t, err)
	sum := sha256.Sum256(der)
	return &Key{
		Signer:     private,
		ID:         base64.RawURLEncoding.EncodeToString(sum[:]),
		PublicPEM:  encodePEM("PUBLIC KEY", der),
		PrivatePEM: privatePEM,
	}
}

func encodePEM(label string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der})
}

// PublicPEM returns the content of a key file with the keys' public halves.
func PublicPEM(keys ...*Key) []byte {
	var content []byte
	for _, key := range keys {
		content = append(content, key.PublicPEM...)
	}
	return content
}

// KeyFile writes the keys' public halves to a new file, and returns its path.
func KeyFile(t testing.TB, keys ...*Key) string {
	t.Helper()
	return TempFile(t, "sa.pub", PublicPEM(keys...))
}

// CA is a certificate authority.
type CA struct {
	// PEM is its certificate, and File holds the same.
	PEM  []byte
	File string

	certificate *x509.Certificate
	key         *Key
}

// NewCA generates a CA.
func NewCA(t testing.TB) *CA {
	t.Helper()
	key := ECKey(t)
	template := certificateTemplate("test CA " + key.ID[:8])
	template.IsCA = true
	template.KeyUsage = x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key.Signer)
	check(t, err)
	ca := &CA{PEM: encodePEM("CERTIFICATE", der), key: key}
	ca.File = TempFile(t, "ca.crt", ca.PEM)
	ca.certificate, err = x509.ParseCertificate(der)
	check(t, err)
	return ca
}

func certificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(0, 0, 90),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

// Pool returns a pool that holds only the CA.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.certificate)
	return pool
}

// Certificate is a serving certificate and its key.
type Certificate struct {
	CertPEM, KeyPEM   []byte
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// Issue makes a serving certificate for the DNS names and IP addresses, or for loopback if none is given.
func (ca *CA) Issue(t testing.TB, names ...string) Certificate {
	t.Helper()
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1", "::1"}
	}
	template := certificateTemplate(names[0])
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key := ECKey(t)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.certificate, key.Public(), ca.key.Signer)
	check(t, err)
	c := Certificate{CertPEM: encodePEM("CERTIFICATE", der), KeyPEM: key.PrivatePEM}
	c.CertFile = TempFile(t, "tls.crt", c.CertPEM)
	c.KeyFile = TempFile(t, "tls.key", c.KeyPEM)
	c.TLS, err = tls.X509KeyPair(c.CertPEM, c.KeyPEM)
	check(t, err)
	return c
}

// Flags returns the flags that make issuer-discovery or kube-apiserver serve with the certificate.
func (c Certificate) Flags() []string {
	return []string{"--tls-cert-file=" + c.CertFile, "--tls-private-key-file=" + c.KeyFile}
}
