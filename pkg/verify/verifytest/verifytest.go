// Package verifytest is a made-up cluster, for testing code that verifies service-account tokens.
//
// Make one with [NewIssuer]. Give your code its [Issuer.Verifier], and send it tokens from [Issuer.Token].
// It opens no port and starts no goroutine, so it needs no closing, and works under testing/synctest.
// As in net/http/httptest, a mistake in a test's own setup is a panic.
package verifytest

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/token/tokensign"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/pkg/verify"
)

// maxAge is the shortest time for which a verifier caches keys.
const maxAge = time.Second

// Issuer signs tokens, and publishes its keys. It is safe for concurrent use.
type Issuer struct {
	url     string
	handler *discovery.Handler

	mu        sync.Mutex
	signer    *tokensign.Signer
	published []jwks.Key
}

// NewIssuer returns an issuer with one key. url may be any https URL, such as that of a real cluster: it is never dialled.
func NewIssuer(url string) *Issuer {
	i := &Issuer{
		url:     url,
		handler: must(discovery.NewHandler(discovery.Config{Issuers: []string{url}, MaxAge: maxAge, Access: discovery.AllowAll})),
	}
	i.addKey()
	return i
}

// Verifier returns one that trusts only this issuer, and logs nothing.
func (i *Issuer) Verifier(audiences ...string) *verify.Verifier {
	return must(verify.New(verify.Config{
		Issuers:   []verify.Issuer{i.Config()},
		Audiences: audiences,
		Logger:    slog.New(slog.DiscardHandler),
	}))
}

// Config returns the issuer as an item of verify.Config.Issuers. Its Transport serves both documents from memory, to
// any other library's http.Client too.
func (i *Issuer) Config() verify.Issuer {
	return verify.Issuer{URL: i.url, Transport: fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		response := httptest.NewRecorder()
		i.handler.ServeHTTP(response, request)
		return response.Result(), nil
	})}
}

// TokenRequest describes a token. Namespace, ServiceAccount and Audiences are required.
type TokenRequest struct {
	Namespace      string
	ServiceAccount string
	Audiences      []string
	// Pod binds the token to a pod, which runs on Node if that is set. Node alone binds it to the node.
	Pod  string
	Node string
	// Lifetime is an hour by default.
	Lifetime time.Duration
	// IssuedAt is now by default. Two hours ago gives an expired token.
	IssuedAt time.Time
}

// Token returns a token with the claims that kube-apiserver gives one. An object has the same UID in every token.
func (i *Issuer) Token(request TokenRequest) string {
	if request.Namespace == "" || request.ServiceAccount == "" || len(request.Audiences) == 0 {
		panic("verifytest: a TokenRequest needs a Namespace, a ServiceAccount and Audiences")
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return must(i.signer.Sign(tokensign.Token{
		Issuer:         i.url,
		Namespace:      request.Namespace,
		ServiceAccount: request.ServiceAccount,
		Pod:            request.Pod,
		Node:           request.Node,
		Audiences:      request.Audiences,
		IssuedAt:       cmp.Or(request.IssuedAt, time.Now()),
		Lifetime:       cmp.Or(request.Lifetime, time.Hour),
	}))
}

// KeyID returns the ID of the key that signs.
func (i *Issuer) KeyID() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.signer.Key.ID()
}

// Rotate has a new key sign. The older ones stay published, so their tokens still verify.
// It takes a second, until no verifier has the former keys in its cache.
func (i *Issuer) Rotate() {
	i.addKey()
	time.Sleep(maxAge)
}

// Revoke stops publishing a key, so its tokens no longer verify. If it is the one that signs, new ones don't either until
// the next Rotate. Like Rotate, it takes a second.
func (i *Issuer) Revoke(keyID string) {
	i.removeKey(keyID)
	time.Sleep(maxAge)
}

func (i *Issuer) addKey() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.signer = must(tokensign.NewSigner())
	i.published = append(i.published, i.signer.Key)
	i.handler.Update(must(jwks.NewSet(i.published...)))
}

func (i *Issuer) removeKey(keyID string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	n := slices.IndexFunc(i.published, func(key jwks.Key) bool { return key.ID() == keyID })
	if n < 0 {
		panic(fmt.Sprintf("verifytest: no key with the ID %q is published; give one from KeyID", keyID))
	}
	i.published = slices.Delete(i.published, n, n+1)
	i.handler.Update(must(jwks.NewSet(i.published...)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("verifytest: " + err.Error())
	}
	return value
}
