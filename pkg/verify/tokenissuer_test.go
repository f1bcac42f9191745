package verify_test

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
	"github.com/issuerdiscovery/issuer-discovery/test/fakeissuer"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestAnEntryWithATokenIssuerVerifiesOnlyUnderThatName(t *testing.T) {
	const url, stock = "https://oidc.example.com", "https://kubernetes.default.svc.cluster.local"
	key := harness.ECKey(t)
	entry := fakeissuer.New(t, url, key)
	entry.Change(func(s *fakeissuer.State) {
		s.Metadata["issuer"] = stock
		s.Metadata["issuer_address"] = url
	})
	noSuchHost := fetch.RoundTripper(func(*http.Request) (*http.Response, error) { return nil, &net.DNSError{Err: "no such host"} })
	for name, c := range map[string]struct {
		trusted verify.Issuer
		iss     string
		want    error
		advice  string
	}{
		"the way": {
			trusted: verify.Issuer{URL: stock, DiscoveryURL: url + "/.well-known/openid-configuration", Transport: entry},
			iss:     stock,
		},
		"the url alone":        {verify.Issuer{URL: url, Transport: entry}, stock, verify.ErrIssuer, "Issuer.DiscoveryURL"},
		"a token with the url": {verify.Issuer{URL: url, Transport: entry}, url, verify.ErrUnavailable, "has a tokenIssuer"},
		"the name alone":       {verify.Issuer{URL: stock, Transport: noSuchHost}, stock, verify.ErrUnavailable, "give a discovery URL"},
	} {
		verifier, err := verify.New(verify.Config{
			Issuers:   []verify.Issuer{c.trusted},
			Audiences: []string{fakeissuer.Audience},
			Logger:    slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		_, err = verifier.Verify(t.Context(), fakeissuer.Token(t, key, c.iss, nil))
		if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%s: got %v, want %v with %q", name, err, c.want, c.advice)
		}
	}
}
