// Package mount serves the discovery documents from the handler chain of kube-apiserver or any other
// GenericAPIServer.
//
// Call [AddFeatureGate] before flags are bound, and [Install] once the server's Config has its
// authenticator, authorizer and BuildHandlerChainFunc, before the server is made from it.
package mount

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	genericapiserver "k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"

	"github.com/issuerdiscovery/issuer-discovery/internal/kube/feature"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// AddFeatureGate registers ServiceAccountIssuerDiscovery, which is on by default.
func AddFeatureGate(gate featuregate.MutableFeatureGate) error {
	return feature.AddTo(gate)
}

// Install puts a handler for keys inside the server's handler chain, ahead of the server's own
// routes, and runs the keyring for as long as the server does. With the gate off it does nothing.
// Where servers delegate to each other, give it the outermost one's Config: no other chain is used.
//
// It reads the keys first. A source that fails is an error, unless the keyring remembers its keys.
//
// With config.Access nil the server authenticates, authorizes and audits each request, and whoever
// may get the two standard paths may also use HEAD and the paths of other issuers. With
// [discovery.AllowAll] exactly the discovery routes are open to everyone, and still audited and
// rate-limited. Any other Access is asked after the server has agreed. By then the credentials are
// gone from the request, and its context holds the user.
//
// A route under /api, /healthz or another standard path is refused.
func Install(server *genericapiserver.Config, keys *jwks.Keyring, config discovery.Config) error {
	if on, err := enabled(server.FeatureGate); err != nil || !on {
		return err
	}
	open := config.Access == discovery.AllowAll
	if config.Access == nil {
		config.Access = hostHasDecided{}
	}
	handler, err := discovery.NewHandler(config)
	if err != nil {
		return err
	}
	if err := errors.Join(checkGuarded(server, open), checkPaths(server, handler.Paths())); err != nil {
		return err
	}
	if err := readFirst(keys); err != nil {
		return err
	}
	err = server.AddPostStartHook("issuer-discovery-keys", func(hook genericapiserver.PostStartHookContext) error {
		go keys.Run(hook)
		return nil
	})
	if err != nil {
		return err
	}
	keys.Subscribe(handler.Update)
	buildChain := server.BuildHandlerChainFunc
	server.BuildHandlerChainFunc = func(inner http.Handler, c *genericapiserver.Config) http.Handler {
		// The server hands its authorizer to admission and storage too. Only the chain gets the wrapped one.
		authentication := c.Authentication.Authenticator
		authorization := c.Authorization.Authorizer
		defer func() {
			c.Authentication.Authenticator = authentication
			c.Authorization.Authorizer = authorization
		}()
		if authentication != nil && open {
			c.Authentication.Authenticator = openAuthenticator{host: authentication, handler: handler}
		}
		if authorization != nil {
			c.Authorization.Authorizer = routeAuthorizer{Authorizer: authorization, handler: handler, open: open}
		}
		return buildChain(handler.Wrap(inner), c)
	}
	return nil
}

// readFirst keeps a server from starting with some of its keys missing.
func readFirst(keys *jwks.Keyring) error {
	if keys == nil {
		return errors.New("the keyring is nil; make one with jwks.NewKeyring")
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetch.Timeout)
	defer cancel()
	err := keys.Refresh(ctx)
	status := keys.Status()
	unknown := slices.ContainsFunc(status.Sources, func(source jwks.SourceStatus) bool { return !source.Known })
	if err != nil && (unknown || len(status.Conflicts) > 0) {
		return fmt.Errorf("reading the keys: %w", err)
	}
	return nil
}

func enabled(gate featuregate.FeatureGate) (bool, error) {
	if gate == nil {
		gate = utilfeature.DefaultFeatureGate
	}
	// Enabled panics on a feature that it doesn't know.
	if _, known := gate.DeepCopy().GetAll()[feature.IssuerDiscovery]; !known {
		return false, fmt.Errorf("the feature gate %s is not registered; "+
			"call mount.AddFeatureGate before flags are bound", feature.IssuerDiscovery)
	}
	return gate.Enabled(feature.IssuerDiscovery), nil
}

// checkGuarded refuses a server whose filters are off, as a nil authenticator or authorizer leaves them.
func checkGuarded(server *genericapiserver.Config, open bool) error {
	if !open && (server.Authentication.Authenticator == nil || server.Authorization.Authorizer == nil) {
		return errors.New("the server has no authenticator or no authorizer, so the documents would be open; " +
			"set both first, or choose discovery.AllowAll")
	}
	return nil
}

// checkPaths goes by name because the server's routes don't exist until after its chain is built.
func checkPaths(server *genericapiserver.Config, paths []string) error {
	reserved := slices.AppendSeq([]string{
		"/api", "/apis", "/configz", "/debug", "/flagz", "/healthz", "/index.html", "/livez", "/logs",
		"/metrics", "/openapi", "/readyz", "/statusz", "/version",
	}, maps.Keys(server.LegacyAPIGroupPrefixes))
	var errs []error
	for _, path := range paths {
		// The server's request resolver ignores leading slashes.
		rooted := "/" + strings.TrimLeft(path, "/") + "/"
		i := slices.IndexFunc(reserved, func(prefix string) bool { return strings.HasPrefix(rooted, prefix+"/") })
		switch {
		case i >= 0:
			errs = append(errs, fmt.Errorf("the route %q would shadow the server's %s; "+
				"choose another path for the issuer or the JWKS URI", path, reserved[i]))
		case rooted == "//":
			errs = append(errs, errors.New(`the route "/" would shadow the server's index; give the JWKS URI a path`))
		}
	}
	return errors.Join(errs...)
}
