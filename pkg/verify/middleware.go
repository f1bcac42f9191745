package verify

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

type identityKey struct{}

// A challenge must have at least one parameter (RFC 6750, section 3).
const challenge = `Bearer realm="kubernetes"`

// Middleware passes on only the requests that carry a valid bearer token, whose owner next gets from
// [FromContext]. It answers 401 to the rest, or 503 while the keys are unavailable. It doesn't
// authorize: any pod can get a token for any audience, so next must check who is calling.
// [Verifier.Allow] does that too.
func (v *Verifier) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || len(r.Header.Values("Authorization")) > 1 {
			w.Header().Set("WWW-Authenticate", challenge)
			if len(r.Header.Values("Authorization")) > 1 {
				w.Header().Set("WWW-Authenticate", challenge+`, error="invalid_request"`)
			}
			http.Error(w, "one bearer token is required", http.StatusUnauthorized)
			return
		}
		identity, err := v.Verify(r.Context(), strings.TrimSpace(token))
		if err == nil {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), identityKey{}, identity)))
			return
		}
		// The caller gets the reason alone. The values would tell anyone which issuers are trusted.
		v.logger.DebugContext(r.Context(), "refused a request", "err", err)
		if refusal, ok := errors.AsType[*Error](err); ok {
			w.Header().Set("WWW-Authenticate", challenge+`, error="invalid_token", error_description="`+refusal.Reason.Error()+`"`)
			http.Error(w, refusal.Reason.Error(), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Retry-After", strconv.Itoa(int(coolDown.Seconds())))
		http.Error(w, ErrUnavailable.Error(), http.StatusServiceUnavailable)
	})
}

// FromContext returns the identity that [Verifier.Allow] or [Verifier.Middleware] found for a request.
func FromContext(ctx context.Context) (Identity, bool) {
	identity, ok := ctx.Value(identityKey{}).(Identity)
	return identity, ok
}
