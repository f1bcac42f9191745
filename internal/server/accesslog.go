package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
)

// How many characters of a value are logged.
const (
	maxRequestText = 300
	// maxDetailText has room for the longest user name and its prefix.
	maxDetailText = 1000
)

// DetailedHandler is a handler that returns further fields for the request's line in the access log.
type DetailedHandler func(http.ResponseWriter, *http.Request) []slog.Attr

// detailsKey is where the context of a logged request has room for those fields.
type detailsKey struct{}

func (h DetailedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fields := h(w, r)
	if details, ok := r.Context().Value(detailsKey{}).(*[]slog.Attr); ok {
		*details = fields
	}
}

// logRequests writes a line for each request, with no credentials and no query.
func logRequests(logger *slog.Logger, listener string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		answer := &route.StatusWriter{ResponseWriter: w}
		var details []slog.Attr
		next.ServeHTTP(answer, r.WithContext(context.WithValue(r.Context(), detailsKey{}, &details)))
		path := r.URL.Path
		if listener == "reviews" {
			path = withoutForwardedPath(path)
		}
		fields := []slog.Attr{
			slog.String("listener", listener),
			slog.String("remote", r.RemoteAddr),
			textField("method", r.Method, maxRequestText),
			textField("host", r.Host, maxRequestText),
			textField("path", path, maxRequestText),
			slog.Int("status", cmp.Or(answer.Code, http.StatusOK)),
			slog.Float64("seconds", time.Since(start).Round(time.Microsecond).Seconds()),
			textField("userAgent", r.UserAgent(), maxRequestText),
		}
		for _, detail := range details {
			fields = append(fields, textField(detail.Key, detail.Value.String(), maxDetailText))
		}
		logger.LogAttrs(r.Context(), slog.LevelInfo, "request", fields...)
	})
}

// withoutForwardedPath cuts off what follows /policies/NAME/auth, which is the path of another service's client.
func withoutForwardedPath(path string) string {
	segments := strings.SplitN(path, "/", 5)
	if len(segments) < 5 || segments[3] == "apis" {
		return path
	}
	return strings.Join(segments[:4], "/")
}

// textField is for a value that a client has chosen.
func textField(name, value string, limit int) slog.Attr {
	return slog.String(name, sanitize.Escape(fmt.Sprintf("%.*s", limit, sanitize.Redact(value))))
}
