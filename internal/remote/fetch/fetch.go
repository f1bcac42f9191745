// Package fetch gets small documents from untrusted servers, with limits on size and time. It follows no redirect,
// and obeys Retry-After.
//
// Call [Get] with a [Transport]. [NotBefore] says when a server that has refused may be asked again.
package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/files/input"
)

// Timeout limits one fetch, from the dial to the last byte.
const Timeout = 10 * time.Second

// Transport returns a transport that trusts roots, or the system's roots if that is nil.
// It keeps no connection open, so it needs no closing.
func Transport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: Timeout}).DialContext, // A dial outlives its request.
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    Timeout,
		MaxResponseHeaderBytes: 64 << 10,
		DisableKeepAlives:      true,
	}
}

// RoundTripper makes an http.RoundTripper of a function.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// Response is a complete answer.
type Response struct {
	Header http.Header
	Body   []byte
}

// StatusError is an answer other than 200.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	message := fmt.Sprintf("answered %d %s", e.Code, http.StatusText(e.Code))
	if e.Code/100 == 3 && e.Header.Get("Location") == "" {
		message += " with no Location; S3 answers so for a bucket of another region, so check the host"
	} else if e.Code/100 == 3 {
		message += "; redirects are not followed, so give the final address"
	}
	return message
}

// EncodingError is an answer in a Content-Encoding that wasn't asked for.
type EncodingError struct{ Encoding string }

func (e *EncodingError) Error() string {
	return fmt.Sprintf("answered with the Content-Encoding %.40q, which wasn't asked for; have it serve the document uncompressed", e.Encoding)
}

// Get fetches the JSON at address within Timeout and input.MaxDocument. It follows no redirect, so
// credentials that the transport adds go to that address alone. Errors leave the address out,
// because its query may be a secret.
func Get(ctx context.Context, transport http.RoundTripper, address string) (Response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, fmt.Errorf("gave no answer within the limit of %s", Timeout))
	defer cancel()
	response, err := get(ctx, transport, address)
	if err != nil && ctx.Err() != nil {
		return Response{}, context.Cause(ctx)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return Response{}, urlErr.Err
	}
	return response, err
}

func get(ctx context.Context, transport http.RoundTripper, address string) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Response{}, err
	}
	// kube-apiserver answers 406 unless the JWKS type or a wildcard is listed.
	request.Header.Set("Accept", "application/jwk-set+json, application/json, */*")
	request.Header.Set("User-Agent", "issuer-discovery")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Response{}, &StatusError{Code: response.StatusCode, Header: response.Header}
	}
	body, err := input.ReadAll(response.Body, input.MaxDocument)
	if err != nil {
		return Response{}, fmt.Errorf("the response: %w", err)
	}
	// The transport has undone the gzip that it asked for. Some servers put other things in this header, such as a charset.
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" && !isJSON(body) {
		return Response{}, &EncodingError{Encoding: encoding}
	}
	return Response{Header: response.Header, Body: body}, nil
}

func isJSON(body []byte) bool {
	text, err := input.Decode(body)
	return err == nil && json.Valid(text)
}
