package harness

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"k8s.io/client-go/transport"
)

// Hosts maps host names to the loopback HOST:PORT that stands for each. "*" is every other name.
type Hosts map[string]string

// DialContext dials what stands for the address. It resolves no name, and refuses to leave loopback.
func (h Hosts) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	if mapped, ok := h[host]; ok {
		address = mapped
	} else if mapped, ok := h["*"]; ok {
		address = mapped
	}
	host, _, _ = net.SplitHostPort(address)
	if !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback, and the test maps it to nothing", address)
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

// Client returns a client that reaches every name at address, and verifies TLS against the name.
func (ca *CA) Client(address string) *http.Client {
	return ca.ClientFor(Hosts{"*": address})
}

// ClientFor returns a client that trusts only the CA. It follows no redirect, and makes a connection
// for each request, so that it survives restarts and sees every server behind a balancer.
func (ca *CA) ClientFor(hosts Hosts) *http.Client {
	return newClient(hosts, &tls.Config{RootCAs: ca.Pool()})
}

func plainClient() *http.Client { return newClient(nil, nil) }

func newClient(hosts Hosts, config *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DialContext: hosts.DialContext, TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
}

// WithToken returns a copy of client that sends a bearer token.
func WithToken(client *http.Client, token string) *http.Client {
	withToken := *client
	withToken.Transport = transport.NewBearerAuthRoundTripper(token, client.Transport)
	return &withToken
}

// Response is a whole HTTP response.
type Response struct {
	Code   int
	Header http.Header
	Body   string
}

// Fetch makes a request without a body. It is for conditions, where an error is not yet a failure.
func Fetch(client *http.Client, method, url string) (Response, error) {
	request, err := http.NewRequest(method, url, http.NoBody)
	if err != nil {
		return Response{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Response{Code: response.StatusCode, Header: response.Header, Body: string(body)}, err
}

// Get gets a URL, and fails the test if there is no response.
func Get(t testing.TB, client *http.Client, url string) Response {
	t.Helper()
	response, err := Fetch(client, http.MethodGet, url)
	check(t, err)
	return response
}

// Expect gets a URL, and returns an error unless the response has the code.
func Expect(code int, client *http.Client, url string) error {
	response, err := Fetch(client, http.MethodGet, url)
	if err == nil && response.Code != code {
		return fmt.Errorf("%s answered %d, not %d: %s", url, response.Code, code, response.Body)
	}
	return err
}

// KeyIDs returns the IDs in the JWKS at a URL, in the order served.
func KeyIDs(client *http.Client, url string) ([]string, error) {
	response, err := Fetch(client, http.MethodGet, url)
	if err != nil {
		return nil, err
	}
	var document struct{ Keys []struct{ Kid string } }
	if response.Code != http.StatusOK || json.Unmarshal([]byte(response.Body), &document) != nil {
		return nil, fmt.Errorf("%s answered %d, with no JWKS: %s", url, response.Code, response.Body)
	}
	var ids []string
	for _, key := range document.Keys {
		ids = append(ids, key.Kid)
	}
	return ids, nil
}

// WaitForKeys waits until the JWKS at a URL lists these keys and no others.
func WaitForKeys(t testing.TB, client *http.Client, url string, keys ...*Key) {
	t.Helper()
	var want []string
	for _, key := range keys {
		want = append(want, key.ID)
	}
	slices.Sort(want)
	Eventually(t, "the published keys", func() error {
		got, err := KeyIDs(client, url)
		slices.Sort(got)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("%s lists %q, not %q", url, got, want)
		}
		return err
	})
}
