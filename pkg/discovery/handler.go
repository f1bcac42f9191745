package discovery

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/requestmetrics"
	"github.com/issuerdiscovery/issuer-discovery/internal/render"
)

// Handler serves the discovery document and the JWKS. It never redirects and never answers 406.
type Handler struct {
	renderer     render.Renderer
	access       Authorizer
	open         bool
	cacheControl [1]string
	metrics      *requestmetrics.Metrics

	updating sync.Mutex
	snapshot atomic.Pointer[snapshot]
}

// NewHandler checks config, and reports everything that is wrong with it at once.
func NewHandler(config Config) (*Handler, error) {
	var problems []error
	if len(config.Issuers) == 0 {
		problems = append(problems, errors.New("no issuer is given; give the URL that tokens carry as iss"))
	}
	renderer, renderErr := render.New(render.Description{
		Issuers:         config.Issuers,
		TokenIssuer:     config.TokenIssuer,
		JWKSURI:         config.JWKSURI,
		ExternalAddress: config.ExternalAddress,
		ExtraMetadata:   config.ExtraMetadata,
	})
	metrics, metricsErr := requestmetrics.For(config.Registerer)
	problems = append(problems, renderErr, metricsErr)
	if config.Access == nil {
		problems = append(problems, errors.New("Config.Access is nil; set it to discovery.AllowAll or to an Authorizer"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	h := &Handler{renderer: renderer, metrics: metrics, access: config.Access, open: config.Access == AllowAll}
	// A fleet's handlers share one string, which stays in the processor's cache.
	h.cacheControl[0] = unique.Make(render.CacheControl(config.MaxAge, h.open)).Value()
	return h, nil
}

// Paths returns the paths that the handler answers, sorted. It also answers each with a trailing
// slash, and with the doubled slash that clients build from an issuer that ends in one.
func (h *Handler) Paths() []string {
	paths := []string{ConfigurationPath, JWKSPath, h.renderer.Override.String()}
	for _, issuer := range h.renderer.Issuers {
		paths = append(paths, issuer.Prefix+ConfigurationPath, issuer.Prefix+JWKSPath)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Match reports whether the handler answers a request path, and if so with which document:
// [ConfigurationPath] or [JWKSPath].
func (h *Handler) Match(path string) (document string, ok bool) {
	document = h.match(route.ParsePath(path))
	return document, document != ""
}

func (h *Handler) match(path route.Path) string {
	if path == h.renderer.Override {
		return JWKSPath
	}
	if path.Prefix == "" {
		return path.Suffix
	}
	for i := range h.renderer.Issuers {
		if h.renderer.Issuers[i].Prefix == path.Prefix {
			return path.Suffix
		}
	}
	return ""
}

// pick returns the issuer on a path that fits host best, or else the first.
func (h *Handler) pick(path route.Path, host string) int {
	if len(h.renderer.Issuers) == 1 {
		return 0
	}
	hostname := route.Hostname(host)
	port := route.Port(host)
	best := 0
	bestFit := 0
	for i := range h.renderer.Issuers {
		issuer := &h.renderer.Issuers[i]
		fit := 0
		switch {
		case issuer.Prefix != path.Prefix:
			// At the root, the first issuer yields only to one that Host names.
			if i == 0 && path.Prefix == "" {
				fit = 1
			}
		case issuer.Hostname != hostname:
			fit = 1
		case issuer.Port != port:
			fit = 2
		default:
			fit = 3
		}
		if fit > bestFit {
			best = i
			bestFit = fit
		}
	}
	return best
}

// Wrap returns a handler that answers the discovery routes and gives every other request to next.
// It serves better than a place on an http.ServeMux, which redirects a doubled slash.
func (h *Handler) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := h.Match(r.URL.Path); ok {
			h.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// ServeHTTP answers a discovery route, and anything else with 404.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := h.metrics.Start()
	path := route.ParsePath(r.URL.Path)
	document := h.match(path)
	code := h.serve(w, r, path, document)
	h.metrics.Observe(document, code, start)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, path route.Path, document string) (code int) {
	if document == "" {
		return route.Refuse(w, http.StatusNotFound)
	}
	if h.open {
		w.Header()["Access-Control-Allow-Origin"] = anyValue
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return h.serveOtherMethod(w, r)
	}
	switch err := h.access.Authorize(r, document); {
	case err == nil:
	case errors.Is(err, ErrUnauthenticated):
		w.Header().Set("WWW-Authenticate", realm)
		challenge(w, r, "invalid_token")
		return route.Refuse(w, http.StatusUnauthorized)
	case errors.Is(err, ErrForbidden):
		challenge(w, r, "insufficient_scope")
		return route.Refuse(w, http.StatusForbidden)
	default:
		return route.Refuse(w, http.StatusServiceUnavailable)
	}

	current := h.snapshot.Load()
	switch {
	case current == nil:
		return route.Refuse(w, http.StatusServiceUnavailable)
	case document == ConfigurationPath && path.Prefix == "" && r.URL.RawQuery == route.FirstIssuerQuery:
		// A cache that leaves queries out of its key would give this to another issuer's relying parties.
		return send(w, r, &current.configurations[0], jsonType, noStore)
	case document == ConfigurationPath:
		return send(w, r, &current.configurations[h.pick(path, r.Host)], jsonType, h.cacheControl[:])
	}
	w.Header()["Vary"] = addVary(w.Header()["Vary"])
	return send(w, r, &current.jwks, jwksMediaType(r.Header["Accept"]), h.cacheControl[:])
}

func (h *Handler) serveOtherMethod(w http.ResponseWriter, r *http.Request) (code int) {
	const methods = "GET, HEAD, OPTIONS"
	header := w.Header()
	header.Set("Allow", methods)
	if r.Method != http.MethodOptions {
		return route.Refuse(w, http.StatusMethodNotAllowed)
	}
	if h.open {
		header.Set("Access-Control-Allow-Methods", methods)
		// The wildcard doesn't cover Authorization (Fetch Standard, "CORS non-wildcard request-header name").
		header.Set("Access-Control-Allow-Headers", "*, Authorization")
	}
	w.WriteHeader(http.StatusNoContent)
	return http.StatusNoContent
}

var noStore = []string{"no-store"}

func send(w http.ResponseWriter, r *http.Request, d *response, mediaType, cacheControl []string) (code int) {
	header := w.Header()
	header["Cache-Control"] = cacheControl
	header["Etag"] = d.etag[:]
	if matchesETag(r.Header["If-None-Match"], d.etag[0]) {
		w.WriteHeader(http.StatusNotModified)
		return http.StatusNotModified
	}
	header["Content-Type"] = mediaType
	header["Content-Length"] = d.length[:]
	w.WriteHeader(http.StatusOK)
	if r.Method == http.MethodGet {
		_, _ = w.Write(d.body) // It fails only when the client has gone.
	}
	return http.StatusOK
}
