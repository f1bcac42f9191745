package doctor

import (
	"context"
	"mime"
	"net/http"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch"
	"github.com/issuerdiscovery/issuer-discovery/internal/remote/relyingparty"
)

func (e *exam) checkMediaTypes() {
	const fix = "set the Content-Type on the server, or on the object when you upload it"
	before := e.faults()
	discovery := mediaType(e.discovery)
	keys := mediaType(e.jwks)
	if discovery != "application/json" {
		e.warn("media type", fix, "the discovery document is %.100q, not application/json", discovery)
	}
	if keys != "application/jwk-set+json" && keys != "application/json" {
		e.warn("media type", fix, "the JWKS is %.100q, not application/jwk-set+json or application/json", keys)
	}
	if e.faults() == before {
		e.ok("media type", "%s and %s", discovery, keys)
	}
}

func mediaType(d *document) string {
	name, _, _ := mime.ParseMediaType(d.Header.Get("Content-Type")) // An invalid type is reported as none.
	return name
}

// checkRequests asks in the ways that some clients do, and that kube-apiserver refuses.
func (e *exam) checkRequests(ctx context.Context) {
	const fix = "if a relying party needs that, serve the documents with issuer-discovery serve"
	before := e.faults()
	if err := e.ask(ctx, e.jwks, http.MethodGet, "application/json"); err != nil {
		e.warn("requests", fix, "asked for the JWKS with Accept: application/json, the server %v", err)
	}
	for _, d := range []*document{e.discovery, e.jwks} {
		if err := e.ask(ctx, d, http.MethodHead, "*/*"); err != nil {
			e.warn("requests", fix, "asked with HEAD, the server %v", err)
			break
		}
	}
	if e.faults() == before {
		e.ok("requests", "HEAD and Accept: application/json are answered too")
	}
}

// ask requests a document again, with another method or Accept header.
func (e *exam) ask(ctx context.Context, d *document, method, accept string) error {
	altered := fetch.RoundTripper(func(request *http.Request) (*http.Response, error) {
		request = request.Clone(request.Context())
		request.Method = method
		request.Header.Set("Accept", accept)
		return e.Client.RoundTrip(request)
	})
	_, err := fetch.Get(ctx, altered, d.address.String())
	return err
}

func (e *exam) checkCaching() {
	const fix = "serve the JWKS with Cache-Control: max-age=300"
	freshness := relyingparty.ParseFreshness(e.jwks.Header)
	switch {
	case !freshness.Stated:
		e.warn("caching", fix, "the JWKS has no max-age, so each cache decides for itself how long to keep old keys")
	case freshness.MaxAge == 0:
		e.warn("caching", fix, "the JWKS may not be cached, so some relying parties fetch it for every token")
	case freshness.SharedMaxAge > freshness.MaxAge:
		e.warn("caching", fix,
			"the JWKS has an s-maxage of %s, so a CDN may serve old keys for that long, and keys wait waits as long", freshness.SharedMaxAge)
	case freshness.Age > freshness.MaxAge:
		e.warn("caching", "purge the cache in front of the issuer, and make it respect max-age",
			"the JWKS is a stale copy: a cache has held it for %s, past its max-age of %s", freshness.Age, freshness.MaxAge)
	case freshness.MaxAge > time.Hour:
		e.warn("caching", fix,
			"the JWKS has a max-age of %s, so a new key stays unknown and a removed one trusted for that long", freshness.MaxAge)
	default:
		// Istio holds keys for 20 minutes, and doesn't fetch for an unknown one.
		e.ok("caching", "max-age is %s, so publish a new key %s before it signs", freshness.MaxAge, freshness.MaxAge+20*time.Minute)
	}
}
