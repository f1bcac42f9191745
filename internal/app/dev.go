package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/server"
	"github.com/issuerdiscovery/issuer-discovery/internal/server/certificates"
)

// DevServer says how to try a running serve --dev.
type DevServer struct {
	IssuerURL string
	// CAFile verifies the server. TokenFile has a sample token, which is for Audience.
	CAFile    string
	TokenFile string
	Audience  string

	AdminAddress string
	// ReviewURL is the /auth endpoint of the first policy. It is empty if there are no reviews.
	ReviewURL string
}

// completeDev opens the server to all, turns reviews on, and puts each address without a host on loopback.
func (o *ServeOptions) completeDev() {
	if !o.Given.Has("authorization-mode") {
		o.AuthorizationMode = ModeAlwaysAllow
	}
	o.ListenAddress = defaultToLoopback(o.ListenAddress)
	o.AdminAddress = defaultToLoopback(o.AdminAddress)
	o.ReviewAddress = defaultToLoopback(cmp.Or(o.ReviewAddress, ":0"))
}

func defaultToLoopback(address string) string {
	host, port, err := net.SplitHostPort(address)
	if err == nil && (host == "" || host == "localhost") {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

// checkDev keeps the made-up key on loopback and away from real issuers.
func (o *ServeOptions) checkDev() error {
	var errs []error
	for _, name := range []string{
		"service-account-issuer", "service-account-jwks-uri", "external-address", "service-account-key-file", "from-apiserver",
		"from-jwks-url", "jwks-certificate-authority", "config", "state-dir", "state-namespace", "kubeconfig", "context",
		"tls-cert-file", "tls-private-key-file", "tls-sni-cert-key", "insecure-http", "api-audiences",
		"acme-cache-dir", "acme-accept-terms", "acme-email", "acme-directory-url", "acme-certificate-authority",
	} {
		if o.Given.Has(name) {
			errs = append(errs, fmt.Errorf("--%s: can't be used with --dev, which makes up its own issuer; remove one of them", name))
		}
	}
	if o.usesRBAC() {
		errs = append(errs, errors.New("--authorization-mode: --dev is open to all; remove one of them"))
	}
	for _, flag := range o.addresses() {
		errs = append(errs, checkLoopback(flag))
	}
	return errors.Join(errs...)
}

func checkLoopback(flag addressFlag) error {
	host, port, err := net.SplitHostPort(flag.address)
	if err != nil {
		return nil //nolint:nilerr // checkAddresses reports it.
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() {
		return fmt.Errorf("--%s: %q is not on loopback, as --dev requires; use 127.0.0.1:%s", flag.name, flag.address, port)
	}
	return nil
}

// setUpDev makes up what flags would otherwise give: the issuer, its key, the certificate and a policy.
func (s *Server) setUpDev(ctx context.Context) error {
	dev, err := newDevIssuer(ctx, s.options.ListenAddress)
	if err != nil {
		return err
	}
	s.dev = dev
	issuer := s.fleet.providers.flagIssuer
	issuer.URLs = []issuerurl.Address{issuerurl.Address(dev.url)}
	issuer.Sources = []config.Source{{File: dev.keyFile()}}
	s.tls.files = certificates.Set{certificates.Fixed(dev.certificate)}
	if s.policies.file == nil {
		s.policies.list = []config.Policy{{
			Name:      devAudience,
			Audiences: []string{devAudience},
			Allow:     []config.PolicyRule{{Namespace: "default", ServiceAccount: config.Any}},
		}}
	}
	return nil
}

func (s *Server) reportDevStarted(started server.Config) {
	running := DevServer{
		IssuerURL:    s.dev.url,
		CAFile:       s.dev.caFile(),
		TokenFile:    s.dev.tokenFile(),
		Audience:     devAudience,
		AdminAddress: started.Admin.Addr().String(),
	}
	if started.ReviewListener != nil && len(s.policies.list) > 0 {
		running.ReviewURL = fmt.Sprintf("https://%s/policies/%s/auth", started.ReviewListener.Addr(), s.policies.list[0].Name)
	}
	s.options.DevStarted(running)
}
