package server

import (
	"net/http"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
)

// documentsHandler adds HealthCheckPath to Documents. A document at that path comes first.
func (s *server) documentsHandler() http.Handler {
	if s.HealthCheckPath == "" {
		return s.Documents
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != s.HealthCheckPath || s.IsDocument(r):
			s.Documents.ServeHTTP(w, r)
		case s.stopping.Load() || s.Ready() != nil:
			// The cause may name paths and addresses, so only the admin listener gives it.
			route.Refuse(w, http.StatusServiceUnavailable)
		default:
			forbidCachingAndSniffing(w)
			answerProbe(w, nil)
		}
	})
}
