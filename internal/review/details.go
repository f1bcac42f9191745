package review

import (
	"log/slog"
	"net/http"
)

// ServeWithDetails is ServeHTTP for a server with an access log. It returns the fields for the request's line.
func (r *Reviewer) ServeWithDetails(w http.ResponseWriter, request *http.Request) []slog.Attr {
	p, v := r.serve(w, request)
	if p == nil {
		return nil
	}
	details := []slog.Attr{slog.String("policy", p.Name), slog.String("result", string(v.result))}
	if v.user != nil {
		details = append(details, slog.String("issuer", string(v.issuer)), slog.String("user", v.user.Name))
	}
	if v.reason != nil {
		details = append(details, slog.String("reason", v.reason.Error()))
	}
	return details
}
