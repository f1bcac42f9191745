package integration

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

const (
	tlsHost         = "oidc.example.com"
	tlsKeysURL      = "https://" + tlsHost + route.JWKSPath
	tlsExpiryMetric = "issuer_discovery_serving_certificate_expiry_timestamp_seconds"
)

func tlsServe(t *testing.T, flags ...string) *harness.Server {
	t.Helper()
	return harness.Serve(t, append(flags, "--authorization-mode=AlwaysAllow",
		"--service-account-issuer=https://"+tlsHost, "--service-account-key-file="+harness.KeyFile(t, harness.ECKey(t)))...)
}

// tlsPresents compares the certificate itself, so that it needn't be valid for the name.
func tlsPresents(server *harness.Server, name string, want harness.Certificate) error {
	conn, err := tls.Dial("tcp", server.Address, &tls.Config{ServerName: name, InsecureSkipVerify: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	if got := conn.ConnectionState().PeerCertificates[0]; !got.Equal(want.TLS.Leaf) {
		return fmt.Errorf("%q gets another certificate, for %q", name, got.DNSNames)
	}
	return nil
}

func tlsCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTLS12AndUpIsSpoken(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	// With this, Go's own default would let TLS 1.0 in.
	server := harness.Command{
		Env: []string{"GODEBUG=tls10server=1"},
		Args: append(append([]string{"serve"}, ca.Issue(t).Flags()...), "--authorization-mode=AlwaysAllow",
			"--service-account-issuer=https://"+tlsHost, "--service-account-key-file="+harness.KeyFile(t, harness.ECKey(t))),
	}.Listen(t)
	accepted := map[uint16]bool{tls.VersionTLS10: false, tls.VersionTLS11: false, tls.VersionTLS12: true, tls.VersionTLS13: true}
	for version, want := range accepted {
		for _, protocol := range []string{"http/1.1", "h2"} {
			config := &tls.Config{RootCAs: ca.Pool(), MinVersion: version, MaxVersion: version, NextProtos: []string{protocol}}
			conn, err := tls.Dial("tcp", server.Address, config)
			if (err == nil) != want || want && conn.ConnectionState().NegotiatedProtocol != protocol {
				t.Errorf("%s with %s: %v", tls.VersionName(version), protocol, err)
			}
			if err == nil {
				_ = conn.Close()
			}
		}
	}
}

func TestTheCertificateIsReloadedHoweverItIsReplaced(t *testing.T) {
	t.Parallel()
	writeEach := func(write func(t testing.TB, path string, content []byte)) func(*testing.T, string, harness.Certificate) {
		return func(t *testing.T, dir string, pair harness.Certificate) {
			write(t, filepath.Join(dir, "tls.key"), pair.KeyPEM)
			write(t, filepath.Join(dir, "tls.crt"), pair.CertPEM)
		}
	}
	inPlace := writeEach(func(t testing.TB, path string, content []byte) {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	})
	for name, install := range map[string]func(t *testing.T, dir string, pair harness.Certificate){
		"in place":  inPlace,
		"by rename": writeEach(harness.ReplaceFile),
		"by PowerShell": writeEach(func(t testing.TB, path string, content []byte) {
			withCRLF := bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(withCRLF)
			harness.ReplaceFile(t, path, encoded)
		}),
		"by the kubelet": func(t *testing.T, dir string, pair harness.Certificate) {
			data, err := os.MkdirTemp(dir, "..")
			tlsCheck(t, err)
			inPlace(t, data, pair)
			tlsCheck(t, os.Symlink(filepath.Base(data), filepath.Join(dir, "..data_tmp")))
			tlsCheck(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
			for _, file := range []string{"tls.crt", "tls.key"} {
				_ = os.Symlink(filepath.Join("..data", file), filepath.Join(dir, file)) // It is there after the first time.
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ca := harness.NewCA(t)
			dir := t.TempDir()
			install(t, dir, ca.Issue(t, tlsHost))
			server := tlsServe(t, "--tls-cert-file="+filepath.Join(dir, "tls.crt"), "--tls-private-key-file="+filepath.Join(dir, "tls.key"))
			for range 2 {
				next := ca.Issue(t, tlsHost)
				install(t, dir, next)
				server.Await(t, "the new certificate", func() error {
					tlsCheck(t, harness.Expect(http.StatusOK, ca.Client(server.Address), tlsKeysURL))
					return tlsPresents(server, tlsHost, next)
				})
			}
		})
	}
}

func TestABadNewPairKeepsTheOldAndIsReported(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	old := ca.Issue(t, tlsHost)
	next := ca.Issue(t, tlsHost)
	server := tlsServe(t, old.Flags()...)
	for _, bad := range []struct {
		chain []byte
		cause string
	}{
		{nil, "failed to find any PEM data"},
		{append(bytes.Clone(old.CertPEM), ca.PEM[:200]...), "truncated or corrupt"},
		// Its key is yet to come.
		{next.CertPEM, "does not match"},
	} {
		harness.ReplaceFile(t, old.CertFile, bad.chain)
		server.WaitForLog(t, bad.cause)
		expectParts(t, server.Admin(t, "/status").Body, bad.cause, old.CertFile, "the old one stays in use")
		tlsCheck(t, tlsPresents(server, tlsHost, old))
		awaitAdminText(t, server, "/readyz", http.StatusOK, "ok")
	}
	harness.ReplaceFile(t, old.KeyFile, next.KeyPEM)
	server.WaitForLog(t, "certificate reloaded")
	tlsCheck(t, tlsPresents(server, tlsHost, next))
	if report := server.Admin(t, "/status").Body; strings.Contains(report, "problems") {
		t.Errorf("/status still says %s", report)
	}
}

func TestSNIPairsAreServedByNameAndReloaded(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	standard := ca.Issue(t, tlsHost)
	wild := ca.Issue(t, "*.wild.example")
	named := ca.Issue(t, "own.example")
	server := tlsServe(t, append(standard.Flags(), "--tls-sni-cert-key="+wild.CertFile+","+wild.KeyFile,
		"--tls-sni-cert-key="+named.CertFile+","+named.KeyFile+":a.wild.example,*.given.example")...)
	for name, want := range map[string]harness.Certificate{
		"": standard, tlsHost: standard, "own.example": standard, "b.wild.example": wild, "a.wild.example": named, "a.given.example": named,
	} {
		tlsCheck(t, tlsPresents(server, name, want))
	}
	renamed := ca.Issue(t, "*.tame.example")
	harness.ReplaceFile(t, wild.CertFile, renamed.CertPEM)
	harness.ReplaceFile(t, wild.KeyFile, renamed.KeyPEM)
	server.Await(t, "the new name", func() error { return tlsPresents(server, "a.tame.example", renamed) })
	tlsCheck(t, tlsPresents(server, "b.wild.example", standard))
}

func TestTheExpiryMetricFollowsTheFirstCertificateToExpire(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	first := ca.Issue(t, "first.example")
	later := first
	harness.Eventually(t, "a certificate that expires later", func() error {
		later = ca.Issue(t)
		if later.TLS.Leaf.NotAfter.Equal(first.TLS.Leaf.NotAfter) {
			return fmt.Errorf("it expires at %s too", later.TLS.Leaf.NotAfter)
		}
		return nil
	})
	server := tlsServe(t, append(later.Flags(), "--tls-sni-cert-key="+first.CertFile+","+first.KeyFile)...)
	expectExpiry := func(want harness.Certificate) {
		t.Helper()
		if got := int64(server.Metric(t, tlsExpiryMetric)); got != want.TLS.Leaf.NotAfter.Unix() {
			t.Errorf("the expiry is %d, not %d", got, want.TLS.Leaf.NotAfter.Unix())
		}
	}
	expectExpiry(first)
	harness.ReplaceFile(t, first.CertFile, later.CertPEM)
	harness.ReplaceFile(t, first.KeyFile, later.KeyPEM)
	server.WaitForLog(t, "certificate reloaded")
	expectExpiry(later)
}

func TestInsecureHTTPServesWithNoCertificate(t *testing.T) {
	t.Parallel()
	server := tlsServe(t, "--insecure-http")
	tlsCheck(t, harness.Expect(http.StatusOK, harness.NewCA(t).Client(server.Address), "http://"+tlsHost+route.JWKSPath))
	if strings.Contains(server.Admin(t, "/metrics").Body, tlsExpiryMetric) {
		t.Error("an expiry is reported, and would raise an alert")
	}
}
