package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/sanitize"
)

// logRequests writes a line for each request, with no credentials and no query.
func logRequests(logger *slog.Logger, listener string, next http.Handler) http.Handler {
	text := func(value string) string { return sanitize.Escape(fmt.Sprintf("%.300s", sanitize.Redact(value))) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, answer := time.Now(), &route.StatusWriter{ResponseWriter: w}
		next.ServeHTTP(answer, r)
		path := r.URL.Path
		// What follows /policies/NAME/auth is the path of another service's client.
		if segments := strings.SplitN(path, "/", 5); listener == "reviews" && len(segments) == 5 && segments[3] != "apis" {
			path = strings.Join(segments[:4], "/")
		}
		logger.LogAttrs(r.Context(), slog.LevelInfo, "request",
			slog.String("listener", listener), slog.String("remote", r.RemoteAddr), slog.String("method", text(r.Method)), slog.String("host", text(r.Host)),
			slog.String("path", text(path)), slog.Int("status", cmp.Or(answer.Code, http.StatusOK)), slog.Float64("seconds", time.Since(start).Round(time.Microsecond).Seconds()),
			slog.String("userAgent", text(r.UserAgent())))
	})
}
