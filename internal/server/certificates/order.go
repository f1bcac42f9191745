package certificates

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/crypto/acme"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
)

const (
	orderTimeout = 2 * time.Minute
	// longestPause is the longest Retry-After that is waited for within an order.
	longestPause = 30 * time.Second
)

// hostError is an order that failed after the CA had been reached.
type hostError struct{ error }

func (e hostError) Unwrap() error { return e.error }

func mayHitAllHosts(err error) bool {
	answer, answered := errors.AsType[*acme.Error](err)
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || answered && (answer.StatusCode == http.StatusTooManyRequests || answer.StatusCode >= http.StatusInternalServerError)
}

// account orders from one CA (RFC 8555, section 7.4), one certificate at a time.
type account struct {
	client  *acme.Client
	contact []string
	binding *acme.ExternalAccountBinding
	cache   cache
}

func newAccount(c ACMEConfig, key crypto.Signer, cache cache) *account {
	a := &account{cache: cache, binding: c.Binding, client: &acme.Client{
		Key: key, DirectoryURL: c.DirectoryURL, UserAgent: "issuer-discovery",
		HTTPClient:   &http.Client{Transport: fetch.Transport(c.Roots), Timeout: 3 * fetch.Timeout},
		RetryBackoff: retryBackoff,
	}}
	if c.Email != "" {
		a.contact = []string{"mailto:" + c.Email}
	}
	return a
}

// retryBackoff returns zero to give up. The client would retry every failure until the deadline, but only a short
// Retry-After and a stale nonce, which is a 400, are worth that.
func retryBackoff(attempt int, _ *http.Request, response *http.Response) time.Duration {
	if attempt > 5 || response == nil {
		return 0
	}
	if response.StatusCode == http.StatusBadRequest {
		return 100 * time.Millisecond
	}
	if asked := retryAfter(response.Header); asked <= longestPause {
		return asked
	}
	return 0
}

// retryAfter returns a second or more, or zero without that header. acme.RateLimit doesn't read it in a 503.
func retryAfter(header http.Header) time.Duration {
	wait, ok := fetch.RetryAfter(header)
	if !ok {
		return 0
	}
	return max(wait, time.Second)
}

// signIn registers only a key that the CA doesn't know, since a binding may be good for one use.
func (a *account) signIn(ctx context.Context) error {
	known, err := a.client.GetReg(ctx, "")
	if err == nil {
		a.client.KID = acme.KeyID(known.URI)
		return nil
	}
	if !errors.Is(err, acme.ErrNoAccount) {
		return err
	}
	directory, _ := a.client.Discover(ctx) // The client has it by now.
	if directory.ExternalAccountRequired && a.binding == nil {
		return errors.New("it needs an external account binding; get one, and give --acme-eab-key-id and --acme-eab-hmac-key-file")
	}
	_, err = a.client.Register(ctx, &acme.Account{Contact: a.contact, ExternalAccountBinding: a.binding}, acme.AcceptTOS)
	switch {
	case err == nil || errors.Is(err, acme.ErrAccountAlreadyExists): // Another replica may have been first.
		return nil
	case a.binding != nil && !mayHitAllHosts(err):
		return fmt.Errorf("%w; check --acme-eab-key-id and --acme-eab-hmac-key-file, which may have expired or been used", err)
	}
	return err
}

func (a *account) order(ctx context.Context, host string) (*tls.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	// This also shows that the CA is up.
	if err := a.signIn(ctx); err != nil {
		return nil, err
	}
	certificate, err := a.obtain(ctx, host)
	if err != nil {
		return nil, hostError{err}
	}
	return certificate, nil
}

func (a *account) obtain(ctx context.Context, host string) (*tls.Certificate, error) {
	order, err := a.client.AuthorizeOrder(ctx, acme.DomainIDs(host))
	if err != nil {
		return nil, err
	}
	for _, url := range order.AuthzURLs {
		if err := a.authorize(ctx, url, host); err != nil {
			return nil, err
		}
	}
	if _, err := a.client.WaitOrder(ctx, order.URI); err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{host}}, key)
	if err != nil {
		return nil, err
	}
	chain, _, err := a.client.CreateOrderCert(ctx, order.FinalizeURL, request, true)
	if err != nil {
		// The client loses an order whose CA doesn't repeat its address, as the RFC allows.
		done, waitErr := a.client.WaitOrder(ctx, order.URI)
		if waitErr != nil || done.CertURL == "" {
			return nil, err
		}
		chain, err = a.client.FetchCert(ctx, done.CertURL, true)
		if err != nil {
			return nil, err
		}
	}
	leaf, err := x509.ParseCertificate(chain[0])
	if err == nil && (!key.PublicKey.Equal(leaf.PublicKey) || time.Now().After(leaf.NotAfter)) {
		err = errors.New("the CA sent a certificate of another key, or an expired one; check the clock")
	}
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: leaf}, leaf.VerifyHostname(host)
}

func (a *account) authorize(ctx context.Context, url, host string) error {
	authorization, err := a.client.GetAuthorization(ctx, url)
	if err != nil || authorization.Status == acme.StatusValid {
		return err
	}
	i := slices.IndexFunc(authorization.Challenges, func(c *acme.Challenge) bool { return c.Type == "tls-alpn-01" })
	if i < 0 {
		return errors.New("the CA doesn't offer the challenge tls-alpn-01; choose another CA")
	}
	proof, err := a.client.TLSALPN01ChallengeCert(authorization.Challenges[i].Token, host)
	if err != nil {
		return err
	}
	if err := a.cache.store(host+challengeSuffix, &proof); err != nil {
		return err
	}
	defer a.cache.remove(host + challengeSuffix)
	if _, err := a.client.Accept(ctx, authorization.Challenges[i]); err != nil {
		return err
	}
	if _, err := a.client.WaitAuthorization(ctx, url); err != nil {
		return fmt.Errorf("%w; port 443 of the host must lead to this server, with nothing between that ends TLS", err)
	}
	return nil
}
