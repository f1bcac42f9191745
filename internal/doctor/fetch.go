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

// document is an answer, with what was seen on the way to it.
type document struct {
	fetch.Response
	address *url.URL
	// tls is nil unless the server answered.
	tls     *tls.ConnectionState
	elapsed time.Duration
}

// fetch reports on the connection, the certificate and the answer. It returns nil without a 200.
func (e *exam) fetch(ctx context.Context, check string, address *url.URL) *document {
	got := &document{address: address}
	start := time.Now()
	ctx, private := watchDNS(ctx, address.Hostname())
	var err error
	got.Response, err = fetch.Get(ctx, fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := e.Client.RoundTrip(request)
		if err == nil {
			got.tls = response.TLS
		}
		return response, err
	}), address.String())
	got.elapsed = time.Since(start)
	if ip := private.Load(); ip != nil {
		e.resolved[address.Hostname()] = *ip
	}

	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		e.ok("connection", "%s is reachable", address.Host)
		e.explainCertificate(address, refused)
		return nil
	}
	if got.tls == nil {
		e.fail("connection", fixConnection(err), "%s: %v", address.Host, err)
		return nil
	}
	if e.discovery == nil || !relyingparty.SameOrigin(address, e.discovery.address) {
		e.ok("connection", "%s is reachable", address.Host)
		e.checkCertificate(address, got.tls)
	}

	shown := relyingparty.Shown(address.String())
	status, answered := errors.AsType[*fetch.StatusError](err)
	_, encoded := errors.AsType[*fetch.EncodingError](err)
	switch {
	case answered && check == "discovery" && e.servesOnlyKeys(ctx, address, status):
		e.fail(check, fixHiddenDirectory, "%s answers %d %s, though the JWKS beside it is served: the host hides .well-known, or never got it",
			shown, status.Code, http.StatusText(status.Code))
		return nil
	case answered:
		e.explainStatus(check, address, status)
		return nil
	case encoded:
		e.fail(check, "store it uncompressed, and have any CDN in front honour Accept-Encoding", "%s %v", shown, err)
		return nil
	case err != nil:
		e.fail(check, "serve the document alone, and at once", "%s: %v", shown, err)
		return nil
	case e.Client.Authenticates(address):
		e.ok(check, "%s answers, given the bearer token", shown)
	default:
		e.ok(check, "%s answers without credentials", shown)
	}
	got.Body = e.withoutByteOrderMark(check, got.Body)
	return got
}

// withoutByteOrderMark reports one, and returns the rest so that the checks can go on.
func (e *exam) withoutByteOrderMark(check string, body []byte) []byte {
	decoded, err := input.Decode(body)
	if err != nil || bytes.Equal(decoded, body) {
		return body
	}
	e.fail(check, "save it as UTF-8 without one", "the document starts with a byte order mark, which Go's and other JSON parsers refuse")
	return decoded
}
