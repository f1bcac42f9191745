package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/token/tokensign"
)

// devAudience is that of the sample token.
const devAudience = "demo"

// devIssuer is the made-up cluster of serve --dev. Neither private key leaves memory.
type devIssuer struct {
	URL         string
	Certificate *tls.Certificate
	// The paths of the public key, the self-signed certificate and the sample token.
	KeyFile, CAFile, TokenFile string
}

// newDevIssuer makes an issuer at a loopback address, with its files in dir.
func newDevIssuer(dir string, address *net.TCPAddr) (*devIssuer, error) {
	issuer := &devIssuer{
		URL:     "https://" + address.String(),
		KeyFile: filepath.Join(dir, "sa.pub"), CAFile: filepath.Join(dir, "ca.crt"), TokenFile: filepath.Join(dir, "token"),
	}
	signer, err := tokensign.NewSigner()
	if err != nil {
		return nil, err
	}
	public, publicErr := x509.MarshalPKIXPublicKey(signer.Key.Public())
	token, tokenErr := signer.Sign(tokensign.Token{
		Issuer:         issuer.URL,
		Namespace:      "default",
		ServiceAccount: "demo",
		Audiences:      []string{devAudience},
		IssuedAt:       time.Now(),
		Lifetime:       24 * time.Hour,
	})
	issuer.Certificate, err = selfSigned(address.IP)
	err = errors.Join(err, publicErr, tokenErr)
	if err != nil {
		return nil, err
	}
	return issuer, errors.Join(
		os.WriteFile(issuer.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600),
		os.WriteFile(issuer.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate.Leaf.Raw}), 0o600),
		os.WriteFile(issuer.TokenFile, []byte(token), 0o600),
	)
}

func selfSigned(ip net.IP) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "issuer-discovery --dev"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{ip},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 3, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:        true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
