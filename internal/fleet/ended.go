package fleet

import (
	"net/http"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/index"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// endedRoutes has the removal for each route of an issuer that has ended. Nothing changes one that requests can see.
type endedRoutes = index.Map[config.Route, *record.Removal]

// describeRemoved returns the part of a removed issuer's description that its documents depend on.
func describeRemoved(removal record.Removal) *config.Issuer {
	c := &config.Issuer{URLs: []issuerurl.Address{removal.URL}}
	if d := removal.Documents; d != nil {
		c.TokenIssuer = d.TokenIssuer
		c.JWKSURI = d.JWKSURI
		c.Hosts = d.Hosts
		c.ObjectHosts = d.ObjectHosts
		c.ExtraMetadata = d.ExtraMetadata
	}
	return c
}

// documentsOf is the reverse of describeRemoved.
func documentsOf(c *config.Issuer) *record.Documents {
	if c.TokenIssuer == "" && c.JWKSURI == "" && len(c.Hosts)+len(c.ObjectHosts)+len(c.ExtraMetadata) == 0 {
		return nil
	}
	return &record.Documents{
		TokenIssuer:   c.TokenIssuer,
		JWKSURI:       c.JWKSURI,
		Hosts:         c.Hosts,
		ObjectHosts:   c.ObjectHosts,
		ExtraMetadata: c.ExtraMetadata,
	}
}

// indexEnded follows a change of some removals. It is called with Fleet.mu held.
func (f *Fleet) indexEnded(names sets.Set[string]) {
	for name := range names {
		var routes []config.Route
		if removal, found := f.removals.Get(name); found && f.Owns(removal.Fleet) {
			routes, _ = describeRemoved(removal).Routes()
			for _, uri := range removal.JWKSURIs {
				routes = append(routes, config.JWKSRoute(uri))
			}
		}
		f.removedRoutes.Set(name, routes)
	}
	ended := f.ended.Load().Clone()
	for r := range f.removedRoutes.TakeAffected() {
		if removal := f.endedAt(r); removal != nil {
			ended.Set(r, removal)
		} else {
			ended.Delete(r)
		}
	}
	f.ended.Store(&ended)
}

// endedAt returns the last removal with a route, or nil unless all have ended. URLs that differ only in a port or a slash have
// one address, and URLs that end at different times may share a jwks_uri.
func (f *Fleet) endedAt(r config.Route) (last *record.Removal) {
	for name := range f.removedRoutes.Get(r) {
		removal, _ := f.removals.Get(name)
		if !removal.HasEnded() {
			return nil
		}
		if last == nil || removal.RemovedAt.After(last.RemovedAt) {
			last = &removal
		}
	}
	return last
}

// serveIfEnded answers with no keys, since relying parties take an error for an outage and keep those that they have.
// The handler is made for the one request, so that an issuer that has ended takes no more memory than its record.
func (f *Fleet) serveIfEnded(w http.ResponseWriter, r *http.Request, address config.Route) (served bool) {
	ended := f.ended.Load()
	removal := ended.Get(address)
	if removal == nil {
		return false
	}
	start := f.requests.Start()
	c := describeRemoved(*removal)
	for _, uri := range removal.JWKSURIs {
		if config.JWKSRoute(uri) == address {
			c.JWKSURI = uri
		}
	}
	// If a running issuer has the jwks_uri, that one's keys would be trusted under this URL. If a removed one has it, it is a 404.
	keys := config.JWKSRoute(c.JWKSURI)
	if ended.Get(keys) == nil || f.current.Load().route(keys) != nil {
		c.JWKSURI = ""
	}
	handler, err := discovery.NewHandler(discovery.Config{
		Issuers:       issuerurl.Strings(c.URLs),
		TokenIssuer:   string(c.TokenIssuer),
		JWKSURI:       c.JWKSURI,
		ExtraMetadata: c.ExtraMetadata,
		MaxAge:        min(f.config.MaxAge, render.ShortMaxAge),
		Access:        f.config.Access,
	})
	if err != nil {
		return false // The record has been edited by hand.
	}
	handler.Update(jwks.Set{})
	recorder := &route.StatusWriter{ResponseWriter: w}
	handler.ServeHTTP(recorder, r)
	document, _ := handler.Match(r.URL.Path)
	f.requests.Observe(document, recorder.Code, start)
	return true
}

// removedHostnames returns the hosts that are still to be answered for, though no issuer may have them.
func (f *Fleet) removedHostnames() (names []string) {
	for _, removal := range f.removals.All {
		if f.Owns(removal.Fleet) && !removal.IsCleared() && !removal.Moved {
			names = append(names, describeRemoved(removal).Hostnames()...)
		}
	}
	return names
}
