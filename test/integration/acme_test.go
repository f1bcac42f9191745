package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// These resolve to loopback in the tests' namespace.
const acmeBlue, acmeGreen, acmeKeys = "blue.acme.example.com", "green.acme.example.com", "keys.acme.example.com"

// pebble is an ACME CA that validates at one address, which is the server's.
type pebble struct {
	*harness.Process
	// port is the colon and the number of that address.
	port  string
	flags []string
	// directory is the address of its API, whose certificate is signed by apiCA.
	directory string
	apiCA     *harness.CA
	// root signs what it issues.
	root *harness.CA
}

func startPebble(t *testing.T, lifetimeSeconds int, settings ...string) pebble {
	harness.NeedIsolation(t)
	ca := harness.NewCA(t)
	directory := harness.FreeAddress(t)
	management := harness.FreeAddress(t)
	server := harness.FreeAddress(t)
	_, port, _ := net.SplitHostPort(server)
	certificate := ca.Issue(t)
	config := fmt.Appendf(nil, `{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q, `+
		`"tlsPort": %s, "certificateValidityPeriod": %d%s}}`,
		directory, management, certificate.CertFile, certificate.KeyFile, port, lifetimeSeconds,
		strings.Join(append([]string{""}, settings...), ", "))
	p := pebble{directory: directory, apiCA: ca, port: ":" + port, flags: []string{
		"--authorization-mode=AlwaysAllow", "--listen-address=" + server, "--acme-accept-terms",
		"--acme-email=ops@example.com", "--acme-cache-dir=" + t.TempDir(),
		"--acme-directory-url=https://" + directory + "/dir", "--acme-certificate-authority=" + ca.File,
	}}
	configFile := harness.TempFile(t, "pebble.json", config)
	p.Process = harness.Command{
		Path: harness.Program(t, "pebble"),
		Args: []string{"-config", configFile},
		Env:  []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0"},
	}.Start(t)
	p.Await(t, "Pebble to listen", func() error { return harness.Expect(http.StatusOK, ca.ClientFor(nil), "https://"+directory+"/dir") })
	p.Await(t, "its root", func() error {
		return harness.Expect(http.StatusOK, ca.ClientFor(nil), "https://"+management+"/roots/0")
	})
	root := []byte(harness.Get(t, ca.ClientFor(nil), "https://"+management+"/roots/0").Body)
	p.root = &harness.CA{PEM: root, File: harness.TempFile(t, "root.crt", root)}
	return p
}

func (p pebble) orders() int { return strings.Count(p.Stdout(), "Added order") }

func (p pebble) handshake(host string) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.root.PEM)
	conn, err := tls.Dial("tcp", "127.0.0.1"+p.port, &tls.Config{RootCAs: roots, ServerName: host})
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], conn.Close()
}

func (p pebble) awaitCertificate(t *testing.T, host string) (leaf *x509.Certificate) {
	t.Helper()
	harness.Eventually(t, "a certificate for "+host, func() (err error) {
		leaf, err = p.handshake(host)
		return err
	})
	return leaf
}

func TestACMEOrdersOnceForEachHostOfAFleetAndForNoOtherName(t *testing.T) {
	t.Parallel()
	ca := startPebble(t, 90*24*3600)
	keyFile := harness.KeyFile(t, harness.ECKey(t))
	entry := func(host, more string) string {
		return fmt.Sprintf("url: 'https://%s%s', sources: [{file: {path: %q}}]%s", host, ca.port, keyFile, more)
	}
	blue := entry(acmeBlue, ", jwksURI: 'https://"+acmeKeys+ca.port+"/keys', hosts: [alias.example.com]")
	config := harness.TempFile(t, "fleet.yaml", publishConfiguration(blue, entry("oidc.identity.svc", ""), entry("filed.example.com", "")))
	filed := harness.NewCA(t)
	pair := filed.Issue(t, "filed.example.com")
	server := harness.Serve(t, append(ca.flags, "--config="+config, "--tls-sni-cert-key="+pair.CertFile+","+pair.KeyFile)...)
	first := ca.awaitCertificate(t, acmeBlue)
	ca.awaitCertificate(t, acmeKeys)
	expectPrinted(t, harness.Run(t, "doctor", "https://"+acmeBlue+ca.port, "--certificate-authority="+ca.root.File), 0, "0 failures")
	rbacCheck(t, harness.Expect(http.StatusOK, filed.Client(server.Address), "https://filed.example.com/openid/v1/jwks"))
	for _, other := range []string{acmeGreen, "alias.example.com", "oidc.identity.svc"} {
		if _, err := ca.handshake(other); err == nil {
			t.Errorf("%s has a certificate", other)
		}
	}

	server.Restart(t)
	if again, err := ca.handshake(acmeBlue); err != nil || !again.Equal(first) {
		t.Errorf("after a restart there is another certificate, or %v", err)
	}
	// The second name doesn't resolve, so Pebble's validation of it fails.
	harness.ReplaceFile(t, config, publishConfiguration(entry(acmeGreen, ""), entry("nowhere.example.com", "")))
	ca.awaitCertificate(t, acmeGreen)
	awaitPublishAdmin(t, server, "/status", "the order for nowhere.example.com failed", true)
	// A removed issuer is to answer with no keys, which takes a certificate.
	if _, err := ca.handshake(acmeBlue); err != nil || ca.orders() != 4 {
		t.Errorf("a removed issuer's host gives %v, and there were %d orders:\n%s", err, ca.orders(), ca.Stdout())
	}
}

func TestACMERenewsAndKeepsItsCertificateWhileTheCAIsDown(t *testing.T) {
	t.Parallel()
	ca := startPebble(t, 30)
	server := harness.Serve(t, append(ca.flags, "--service-account-issuer=https://"+acmeBlue+ca.port, publishKeyFlag(t, harness.ECKey(t)))...)
	first := ca.awaitCertificate(t, acmeBlue)
	var renewed *x509.Certificate
	server.Await(t, "a renewal", func() (err error) {
		renewed, err = ca.handshake(acmeBlue)
		if err == nil && renewed.Equal(first) {
			return fmt.Errorf("the certificate still ends at %v", first.NotAfter)
		}
		return err
	})
	ca.Kill()
	awaitPublishAdmin(t, server, "/status", "connection refused", true)
	if got := server.Metric(t, "issuer_discovery_serving_certificate_expiry_timestamp_seconds"); int64(got) != renewed.NotAfter.Unix() {
		t.Errorf("the metric says %v, and the certificate ends at %v", got, renewed.NotAfter)
	}
}

func TestACMEFlagsAreChecked(t *testing.T) {
	t.Parallel()
	flags := []string{
		"serve", "--authorization-mode=AlwaysAllow", "--service-account-issuer=" + harness.Issuer, publishKeyFlag(t, harness.ECKey(t)),
	}
	expectPrinted(t, harness.Run(t, append(flags, "--acme-cache-dir="+t.TempDir(), "--acme-email=ops", "--insecure-http")...), 2,
		"--acme-accept-terms: is required", "--acme-email", "is a public host name", "--insecure-http")
	expectPrinted(t, harness.Run(t, append(flags, "--acme-accept-terms", "--insecure-http")...), 2, "needs a directory in --acme-cache-dir")
	flags = append(flags, "--acme-cache-dir="+t.TempDir())
	expectPrinted(t, harness.Run(t, append(flags, "--acme-eab-key-id=ops")...), 2, "only one is given")
	got := harness.Run(t, append(flags, "--acme-eab-key-id=ops", "--acme-eab-hmac-key-file="+eabKey)...)
	expectPrinted(t, got, 2, "not the key itself")
	if strings.Contains(got.Stderr, eabKey) {
		t.Errorf("the key is repeated: %s", got.Stderr)
	}
}
