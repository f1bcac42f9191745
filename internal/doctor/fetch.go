package doctor

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

// document is the answer to one request, with what was seen on the way to it.
type document struct {
	fetch.Response
	address *url.URL
	// tls is nil unless the server answered.
	tls     *tls.ConnectionState
	elapsed time.Duration
	err     error
}

// get makes one request, and reports nothing.
func (e *exam) get(ctx context.Context, address *url.URL) *document {
	got := &document{address: address}
	keepTLS := fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := e.Client.RoundTrip(request)
		if err == nil {
			got.tls = response.TLS
		}
		return response, err
	})
	ctx, privateIP := watchDNS(ctx, address.Hostname())
	start := time.Now()
	got.Response, got.err = fetch.Get(ctx, keepTLS, address.String())
	got.elapsed = time.Since(start)
	if ip := privateIP.Load(); ip != nil {
		e.privateIPs[address.Hostname()] = *ip
	}
	return got
}

// checkAnswer reports on the connection, the certificate and the status. It returns nil unless there is a body to check.
func (e *exam) checkAnswer(ctx context.Context, check string, got *document) *document {
	if connected := e.checkConnection(got); !connected {
		return nil
	}
	if got.err != nil {
		e.explainAnswer(ctx, check, got)
		return nil
	}
	shown := relyingparty.Shown(got.address.String())
	if e.Client.Authenticates(got.address) {
		e.ok(check, "%s answers, given the bearer token", shown)
	} else {
		e.ok(check, "%s answers without credentials", shown)
	}
	got.Body = e.withoutByteOrderMark(check, got.Body)
	return got
}

func (e *exam) checkConnection(got *document) (connected bool) {
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](got.err); ok {
		e.ok("connection", "%s is reachable", got.address.Host)
		e.explainCertificate(got.address, refused)
		return false
	}
	if got.tls == nil {
		e.fail("connection", fixConnection(got.err), "%s: %v", got.address.Host, got.err)
		return false
	}
	reported := e.discovery != nil && relyingparty.SameOrigin(got.address, e.discovery.address)
	if !reported {
		e.ok("connection", "%s is reachable", got.address.Host)
		e.checkCertificate(got.address, got.tls)
	}
	return true
}

// withoutByteOrderMark fails a body that starts with a byte order mark, and returns the rest so that the checks can go on.
func (e *exam) withoutByteOrderMark(check string, body []byte) []byte {
	decoded, err := input.Decode(body)
	if err != nil || bytes.Equal(decoded, body) {
		return body
	}
	e.fail(check, "save it as UTF-8 without one", "the document starts with a byte order mark, which Go's and other JSON parsers refuse")
	return decoded
}
