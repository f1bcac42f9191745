package fetch

import (
	"compress/gzip"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func fetchFrom(t *testing.T, handler http.HandlerFunc) (Response, error) {
	server := httptest.NewTLSServer(handler)
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return Get(t.Context(), Transport(roots), server.URL+"?secret")
}

func TestDocumentAtTheLimitIsReturned(t *testing.T) {
	got, err := fetchFrom(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Asked-For", r.Header.Get("Accept"))
		_, _ = w.Write(make([]byte, 1<<20))
	})
	if err != nil || len(got.Body) != 1<<20 || !strings.Contains(got.Header.Get("Asked-For"), "application/jwk-set+json") {
		t.Errorf("got %d bytes, %v, %v", len(got.Body), got.Header, err)
	}
}

func TestJSONIsReturnedWhateverItsContentEncodingClaims(t *testing.T) {
	got, err := fetchFrom(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "utf-8")
		_, _ = io.WriteString(w, "{}")
	})
	if err != nil || string(got.Body) != "{}" {
		t.Errorf("got %q, %v", got.Body, err)
	}
}

func TestFaultIsNamedWithoutTheAddress(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"a byte too long": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20+1)) }, "limit of 1 MiB"},
		"long once unpacked": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			_, _ = packed.Write(make([]byte, 2<<20))
			_ = packed.Close()
		}, "limit of 1 MiB"},
		"in Brotli": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, "\x0b\x05\x80"+`{"keys":[]}`+"\x03")
		}, `the Content-Encoding "br", which wasn't asked for`},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") }, "unexpected EOF"},
		"long headers": {
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Long", strings.Repeat("x", 65<<10)) },
			"exceeded 65536 bytes",
		},
		"a redirect": {http.RedirectHandler("/?secret", http.StatusFound).ServeHTTP, "answered 302 Found; redirects are not followed"},
		"no content": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }, "answered 204"},
	} {
		got, err := fetchFrom(t, c.handler)
		if message := fmt.Sprint(err); got.Body != nil || !strings.Contains(message, c.want) || strings.Contains(message, "secret") {
			t.Errorf("%s gave %v, want %q", name, err, c.want)
		}
	}
	if _, err := Get(t.Context(), Transport(nil), "https://127.0.0.1:port?secret"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a bad address gave %v", err)
	}
}

func TestRefusalCarriesItsCodeAndHeaders(t *testing.T) {
	_, err := fetchFrom(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
	})
	status, ok := errors.AsType[*StatusError](err)
	if !ok || status.Code != http.StatusUnauthorized || status.Header.Get("WWW-Authenticate") != "Bearer" {
		t.Errorf("got %#v", err)
	}
}

func TestTrickledBodyMustEndWithinTenSeconds(t *testing.T) {
	for seconds, want := range map[int]string{9: "<nil>", 11: "gave no answer within the limit of 10s"} {
		synctest.Test(t, func(t *testing.T) {
			transport := Transport(nil)
			transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
				client, server := net.Pipe()
				go func() {
					_, _ = server.Read(make([]byte, 4096))
					_, _ = fmt.Fprintf(server, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", seconds)
					for range seconds {
						time.Sleep(time.Second)
						_, _ = io.WriteString(server, "x")
					}
				}()
				return client, nil
			}
			if _, err := Get(t.Context(), transport, "http://127.0.0.1"); fmt.Sprint(err) != want {
				t.Errorf("a body that takes %d s gave %v", seconds, err)
			}
			time.Sleep(time.Minute) // For the server to finish.
		})
	}
}
