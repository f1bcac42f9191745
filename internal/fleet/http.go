package fleet

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/record"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
	"github.com/issuerdiscovery/issuer-discovery/internal/route"
	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
)

// snapshot is the issuers of one list, and what follows from them. Nothing changes it.
type snapshot struct {
	issuers []*Issuer
	routes  map[config.Route]*Issuer
	// anyHost gets every request, if it is set.
	anyHost *Issuer
	// successors has the issuer that has given up each URL.
	successors map[string]*Issuer
}

// index makes issuers the ones that are served.
func (f *Fleet) index(issuers []*Issuer) {
	next := &snapshot{issuers: issuers, routes: make(map[config.Route]*Issuer, 2*len(issuers)), successors: map[string]*Issuer{}}
	// An implicit route goes to an issuer only if no other wants it or has ever named it. Nil stands for several.
	wanted, implicit := map[string]*Issuer{}, map[config.Route]*Issuer{}
	want := func(issuer *Issuer, routes ...string) {
		for _, r := range routes {
			if other, taken := wanted[r]; taken && other != issuer {
				wanted[r] = nil
			} else {
				wanted[r] = issuer
			}
		}
	}
	// formerURLs are those that an issuer is known to have given up, or had when it left.
	formerURLs := sets.New[string]()
	for _, e := range f.records.Free() {
		if e.Object == nil {
			want(nil, e.History.Routes...)
			formerURLs.Insert(e.History.URLs...)
		}
	}
	for _, issuer := range issuers {
		c := issuer.config.Load()
		want(issuer, issuer.record.History.Routes...)
		for _, url := range record.Without(issuer.record.History.URLs, issuer.owner.URLs) {
			formerURLs.Insert(url)
			next.successors[url] = issuer
		}
		if c.AnyHost {
			next.anyHost = issuer
			continue
		}
		named, others := c.Routes()
		for _, r := range named {
			next.routes[r] = issuer
		}
		for _, r := range others {
			implicit[r] = issuer
			want(issuer, r.String())
		}
	}
	for r, issuer := range implicit {
		if next.routes[r] == nil && wanted[r.String()] == issuer {
			next.routes[r] = issuer
		}
	}
	for _, issuer := range issuers {
		issuer.hadOtherOwner.Store(formerURLs.Has(issuer.owner.URLs[0]) || len(issuer.record.LostSources) > 0)
	}
	f.current.Store(next)
}

// ServeHTTP gives a request to the issuer that it is for.
func (f *Fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pending, current := f.last.Load().Pending, f.current.Load()
	issuer := current.anyHost
	if issuer == nil {
		address := addressOf(r)
		issuer = current.routes[address]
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
		w = briefWriter{ResponseWriter: w, fleet: f}
	}
	serving.noteRequest(r)
	serving.handler.ServeHTTP(w, r)
}

// IsDocument reports whether a request is for a document, be it that of an issuer that has ended or may yet be found.
func (f *Fleet) IsDocument(r *http.Request) bool {
	pending, current := f.last.Load().Pending, f.current.Load()
	if current.anyHost != nil {
		serving := current.anyHost.serving.Load()
		if serving == nil {
			return false
		}
		_, matches := serving.handler.Match(r.URL.Path)
		return matches
	}
	address := addressOf(r)
	hasEnded := (*f.ended.Load())[address] != nil
	return current.routes[address] != nil || hasEnded || pending != nil && pending(address)
}

func addressOf(r *http.Request) config.Route {
	return config.Route{Hostname: route.Hostname(r.Host), Path: route.ParsePath(r.URL.Path)}
}

// briefWriter gives the documents the fleet's present max-age, in place of the configured one.
type briefWriter struct {
	http.ResponseWriter
	fleet *Fleet
}

func (w briefWriter) WriteHeader(code int) {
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
	for _, issuer := range f.Issuers() {
		names.Insert(issuer.Config().Hostnames()...)
	}
	return sets.List(names)
}

// Signer is what tokens of one issuer are checked against.
type Signer struct {
	// URLs are all the issuer's. There are none while it isn't known, but may yet turn out to be the fleet's.
	URLs []string
	// Keys are the published ones, if Ready.
	Keys  jwks.Set
	Ready bool
	// Sole is set for the issuer of flags.
	Sole bool
}

// Signer returns the issuer that has exactly this URL among its own, if the fleet has one or may have.
func (f *Fleet) Signer(url string) (_ Signer, found bool) {
	pending, current := f.last.Load().Pending, f.current.Load()
	issuer, address := current.anyHost, config.Route{}
	if issuer == nil {
		address = config.DiscoveryRoute(url)
		issuer = current.routes[address]
	}
	if issuer == nil {
		return Signer{}, pending != nil && pending(address)
	}
	signer, serving := Signer{Sole: issuer == current.anyHost}, issuer.serving.Load()
	if serving == nil {
		return signer, true
	}
	signer.URLs = serving.urls
	if !f.AwaitsStores() {
		signer.Keys, signer.Ready = issuer.keyring.Keys()
	}
	return signer, slices.Contains(serving.urls, url)
}
