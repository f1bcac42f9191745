package app

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/issuerdiscovery/issuer-discovery/internal/token/tokensign"
)

// devAudience is that of the sample token.
const devAudience = "demo"

// devIssuer is the made-up cluster of serve --dev. No private key of it leaves memory.
type devIssuer struct {
	listener    net.Listener
	url         string
	certificate *tls.Certificate
	// dir is a temporary directory for the public key, the CA and the sample token.
	dir string
}

// newDevIssuer listens first, since the issuer's URL has the port, and the system may choose that.
func newDevIssuer(ctx context.Context, address string) (*devIssuer, error) {
	listener, err := listen(ctx, "listen-address", address)
	if err != nil {
		return nil, err
	}
	d := &devIssuer{listener: listener, url: "https://" + listener.Addr().String()}
	if err := d.generate(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *devIssuer) keyFile() string   { return filepath.Join(d.dir, "sa.pub") }
func (d *devIssuer) caFile() string    { return filepath.Join(d.dir, "ca.crt") }
func (d *devIssuer) tokenFile() string { return filepath.Join(d.dir, "token") }

func (d *devIssuer) close() {
	_ = d.listener.Close()
	_ = os.RemoveAll(d.dir)
}

func (d *devIssuer) generate() error {
	dir, err := os.MkdirTemp("", "issuer-discovery-dev-")
	if err != nil {
		return err
	}
	d.dir = dir
	if err := d.generateKeyAndToken(); err != nil {
		return err
	}
	return d.generateCertificate()
}

func (d *devIssuer) generateKeyAndToken() error {
	signer, err := tokensign.NewSigner()
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Key.Public())
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.keyFile(), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600); err != nil {
		return err
	}
	token, err := signer.Sign(tokensign.Token{
		Issuer:         d.url,
		Namespace:      "default",
		ServiceAccount: "demo",
		Audiences:      []string{devAudience},
		IssuedAt:       time.Now(),
		Lifetime:       24 * time.Hour,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(d.tokenFile(), []byte(token), 0o600)
}

func (d *devIssuer) generateCertificate() error {
	host, _, err := net.SplitHostPort(d.listener.Addr().String())
	if err != nil {
		return err
	}
	chain, key, err := certutil.GenerateSelfSignedCertKey(host, nil, []string{"localhost"})
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	d.certificate = &certificate
	// The chain is the serving certificate and then its CA.
	ca := &pem.Block{Type: certutil.CertificateBlockType, Bytes: certificate.Certificate[1]}
	return os.WriteFile(d.caFile(), pem.EncodeToMemory(ca), 0o600)
}
