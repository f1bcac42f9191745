package fleet

import (
	"net/http"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
)

// ServeHTTP gives a request to the issuer that it is for.
func (f *Fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pending := f.input.Load().Pending
	current := f.current.Load()
	issuer := current.anyHost
	if issuer == nil {
		address := addressOf(r)
		issuer = current.route(address)
		if issuer == nil && f.serveIfEnded(w, r, address) {
			return
		}
		if issuer == nil && pending != nil && pending(address) {
			f.unavailable(w, address.Path)
			return
		}
	}
	if issuer == nil {
		f.NotFound(w, r)
		return
	}
	serving := issuer.serving.Load()
	if serving == nil || f.AwaitsStores() {
		issuer.serveWaiting(w, r)
		return
	}
	if f.provisional.Load() {
		w = maxAgeWriter{ResponseWriter: w, fleet: f}
	}
	serving.noteRequest(r)
	serving.handler.ServeHTTP(w, r)
}

// IsDocument reports whether a request is for a document, be it that of an issuer that has ended or may yet be found.
func (f *Fleet) IsDocument(r *http.Request) bool {
	pending := f.input.Load().Pending
	current := f.current.Load()
	if current.anyHost != nil {
		serving := current.anyHost.serving.Load()
		if serving == nil {
			return false
		}
		_, matches := serving.handler.Match(r.URL.Path)
		return matches
	}
	address := addressOf(r)
	hasEnded := f.ended.Load().Get(address) != nil
	return current.route(address) != nil || hasEnded || pending != nil && pending(address)
}

func addressOf(r *http.Request) config.Route {
	return config.Route{Hostname: route.Hostname(r.Host), Path: route.ParsePath(r.URL.Path)}
}

// maxAgeWriter gives the documents the fleet's present max-age, in place of the configured one.
type maxAgeWriter struct {
	http.ResponseWriter
	fleet *Fleet
}

func (w maxAgeWriter) WriteHeader(code int) {
	open := w.fleet.config.Access == discovery.AllowAll
	if w.Header().Get("Cache-Control") == render.CacheControl(w.fleet.config.MaxAge, open) {
		w.Header().Set("Cache-Control", render.CacheControl(w.fleet.MaxAge(), open))
	}
	w.ResponseWriter.WriteHeader(code)
}

// NotFound answers 404, and counts it.
func (f *Fleet) NotFound(w http.ResponseWriter, _ *http.Request) {
	start := f.requests.Start()
	f.requests.Observe("", route.Refuse(w, http.StatusNotFound), start)
}

// serveWaiting answers for an issuer that is yet to be adopted, or to get its state. Any path that could turn out to be a
// document's gets 503, since a 404 would tell a relying party to give up.
func (i *Issuer) serveWaiting(w http.ResponseWriter, r *http.Request) {
	path := route.ParsePath(r.URL.Path)
	if path.Suffix == "" && i.config.Load().JWKSURI == "" {
		i.fleet.NotFound(w, r)
		return
	}
	i.fleet.unavailable(w, path)
}

func (f *Fleet) unavailable(w http.ResponseWriter, path route.Path) {
	start := f.requests.Start()
	f.requests.Observe(path.Suffix, route.Refuse(w, http.StatusServiceUnavailable), start)
}

// Hostnames returns the hosts of the issuers, removed ones too, and of their jwks_uri that no object had a say in.
func (f *Fleet) Hostnames() []string {
	names := sets.New(f.removedHostnames()...)
	for issuer := range f.current.Load().all {
		names.Insert(issuer.Config().Hostnames()...)
	}
	return sets.List(names)
}
