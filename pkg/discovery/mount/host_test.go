package mount_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/emicklei/go-restful/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery/mount"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// hostConfig is the Config of a server with anonymous authentication off. Its callers' tokens are their
// names: admin may do anything, reader has the stock role, keys-only half of it, and stranger nothing.
func hostConfig() (*genericapiserver.Config, featuregate.MutableFeatureGate) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	scheme.AddUnversionedTypes(schema.GroupVersion{Version: "v1"}, &metav1.Status{}, &metav1.APIGroupList{})
	config := genericapiserver.NewConfig(serializer.NewCodecFactory(scheme))
	config.ExternalAddress = "127.0.0.1:6443"
	config.LoopbackClientConfig = &rest.Config{}
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	gate := utilfeature.DefaultFeatureGate.DeepCopy()
	config.FeatureGate = gate
	config.Authentication.APIAudiences = authenticator.Audiences{"host"}
	config.Authentication.Authenticator = bearertoken.New(authenticator.TokenFunc(
		func(_ context.Context, token string) (*authenticator.Response, bool, error) {
			if token == "expired" {
				return nil, false, errors.New("the token has expired")
			}
			return &authenticator.Response{User: &user.DefaultInfo{Name: token}, Audiences: authenticator.Audiences{"host"}}, true, nil
		}))
	config.Authorization.Authorizer = authorizer.AuthorizerFunc(
		func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			name := a.GetUser().GetName()
			request := a.GetVerb() + " " + a.GetPath()
			switch {
			case name == "admin",
				name == "reader" && request == "get "+discovery.ConfigurationPath,
				(name == "reader" || name == "keys-only") && request == "get "+discovery.JWKSPath:
				return authorizer.DecisionAllow, "", nil
			}
			return authorizer.DecisionNoOpinion, "", nil
		})
	return config, gate
}

// gatedConfig is hostConfig with the feature gate registered.
func gatedConfig(t *testing.T) *genericapiserver.Config {
	t.Helper()
	config, gate := hostConfig()
	must(t, mount.AddFeatureGate(gate))
	return config
}

type host struct {
	*genericapiserver.GenericAPIServer
}

// newHost makes a server that, like kube-apiserver, has a JWKS route of its own.
func newHost(t *testing.T, config *genericapiserver.Config) host {
	t.Helper()
	server, err := config.Complete(nil).New("host", genericapiserver.NewEmptyDelegate())
	must(t, err)
	service := new(restful.WebService).Path(discovery.JWKSPath)
	service.Route(service.GET("").To(func(_ *restful.Request, w *restful.Response) { _, _ = io.WriteString(w, "the host's") }))
	server.Handler.GoRestfulContainer.Add(service)
	return host{server}
}

// mountedHost has the handler for a root issuer and a path issuer installed.
func mountedHost(t *testing.T, config *genericapiserver.Config, access discovery.Authorizer) host {
	t.Helper()
	must(t, mount.Install(config, keyring(t, newSource("only", newKey("first"))), discovery.Config{
		Issuers: []string{"https://oidc.example.com", "https://oidc.example.com/clusters/blue/"},
		Access:  access,
	}))
	return newHost(t, config)
}

func (h host) do(method, path, token string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, "https://oidc.example.com"+path, http.NoBody)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response := httptest.NewRecorder()
	h.Handler.ServeHTTP(response, request)
	return response
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(id string) jwks.Key {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	key, err := jwks.NewKey(id, private.Public())
	if err != nil {
		panic(err)
	}
	return key
}

func keyring(t *testing.T, sources ...jwks.Source) *jwks.Keyring {
	t.Helper()
	keys, err := jwks.NewKeyring(jwks.KeyringConfig{Sources: sources, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return keys
}

// source lists the keys that it is given, and fails while it has none.
type source struct {
	name string
	// watchers gets the callback of each Notify, and stopped is closed when that ends.
	watchers chan func()
	stopped  chan struct{}

	mu   sync.Mutex
	keys []jwks.Key
}

func newSource(name string, keys ...jwks.Key) *source {
	return &source{name: name, keys: keys, watchers: make(chan func(), 1), stopped: make(chan struct{})}
}

func (s *source) set(keys ...jwks.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = keys
}

func (s *source) Name() string { return "test:" + s.name }

func (s *source) Read(context.Context, jwks.Set) (jwks.Reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.keys) == 0 {
		return jwks.Reading{}, errors.New(s.name + " is down")
	}
	set, err := jwks.NewSet(s.keys...)
	return jwks.Reading{Keys: set}, err
}

func (s *source) Notify(changed func()) (stop func()) {
	s.watchers <- changed
	return func() { close(s.stopped) }
}
