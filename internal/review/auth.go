package review

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

const realm = `Bearer realm="issuer-discovery"`

// identityHeaders are in the order of serveAuth's values.
var identityHeaders = []string{
	"X-Auth-Request-User", "X-Auth-Request-Groups", "X-Auth-Request-Issuer", "X-Auth-Request-Namespace", "X-Auth-Request-Service-Account",
}

var (
	errNoToken    = errors.New("a bearer token is required")
	errTwoTokens  = errors.New("the request has more than one Authorization header")
	errLookalike  = errors.New("the request has a header that a backend could take for one of X-Auth-Request-*")
	errNoSuchPath = errors.New("not found: the paths are /policies/NAME/auth and /policies/NAME/apis/authentication.k8s.io/v1/tokenreviews")
)

func (r *Reviewer) ServeHTTP(w http.ResponseWriter, request *http.Request) { r.serve(w, request) }

// serve returns no policy for a request that is no review. It goes by the request's target as it was sent: a proxy may
// append its client's path and query, which must not be able to choose another policy.
func (r *Reviewer) serve(w http.ResponseWriter, request *http.Request) (*policy, verdict) {
	w.Header().Set("Cache-Control", "no-store")
	name, rest := splitTarget(request.RequestURI)
	p := r.current.Load().policies[name]
	var v verdict
	switch version := tokenReviewVersion(rest); {
	case p != nil && (rest == "auth" || strings.HasPrefix(rest, "auth/")):
		v = r.serveAuth(w, request, p)
	case p != nil && version != "":
		v = r.serveTokenReview(w, request, p, version)
	default:
		if p == nil || !serveDiscovery(w, request, rest) {
			http.Error(w, errNoSuchPath.Error(), http.StatusNotFound)
		}
		return nil, verdict{}
	}
	p.counter[v.result].Inc()
	return p, v
}

// splitTarget returns the parts of /policies/NAME/REST.
func splitTarget(target string) (name, rest string) {
	path, _, _ := strings.Cut(target, "?")
	// A server must also take the form with a scheme and a host (RFC 9112, section 3.2.2).
	if scheme, address, _ := strings.Cut(path, "://"); scheme == "https" || scheme == "http" {
		_, path, _ = strings.Cut(address, "/")
		path = "/" + path
	}
	if path, ok := strings.CutPrefix(path, "/policies/"); ok {
		name, rest, _ = strings.Cut(path, "/")
	}
	return name, rest
}

// serveAuth answers a proxy. It reads no body.
func (r *Reviewer) serveAuth(w http.ResponseWriter, request *http.Request, p *policy) verdict {
	// nginx can pass on a Content-Length without its body. To keep the connection, net/http would wait for that body.
	if request.ProtoMajor == 1 && request.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
	// The challenges are those of RFC 6750, section 3. Proxies pass on a 401, but not a 400.
	challenge := func(v verdict, code int, parameters string) verdict {
		w.Header().Set("WWW-Authenticate", realm+parameters)
		http.Error(w, v.reason.Error(), code)
		return v
	}
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	switch {
	case hasLookalike(request.Header):
		http.Error(w, errLookalike.Error(), http.StatusForbidden)
		return verdict{result: forbidden, reason: errLookalike}
	case len(request.Header["Authorization"]) > 1:
		return challenge(verdict{result: unauthenticated, reason: errTwoTokens}, http.StatusUnauthorized, `, error="invalid_request"`)
	case !strings.EqualFold(scheme, "Bearer"):
		return challenge(verdict{result: unauthenticated, reason: errNoToken}, http.StatusUnauthorized, "")
	}
	v := r.review(request.Context(), p, strings.TrimLeft(token, " "), p.Audiences)
	switch v.result {
	case allowed:
		account := &v.claims.Kubernetes
		values := [...]string{v.user.Name, strings.Join(v.user.Groups, ","), string(v.issuer), account.Namespace, account.ServiceAccount.Name}
		for n, value := range values {
			w.Header()[identityHeaders[n]] = []string{value}
		}
	case unauthenticated:
		return challenge(v, http.StatusUnauthorized, `, error="invalid_token", error_description="`+v.reason.Error()+`"`)
	case forbidden:
		return challenge(v, http.StatusForbidden, `, error="insufficient_scope"`)
	default:
		route.Refuse(w, http.StatusServiceUnavailable)
	}
	return v
}

// hasLookalike reports whether a header is an identity header with another mark for a dash. A proxy wouldn't
// replace it, and backends that follow CGI read it as the real one.
func hasLookalike(header http.Header) bool {
	dash := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}
	for name := range header {
		if dashed := strings.Map(dash, name); dashed != name && slices.Contains(identityHeaders, http.CanonicalHeaderKey(dashed)) {
			return true
		}
	}
	return false
}
