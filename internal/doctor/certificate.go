package doctor

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
)

const fixChain = "have the server send its certificate followed by every intermediate one"

// checkCertificate reports on a certificate that was accepted.
func (e *exam) checkCertificate(address *url.URL, state *tls.ConnectionState) {
	before := e.faults()
	chain := state.VerifiedChains[0]
	soonest := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	expiry := timestamp.Format(soonest.NotAfter)
	// Two weeks' notice would always warn of a short-lived certificate, which is renewed with a third of its life left.
	notice := min(14*24*time.Hour, soonest.NotAfter.Sub(soonest.NotBefore)/4)
	if soonest.NotAfter.Sub(e.now) < notice {
		e.warn("certificate", "renew it", "%s expires soon, at %s", certificateName(soonest), expiry)
	}
	// This machine may hold an intermediate that relying parties lack.
	needsIntermediate := len(chain) > 1 && !selfIssued(chain[1])
	if needsIntermediate && len(state.PeerCertificates) == 1 {
		e.warn("certificate", fixChain,
			"the chain is incomplete: %s is trusted here, but %s doesn't send it", certificateName(chain[1]), address.Host)
	}
	if e.faults() == before {
		e.ok("certificate", "trusted, and valid for %s until %s", address.Hostname(), expiry)
	}
}

// explainCertificate reports each fault of a refused certificate, where the handshake names only one.
func (e *exam) explainCertificate(address *url.URL, refused *tls.CertificateVerificationError) {
	before := e.faults()
	sent := refused.UnverifiedCertificates
	leaf := sent[0]
	for _, certificate := range sent {
		if e.now.After(certificate.NotAfter) {
			e.fail("certificate", "renew it", "%s expired at %s", certificateName(certificate), timestamp.Format(certificate.NotAfter))
		} else if e.now.Before(certificate.NotBefore) {
			e.fail("certificate", "check this machine's clock and the CA's",
				"%s is not valid until %s", certificateName(certificate), timestamp.Format(certificate.NotBefore))
		}
	}
	inDate := e.faults() == before
	if leaf.VerifyHostname(address.Hostname()) != nil {
		names := slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		e.fail("certificate", "add the name to the certificate's subject alternative names",
			"it is not for %s, but for %.100q", address.Hostname(), names)
	}
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](verifyChain(sent, e.Client.Config().Roots))
	if unknownCA && inDate {
		e.explainChain(sent)
	}
	if e.faults() == before {
		e.fail("certificate", "replace it with a valid server certificate", "%v", refused.Err)
	}
}

// explainChain reports why the certificates lead to no trusted root.
func (e *exam) explainChain(sent []*x509.Certificate) {
	const fixRoot = "if the CA is private, give it with --certificate-authority, and to every relying party"
	last := sent[len(sent)-1]
	switch {
	case len(sent) == 1 && selfIssued(last):
		e.fail("certificate", "get one from a CA that relying parties trust, or give this one with --certificate-authority", "it is self-signed")
	case len(sent) == 1:
		e.fail("certificate", fixChain+"; "+fixRoot,
			"it comes alone, from the unknown CA %.200q: the chain is incomplete, or the CA is private", last.Issuer.String())
	default:
		e.fail("certificate", fixRoot+"; otherwise "+fixChain, "its chain ends at the unknown CA %.200q", last.Issuer.String())
	}
}

// verifyChain checks that the certificates lead to one of the roots, whatever host they are for. Nil roots are the system's.
func verifyChain(sent []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range sent[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := sent[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}

func selfIssued(certificate *x509.Certificate) bool {
	return bytes.Equal(certificate.RawIssuer, certificate.RawSubject)
}

func certificateName(certificate *x509.Certificate) string {
	if subject := certificate.Subject.String(); subject != "" {
		return "the certificate " + subject
	}
	return "the certificate"
}
