package apiserver

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/timestamp"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/token"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// answer is what one replica publishes.
type answer struct {
	jwks.Reading
	issuer string
}

type result struct {
	answer
	err error
}

// sampler asks replicas during one read, or for as long as a connection is kept. The next is made anew, and so
// sees a replaced client certificate or CA file.
type sampler struct {
	base   string
	config *transport.Config
	tls    *tls.Config

	// credential is the last Authorization header, wherever client-go got it.
	credential atomic.Pointer[string]

	mu sync.Mutex
	// answers are by JWKS body. Replicas with the same keys are asked for their issuer only once, unless it is a new one.
	answers map[string]func() (answer, error)
}

func newSampler(cluster *rest.Config, base string, sessions tls.ClientSessionCache) (*sampler, error) {
	config, err := cluster.TransportConfig()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := transport.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	tlsConfig.NextProtos = nil
	tlsConfig.ClientSessionCache = sessions
	return &sampler{base: base, config: config, tls: tlsConfig, answers: map[string]func() (answer, error){}}, nil
}

// newConnection returns a transport for one connection, which it makes at its first request. client-go's own
// transports are cached and kept alive, so they would reach the same replica every time.
func (s *sampler) newConnection() *http.Transport {
	connection := fetch.Transport(nil)
	// The timeout closes the kept connection of a source that is no longer read.
	connection.TLSClientConfig = s.tls
	connection.DisableKeepAlives = false
	connection.IdleConnTimeout = 30 * time.Second
	if s.config.Proxy != nil {
		connection.Proxy = s.config.Proxy
	}
	if s.config.DialHolder != nil {
		connection.DialContext = s.config.DialHolder.Dial
	}
	return connection
}

// sample asks whichever replica the connection reaches. adopted is the issuer so far, if there is one.
func (s *sampler) sample(ctx context.Context, connection *http.Transport, adopted string) result {
	client, err := transport.HTTPWrappersForConfig(s.config, fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		s.credential.Store(new(request.Header.Get("Authorization")))
		return connection.RoundTrip(request)
	}))
	if err != nil {
		return result{err: err}
	}
	body, err := s.get(ctx, client, route.JWKSPath)
	if err != nil {
		return result{err: err}
	}

	s.mu.Lock()
	complete, known := s.answers[string(body)]
	if !known {
		complete = sync.OnceValues(func() (answer, error) { return s.complete(ctx, client, body) })
		s.answers[string(body)] = complete
	}
	s.mu.Unlock()
	answer, err := complete()
	isNews := err != nil || adopted != "" && answer.issuer != adopted
	if known && isNews {
		// That was another connection's, and may not hold for this replica.
		answer, err = s.complete(ctx, client, body)
	}
	return result{answer, err}
}

func (s *sampler) complete(ctx context.Context, client http.RoundTripper, keys []byte) (answer, error) {
	reading, err := jwks.ParseRemote(keys)
	if err != nil {
		return answer{}, fmt.Errorf("%s %w", route.JWKSPath, err)
	}
	body, err := s.get(ctx, client, route.ConfigurationPath+"?"+route.FirstIssuerQuery)
	if err != nil {
		return answer{}, err
	}
	var metadata struct {
		Issuer string `json:"issuer"`
	}
	if json.Unmarshal(body, &metadata) != nil || metadata.Issuer == "" {
		return answer{}, fmt.Errorf("%s is not a discovery document; check that the address is a kube-apiserver's", route.ConfigurationPath)
	}
	return answer{Reading: reading, issuer: metadata.Issuer}, nil
}

func (s *sampler) get(ctx context.Context, client http.RoundTripper, path string) ([]byte, error) {
	response, err := fetch.Get(ctx, client, s.base+path)
	if status, ok := errors.AsType[*fetch.StatusError](err); ok {
		advice := map[int]string{
			http.StatusUnauthorized: "; check the credentials" + s.lockOutAdvice(),
			http.StatusForbidden: "; bind the ClusterRole system:service-account-issuer-discovery to this user, " +
				"as issuer-discovery rbac --apply does for service accounts",
			http.StatusNotFound: "; kube-apiserver serves it only if its first --service-account-issuer is an https URL",
		}
		path, _, _ = strings.Cut(path, "?")
		return nil, fmt.Errorf("%s %w%s", path, err, advice[status.Code])
	}
	return response.Body, err
}

// ownToken returns the mirror's credential if that is a service account's token, or else nil.
func (s *sampler) ownToken() *token.JWT {
	parsed, err := token.Parse(strings.TrimPrefix(*s.credential.Load(), "Bearer "))
	if err != nil || parsed.KeyID == "" || !strings.HasPrefix(parsed.Claims.Subject, "system:serviceaccount:") {
		return nil
	}
	return parsed
}

// lockOutAdvice explains a 401. A mirror whose token was signed with a key that has just been removed can't see
// that removal, so it is the one failure that a rotation itself causes.
func (s *sampler) lockOutAdvice() string {
	token := s.ownToken()
	switch {
	case token == nil:
		return ""
	case token.Claims.Expiry != nil && token.Claims.Expiry.Time().Before(time.Now()):
		expiry := timestamp.Format(token.Claims.Expiry.Time())
		return fmt.Sprintf(": the token expired at %s, so put a new one in the kubeconfig", expiry)
	}
	return fmt.Sprintf(": if the cluster has dropped the token's key %.100q or its issuer, put a new token in the kubeconfig; "+
		"until then a removed key stays published", token.KeyID)
}

// ownKeyWarnings is for a mirror whose credential is a token of the cluster. Managed clusters have been reported to
// sign with a key that their apiserver doesn't list.
func (s *sampler) ownKeyWarnings(issuer string, keys jwks.Set) []string {
	token := s.ownToken()
	if token == nil || token.Claims.Issuer != issuer {
		return nil
	}
	if _, listed := keys.Lookup(token.KeyID); listed {
		return nil
	}
	return []string{fmt.Sprintf("the mirror's own token is signed with the key %.100q, which the cluster doesn't list, "+
		"so tokens like it won't verify; after a rotation, put a new token in the kubeconfig before the cluster refuses this one; "+
		"on a managed cluster, follow the provider's own JWKS URL instead", token.KeyID)}
}
