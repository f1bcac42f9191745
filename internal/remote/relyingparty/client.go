// Package relyingparty fetches an issuer's keys the way a party that validates its tokens does.
//
// Make a [Client] with [New] and call [Client.Keys].
package relyingparty

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// Config says where an issuer's documents are and how to reach them.
type Config struct {
	Issuer string
	// DiscoveryURL is the discovery document's full address. By default it is under the issuer.
	DiscoveryURL string
	// JWKSURL, if set, is used in place of the advertised jwks_uri.
	JWKSURL string
	// Roots are the CAs to trust. Nil means the system's.
	Roots *x509.CertPool
	// BearerTokenFile is read for each request to the discovery document's host and port.
	BearerTokenFile string
	// Transport, if set, carries the requests to that host and port, and no others.
	Transport http.RoundTripper
}

// Client fetches one issuer's documents. It keeps nothing between calls.
type Client struct {
	config    Config
	discovery *url.URL
	anonymous http.RoundTripper
}

// New checks config, without using the network.
func New(config Config) (*Client, error) {
	if _, err := issuerurl.Parse(config.Issuer); err != nil {
		return nil, fmt.Errorf("the issuer %w", err)
	}
	config.DiscoveryURL = cmp.Or(config.DiscoveryURL, route.Join(config.Issuer, route.ConfigurationPath))
	discovery, err := issuerurl.ParseDocument(config.DiscoveryURL)
	if err != nil {
		return nil, fmt.Errorf("the discovery URL %w", err)
	}
	if config.JWKSURL != "" {
		if _, err := issuerurl.ParseDocument(config.JWKSURL); err != nil {
			return nil, fmt.Errorf("the JWKS URL %w", err)
		}
	}
	if config.BearerTokenFile != "" {
		if _, err := token.ReadFile(config.BearerTokenFile); err != nil {
			return nil, fmt.Errorf("the bearer token file: %w", err)
		}
	}
	return &Client{config: config, discovery: discovery, anonymous: fetch.Transport(config.Roots)}, nil
}

// Config returns the client's configuration, with DiscoveryURL filled in.
func (c *Client) Config() Config { return c.config }

// Anonymous returns a transport that trusts the same CAs and sends no credentials.
func (c *Client) Anonymous() http.RoundTripper { return c.anonymous }

// Authenticates reports whether a request to address carries the bearer token.
func (c *Client) Authenticates(address *url.URL) bool {
	return c.config.BearerTokenFile != "" && SameOrigin(address, c.discovery)
}

// RoundTrip sends request, with credentials only if it is for the discovery document's host and port.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.Authenticates(request.URL) {
		rawToken, err := token.ReadFile(c.config.BearerTokenFile)
		if err != nil {
			return nil, fmt.Errorf("the bearer token file: %w", err)
		}
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+rawToken)
	}
	if c.config.Transport != nil && SameOrigin(request.URL, c.discovery) {
		return c.config.Transport.RoundTrip(request)
	}
	return c.anonymous.RoundTrip(request)
}

// SameOrigin reports whether two https URLs have one host and port.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && route.Port(a.Host) == route.Port(b.Host)
}

// Published is what a relying party learns from an issuer.
type Published struct {
	jwks.Reading
	// Freshness is that of the JWKS.
	Freshness
	// JWKS and Discovery are the documents as they were served, if they were fetched.
	JWKS, Discovery []byte
}

// Keys fetches the discovery document, checks that it names the issuer exactly, and fetches the JWKS.
// A document that names another issuer gives a [*MismatchError].
func (c *Client) Keys(ctx context.Context) (Published, error) {
	return c.keys(ctx, Metadata.CheckIssuer)
}

// EntryKeys is Keys, but also takes the url of an entry that has a tokenIssuer. So it is for watching keys, and not for
// verifying tokens.
func (c *Client) EntryKeys(ctx context.Context) (Published, error) {
	return c.keys(ctx, func(metadata Metadata, url string) error {
		if metadata.NamesTokenIssuerOf(url) {
			return nil
		}
		return metadata.CheckIssuer(url)
	})
}

func (c *Client) keys(ctx context.Context, check func(Metadata, string) error) (Published, error) {
	metadata, body, err := c.metadata(ctx)
	if err != nil {
		return Published{}, err
	}
	if err := check(metadata, c.config.Issuer); err != nil {
		return Published{}, fmt.Errorf("%s: %w", Shown(c.config.DiscoveryURL), err)
	}
	address, err := ParseJWKSURI(cmp.Or(c.config.JWKSURL, metadata.JWKSURI))
	if err != nil {
		return Published{}, fmt.Errorf("%s: its jwks_uri %w", Shown(c.config.DiscoveryURL), err)
	}
	published, err := c.KeysAt(ctx, address)
	published.Discovery = body
	return published, err
}

// KeysAt fetches a JWKS, and no discovery document.
func (c *Client) KeysAt(ctx context.Context, address *url.URL) (Published, error) {
	response, err := c.get(ctx, address)
	if err != nil {
		return Published{}, fmt.Errorf("%s: %w", Shown(address.String()), err)
	}
	reading, err := jwks.ParseRemote(response.Body)
	if err != nil {
		return Published{}, fmt.Errorf("%s: %w", Shown(address.String()), err)
	}
	reading.Issuer = c.config.Issuer
	return Published{Reading: reading, Freshness: ParseFreshness(response.Header), JWKS: response.Body}, nil
}

// Metadata fetches the discovery document, whichever issuer it names.
func (c *Client) Metadata(ctx context.Context) (Metadata, error) {
	metadata, _, err := c.metadata(ctx)
	return metadata, err
}

func (c *Client) metadata(ctx context.Context) (metadata Metadata, body []byte, _ error) {
	response, err := c.get(ctx, c.discovery)
	if err == nil {
		metadata, err = ParseMetadata(response.Body)
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	if unresolved && issuerurl.IsStock(c.discovery.String()) {
		err = fmt.Errorf("%w; this name resolves only inside a cluster, so give a discovery URL, "+
			"such as the one under the url of the entry with this tokenIssuer", err)
	}
	if err != nil {
		return Metadata{}, nil, fmt.Errorf("%s: %w", Shown(c.config.DiscoveryURL), err)
	}
	return metadata, response.Body, nil
}

func (c *Client) get(ctx context.Context, address *url.URL) (fetch.Response, error) {
	response, err := fetch.Get(ctx, c, address.String())
	status, ok := errors.AsType[*fetch.StatusError](err)
	switch {
	case !ok || status.Code != http.StatusUnauthorized && status.Code != http.StatusForbidden:
		return response, err
	case c.config.BearerTokenFile == "" && status.Code == http.StatusForbidden:
		return response, fmt.Errorf("%w; open the documents to everyone, or send a bearer token. "+
			"A bucket also answers so if it has no object at this path", err)
	case c.config.BearerTokenFile == "":
		return response, fmt.Errorf("%w; open the documents to everyone, or send a bearer token", err)
	case !c.Authenticates(address):
		return response, fmt.Errorf("%w; the bearer token goes to %s alone, so give a discovery URL on this host", err, c.discovery.Host)
	case status.Code == http.StatusForbidden:
		return response, fmt.Errorf("%w; bind the ClusterRole system:service-account-issuer-discovery to the bearer token's user", err)
	}
	return response, fmt.Errorf("%w; check that the bearer token is current, and is for that server", err)
}

// Shown returns address for a message: of bounded length, and without its query, which may be a signature.
func Shown(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return fmt.Sprintf("%.300s", address)
}
