package jwks

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

// URL returns the source that fetches a JWKS over https and reads it with [ParseRemote]. It trusts
// roots, or the system's roots if that is nil. It sends no credentials and follows no redirect.
func URL(address string, roots *x509.CertPool) (Source, error) {
	if _, err := issuerurl.ParseDocument(address); err != nil {
		return nil, err
	}
	shown, query, hasQuery := strings.Cut(address, "?")
	if hasQuery {
		// The query tells sources apart, but it may be a signature.
		digest := sha256.Sum256([]byte(query))
		shown = fmt.Sprintf("%s?[%x]", shown, digest[:4])
	}
	return &urlSource{address: address, shown: shown, transport: fetch.Transport(roots)}, nil
}

type urlSource struct {
	address   string
	shown     string
	transport http.RoundTripper
}

func (u *urlSource) Name() string { return "jwks:" + u.shown }

func (u *urlSource) Read(ctx context.Context, _ Set) (reading Reading, err error) {
	response, err := fetch.Get(ctx, u.transport, u.address)
	if err == nil {
		reading, err = ParseRemote(response.Body)
	}
	if err != nil {
		return Reading{}, &fetch.RemoteError{Err: fmt.Errorf("%s: %w", u.shown, err), NotBefore: fetch.NotBefore(err)}
	}
	return reading, nil
}
