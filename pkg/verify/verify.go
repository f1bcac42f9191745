// Package verify validates Kubernetes service-account tokens with their issuer's published keys.
//
// Make a [Verifier] with [New], or in a pod with incluster.New. Start [Verifier.Run] in a goroutine,
// then wrap a handler in [Verifier.Allow], or call [Verifier.Verify]. Package verifytest has an issuer for tests.
//
// The check is offline, so it can't see that a token's pod or service account has been deleted: such
// a token verifies until it expires, by default for 24 hours at most. Where that matters, ask the cluster with a TokenReview.
package verify

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
)

// Config says which tokens to accept.
type Config struct {
	// Issuers are the trusted issuers. A token's "iss" selects among them, and is never fetched.
	Issuers []Issuer
	// Audiences are this service's names. A token must be for at least one of them.
	Audiences []string
	// MaxLifetime bounds the time from a token's "iat" to its "exp", and so how long the token of a deleted
	// pod or account verifies. For a pod's default token, which the apiserver stretches to a year, it bounds
	// the age. Zero means 24 hours.
	MaxLifetime time.Duration
	// MaxStale is how long past their max-age an issuer's keys are used while they can't be
	// fetched. Zero means an hour, and a negative value means not at all.
	MaxStale time.Duration
	// Logger hears of failed fetches and changed keys. Nil means slog.Default().
	Logger *slog.Logger
}

// Issuer is a trusted issuer. Only URL is required.
type Issuer struct {
	// URL must equal the "iss" of tokens and the "issuer" of the discovery document exactly.
	URL string
	// DiscoveryURL is the discovery document's full address, where that isn't under URL. For a fleet's
	// entry with a tokenIssuer, URL is the tokenIssuer, and this is under the entry's url.
	DiscoveryURL string
	// JWKSURL is used in place of the advertised jwks_uri, where that is unreachable.
	JWKSURL string
	// RootCAs are trusted in place of the system's.
	RootCAs *x509.CertPool
	// BearerTokenFile holds a token for the discovery document's host and port, and is sent to no
	// other. It is read for each request, so the token may rotate.
	BearerTokenFile string
	// Transport carries the requests to that same host and port, for credentials of other kinds.
	// RootCAs then applies only to a JWKS elsewhere.
	Transport http.RoundTripper
}

// Verifier validates tokens. It is safe for concurrent use.
type Verifier struct {
	issuers  map[string]*keyCache
	trusted  string // The issuers, for an error.
	expected token.Expected
	logger   *slog.Logger
	checker  *token.Checker
}

// New checks config and reports all that is wrong with it. It doesn't use the network.
func New(config Config) (*Verifier, error) {
	var problems []error
	if len(config.Issuers) == 0 {
		problems = append(problems, errors.New("no issuer is trusted; set Config.Issuers"))
	}
	if len(config.Audiences) == 0 || slices.Contains(config.Audiences, "") {
		problems = append(problems, errors.New("an audience is missing, so a token for any other service would pass; "+
			"put this service's name in Config.Audiences"))
	}
	if config.MaxLifetime < 0 {
		const format = "no token would pass with a Config.MaxLifetime of %s; give the longest lifetime to accept"
		problems = append(problems, fmt.Errorf(format, config.MaxLifetime))
	}
	v := &Verifier{
		issuers:  map[string]*keyCache{},
		expected: token.Expected{Audiences: slices.Clone(config.Audiences), MaxLifetime: config.MaxLifetime},
		logger:   cmp.Or(config.Logger, slog.Default()),
		checker:  token.NewChecker(),
	}
	var urls []string
	for i, issuer := range config.Issuers {
		client, err := relyingparty.New(relyingparty.Config{
			Issuer:          issuer.URL,
			DiscoveryURL:    issuer.DiscoveryURL,
			JWKSURL:         issuer.JWKSURL,
			Roots:           issuer.RootCAs,
			BearerTokenFile: issuer.BearerTokenFile,
			Transport:       issuer.Transport,
		})
		if err == nil && v.issuers[issuer.URL] != nil {
			err = fmt.Errorf("the issuer %q is listed twice, so one cluster's accounts would pass for another's; "+
				"give each cluster its own Verifier, or its own --service-account-issuer", issuer.URL)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("in Config.Issuers[%d], %w", i, err))
			continue
		}
		v.issuers[issuer.URL] = newKeyCache(client, max(cmp.Or(config.MaxStale, time.Hour), 0), v.logger.With("issuer", issuer.URL))
		urls = append(urls, issuer.URL)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	v.trusted = token.Quote(urls...)
	return v, nil
}

// Run refreshes the keys ahead of their max-age, until ctx ends. A Verifier is as safe without it,
// but then the calls that find the keys too old wait for the fetch.
func (v *Verifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, keys := range v.issuers {
		running.Go(func() { keys.run(ctx) })
	}
	running.Wait()
}

// Verify returns who a token belongs to. A refused token gives an [*Error], and keys that can't be
// had give [ErrUnavailable]. ctx limits the wait for keys.
func (v *Verifier) Verify(ctx context.Context, token string) (Identity, error) {
	claims, err := v.verify(ctx, token)
	if err != nil {
		return Identity{}, err
	}
	return identityOf(claims), nil
}

// verify returns claims that are shared with the cache.
func (v *Verifier) verify(ctx context.Context, rawToken string) (*token.Claims, error) {
	claims, err := v.checker.Check(ctx, rawToken, v.keysOf, v.expected)
	if refusal, ok := errors.AsType[*token.Refusal](err); ok {
		return nil, (*Error)(refusal)
	}
	return claims, err
}

func (v *Verifier) keysOf(iss issuerurl.Iss, _ string) (token.Keys, error) {
	issuer := string(iss)
	if keys := v.issuers[issuer]; keys != nil {
		return keys, nil
	}
	expected := v.trusted
	if issuerurl.IsStock(issuer) {
		expected += " (for an entry with a tokenIssuer, that goes in Issuer.URL, and the entry's document in Issuer.DiscoveryURL)"
	}
	return nil, &Error{ErrIssuer, token.Quote(issuer), expected}
}
