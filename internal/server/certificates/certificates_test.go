package certificates

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func filesOf(t *testing.T, chain, key []byte) Files {
	return Files{Cert: harness.TempFile(t, "tls.crt", chain), Key: harness.TempFile(t, "tls.key", key)}
}

func mustLoad(t *testing.T, files Files) *Certificate {
	t.Helper()
	c, err := Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFilesAsPeopleSaveThemGiveTheWholeChain(t *testing.T) {
	ca := harness.NewCA(t)
	pair := ca.Issue(t)
	crlf := func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")) }
	utf16 := func(order unicode.Endianness) func([]byte) []byte {
		return func(file []byte) []byte {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf(file))
			return encoded
		}
	}
	for name, save := range map[string]func([]byte) []byte{
		"CRLF":  crlf,
		"CR":    func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("\n"), []byte("\r")) },
		"a BOM": func(file []byte) []byte { return append([]byte("\uFEFF"), file...) },
		"an encrypted key after": func(file []byte) []byte {
			return append(file, "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n"...)
		},
		"indented":        func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("\n"), []byte("\n  ")) },
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"text around":     func(file []byte) []byte { return fmt.Appendf(nil, "Bag Attributes\n%s\nthe end\n", file) },
		"the key as well": func(file []byte) []byte { return slices.Concat(file, pair.KeyPEM) },
	} {
		t.Run(name, func(t *testing.T) {
			c := mustLoad(t, filesOf(t, slices.Concat(save(pair.CertPEM), save(ca.PEM)), save(pair.KeyPEM)))
			expect(t, "certificates", len(c.current.Load().Certificate), 2)
		})
	}
}

func TestAChainCutWithinAnyBlockIsRefused(t *testing.T) {
	ca := harness.NewCA(t)
	pair := ca.Issue(t)
	chain := bytes.TrimSpace(slices.Concat(pair.CertPEM, ca.PEM))
	files := filesOf(t, nil, pair.KeyPEM)
	for size := range len(chain) {
		// One cut in the base64 is like another.
		nearMarker := bytes.Contains(chain[max(0, size-3):min(size+20, len(chain))], []byte("-"))
		if size%100 != 0 && !nearMarker {
			continue
		}
		harness.ReplaceFile(t, files.Cert, chain[:size])
		_, err := Load(files)
		onlyLeaf := size == len(pair.CertPEM) || size == len(pair.CertPEM)-1
		expect(t, fmt.Sprintf("accepted at %d bytes", size), err == nil, onlyLeaf)
	}
}

func TestABadPairIsRefusedByNameWithoutShowingTheKey(t *testing.T) {
	ca := harness.NewCA(t)
	pair := ca.Issue(t)
	withoutLine := func(file []byte, n int) []byte {
		return slices.Concat(pair.CertPEM, bytes.Join(slices.Delete(bytes.SplitAfter(file, []byte("\n")), n, n+1), nil))
	}
	for name, files := range map[string]Files{
		"another's key":          filesOf(t, pair.CertPEM, harness.ECKey(t).PrivatePEM),
		"swapped":                filesOf(t, pair.KeyPEM, pair.CertPEM),
		"a truncated key":        filesOf(t, pair.CertPEM, pair.KeyPEM[:100]),
		"a lost BEGIN line":      filesOf(t, withoutLine(ca.PEM, 0), pair.KeyPEM),
		"a lost line of the CA":  filesOf(t, withoutLine(ca.PEM, 2), pair.KeyPEM),
		"the key in place of it": {Cert: pair.CertFile + ".missing", Key: string(pair.KeyPEM)},
	} {
		_, err := Load(files)
		if err == nil || !strings.Contains(err.Error(), files.Cert) || strings.Contains(err.Error(), string(pair.KeyPEM[40:80])) {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}

// following returns a certificate that is reloaded, and a function that replaces its files.
func following(t *testing.T, first harness.Certificate, log *strings.Builder) (*Certificate, func(harness.Certificate)) {
	c := mustLoad(t, filesOf(t, first.CertPEM, first.KeyPEM))
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go Set{c}.Run(ctx, slog.New(slog.NewTextHandler(log, nil)))
	return c, func(next harness.Certificate) {
		synctest.Wait()
		harness.ReplaceFile(t, c.files.Cert, next.CertPEM)
		harness.ReplaceFile(t, c.files.Key, next.KeyPEM)
		time.Sleep(5 * time.Second)
		synctest.Wait()
	}
}

func expectState(t *testing.T, c *Certificate, inUse harness.Certificate, problem string) {
	t.Helper()
	expect(t, "the right certificate is in use", c.current.Load().Leaf.Equal(inUse.TLS.Leaf), true)
	if got := fmt.Sprint(errors.Join(Set{c}.Problems()...)); !strings.Contains(got, problem) {
		t.Errorf("the problem is %q, not %q", got, problem)
	}
}

func TestAnExpiredCertificateIsReportedAndReplacesNoValidOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := harness.NewCA(t)
		expired := ca.Issue(t)
		time.Sleep(time.Until(expired.TLS.Leaf.NotAfter) + time.Second)
		valid := ca.Issue(t)
		var log strings.Builder
		c, replace := following(t, expired, &log)
		expectState(t, c, expired, "expired at")
		replace(valid)
		expectState(t, c, valid, "<nil>")
		replace(expired)
		expectState(t, c, valid, "expired at")
		expect(t, "errors logged", strings.Count(log.String(), "level=ERROR"), 2) // One at the start, and one for the refusal.
		replace(valid)
		expectState(t, c, valid, "<nil>")
	})
}

func TestACertificateOfTheFutureIsTakenWhenItsTimeComes(t *testing.T) {
	ca := harness.NewCA(t)
	var future harness.Certificate
	// Each bubble's clock starts at the same time.
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour + time.Minute)
		future = ca.Issue(t)
	})
	synctest.Test(t, func(t *testing.T) {
		present := ca.Issue(t)
		c, replace := following(t, present, &strings.Builder{})
		replace(future)
		expectState(t, c, present, "isn't valid until")
		time.Sleep(time.Minute)
		expectState(t, c, future, "<nil>")
	})
}

func TestAMissingFileKeepsTheOldCertificate(t *testing.T) {
	pair := harness.NewCA(t).Issue(t)
	c := mustLoad(t, Files{Cert: pair.CertFile, Key: pair.KeyFile})
	_ = os.Remove(pair.KeyFile)
	c.reload(slog.New(slog.DiscardHandler))
	expectState(t, c, pair, pair.KeyFile)
}

type dialledAt struct {
	net.Conn
	ip string
}

func (d dialledAt) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(d.ip)} }

func TestTheNameAskedForPicksTheCertificate(t *testing.T) {
	ca := harness.NewCA(t)
	var all Set
	for _, c := range []struct{ own, given string }{
		0: {"default.example shared.example exact.wild.example", ""},
		1: {"*.wild.example shared.example flag.example", ""},
		2: {"hidden.example", "Flag.Example *.flagged.example 127.0.0.2"},
	} {
		pair := ca.Issue(t, strings.Fields(c.own)...)
		all = append(all, mustLoad(t, Files{Cert: pair.CertFile, Key: pair.KeyFile, Names: strings.Fields(c.given)}))
	}
	for _, test := range []struct {
		name, ip string
		want     int
	}{
		{"unknown.example", "127.0.0.2", 0}, {"", "127.0.0.1", 0}, {"", "127.0.0.2", 2},
		{"A.Wild.example", "", 1}, {"wild.example", "", 0}, {"a.b.wild.example", "", 0}, {"exact.wild.example", "", 0},
		{"shared.example", "", 1}, {"flag.example", "", 2}, {"a.flagged.example", "", 2}, {"hidden.example", "", 0},
	} {
		picked, _ := all.GetCertificate(&tls.ClientHelloInfo{ServerName: test.name, Conn: dialledAt{ip: test.ip}})
		expect(t, test.name+" at "+test.ip, slices.IndexFunc(all, func(c *Certificate) bool { return c.current.Load() == picked }), test.want)
	}
}
