package config

import (
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// Route is a request's address, as route.Hostname and route.ParsePath give it.
type Route struct {
	Hostname string
	Path     route.Path
}

func (r Route) String() string { return r.Hostname + r.Path.String() }

// Routes returns where the issuer answers: at each of its paths, under each of its hosts. It names those that
// it advertises or lists under hosts. The others are implicit, and it has them only if no other issuer
// wants them, so that issuers can share the host of their jwksURI. An object has none of those, since a
// tenant is to get only the addresses that its template spells out. With AnyHost there is no need for any.
func (i *Issuer) Routes() (named, implicit []Route) {
	advertised := i.advertisedRoutes()
	onOneHost := !slices.ContainsFunc(advertised, func(r Route) bool { return r.Hostname != advertised[0].Hostname })
	if onOneHost && len(i.Hosts) == 0 {
		return advertised, nil
	}
	own, paths := hostsAndPaths(advertised)
	named = advertised
	for _, path := range paths {
		for _, host := range i.Hosts {
			named = append(named, Route{route.Hostname(host), path})
		}
	}
	if i.Object != nil || i.AnyHost {
		return named, nil
	}
	isAdvertised := sets.New(advertised...)
	for _, path := range paths {
		for _, host := range own {
			if r := (Route{host, path}); !isAdvertised.Has(r) {
				implicit = append(implicit, r)
			}
		}
	}
	return named, implicit
}

func (i *Issuer) advertisedRoutes() []Route {
	advertised := make([]Route, 0, 2*len(i.URLs))
	for _, address := range i.URLs {
		configuration := DiscoveryRoute(address)
		keys := configuration
		keys.Path.Suffix = route.JWKSPath
		advertised = append(advertised, configuration, keys)
	}
	if i.JWKSURI != "" {
		advertised = append(advertised, JWKSRoute(i.JWKSURI))
	}
	return advertised
}

// hostsAndPaths returns each once, in the order of the routes.
func hostsAndPaths(routes []Route) (hosts []string, paths []route.Path) {
	seenHosts := sets.New[string]()
	seenPaths := sets.New[route.Path]()
	for _, r := range routes {
		if !seenHosts.Has(r.Hostname) {
			seenHosts.Insert(r.Hostname)
			hosts = append(hosts, r.Hostname)
		}
		if !seenPaths.Has(r.Path) {
			seenPaths.Insert(r.Path)
			paths = append(paths, r.Path)
		}
	}
	return hosts, paths
}

// JWKSRoute returns the route of a jwks_uri, or none if that is no URL.
func JWKSRoute(uri string) Route {
	parsed, err := url.Parse(uri)
	if err != nil {
		return Route{}
	}
	return Route{route.Hostname(parsed.Host), route.ParsePath(parsed.Path)}
}

// DiscoveryRoute returns the route of an issuer's discovery document, or none if that is no URL.
func DiscoveryRoute(issuer issuerurl.Address) Route {
	parsed, err := url.Parse(string(issuer))
	if err != nil {
		return Route{}
	}
	return Route{route.Hostname(parsed.Host), route.Path{Prefix: route.Prefix(parsed), Suffix: route.ConfigurationPath}}
}
