package doctor

import (
	"crypto/rand"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

type certified struct {
	*x509.Certificate
	key *harness.Key
}

// certify makes a certificate for loopback, valid between two offsets from now. A nil parent self-signs.
func certify(t *testing.T, parent *certified, name string, from, until time.Duration, changes ...func(*x509.Certificate)) *certified {
	made := &certified{key: harness.ECKey(t), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until),
		IsCA: name != "leaf", BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}}
	for _, change := range changes {
		change(made.Certificate)
	}
	if parent == nil {
		parent = made
	}
	der, err := x509.CreateCertificate(rand.Reader, made.Certificate, parent.Certificate, made.key.Public(), parent.key.Signer)
	if err == nil {
		made.Certificate, err = x509.ParseCertificate(der)
	}
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestEachFaultOfTheCertificateHasItsFinding(t *testing.T) {
	const day = 24 * time.Hour
	root := certify(t, nil, "root", -900*day, 900*day)
	middle := certify(t, root, "middle", -900*day, 900*day)
	leaf := certify(t, middle, "leaf", -day, 90*day)
	misnamed := func(c *x509.Certificate) {
		c.IPAddresses = nil
		c.DNSNames = []string{"other.example"}
	}
	forClients := func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }
	serving := func(trusted *certified, sent ...*certified) func(*patient) {
		return func(p *patient) {
			chain := tls.Certificate{PrivateKey: sent[0].key.Signer}
			for _, certificate := range sent {
				chain.Certificate = append(chain.Certificate, certificate.Raw)
			}
			p.config = relyingparty.Config{Issuer: fakeissuer.Start(p.t, chain, p.key).URL, Roots: x509.NewCertPool()}
			p.config.Roots.AddCert(trusted.Certificate)
		}
	}
	runTable(t,
		row("a whole chain", serving(root, leaf, middle), "ok certificate: trusted"),
		row("no intermediate", serving(root, leaf), "fail certificate: the chain is incomplete", "ok connection: "),
		row("an intermediate known only here", serving(middle, leaf), "warn certificate: the chain is incomplete"),
		row("an unknown root", serving(certify(t, nil, "other", -day, day), leaf, middle), `fail certificate: unknown CA "CN=root"`),
		row("self-signed", serving(root, certify(t, nil, "leaf", -day, day)), "fail certificate: self-signed"),
		row("another name", serving(root, certify(t, root, "leaf", -day, day, misnamed)), `fail certificate: but for ["other.example"]`),
		row("expired and misnamed", serving(root, certify(t, root, "leaf", -9*day, -day, misnamed)),
			"fail certificate: expired at", "fail certificate: other.example"),
		row("not valid yet", serving(root, certify(t, root, "leaf", day, 9*day)), "fail certificate: not valid until"),
		row("near its end", serving(root, certify(t, root, "leaf", -87*day, 3*day)), "warn certificate: expires soon"),
		row("short-lived and new", serving(root, certify(t, root, "leaf", -time.Hour, day)), "ok certificate: "),
		row("not for servers", serving(root, certify(t, root, "leaf", -day, day, forClients)), "fail certificate: key usage"),
		row("aws's thumbprint is of the last one sent", func(p *patient) {
			serving(root, leaf, middle)(p)
			p.parties("aws")
		}, fmt.Sprintf("ok aws: %x", sha1.Sum(middle.Raw)), "fail aws: private", "fail jwks_uri: private", "warn aws: "),
	)
}
