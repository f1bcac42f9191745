package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/status"
)

func (s *server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	// Liveness depends on no source, because a restart would discard the only good copy of the keys.
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, nil) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.stopping.Load() {
			answerProbe(w, errors.New("shutting down"))
		} else {
			answerProbe(w, s.Ready())
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /status", s.serveStatus)
	mux.HandleFunc("GET /history", s.serveHistory)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forbidCachingAndSniffing(w)
		mux.ServeHTTP(w, r)
	})
}

func forbidCachingAndSniffing(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func answerProbe(w http.ResponseWriter, err error) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if err == nil {
		fmt.Fprintln(w, "ok")
		return
	}
	w.WriteHeader(http.StatusServiceUnavailable)
	for line := range strings.SplitSeq(sanitize.Redact(err.Error()), "\n") {
		fmt.Fprintln(w, sanitize.Escape(line))
	}
}

func (s *server) serveStatus(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	unhealthy, err := strconv.ParseBool(cmp.Or(query.Get("unhealthy"), "false"))
	if err != nil {
		http.Error(w, "unhealthy must be true or false", http.StatusBadRequest)
		return
	}
	report := s.Status(issuerurl.Address(query.Get("issuer")))
	if unhealthy {
		report.Issuers = slices.DeleteFunc(report.Issuers, func(i status.Issuer) bool { return i.State() == status.Healthy })
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report) // It fails only when the client has gone.
}

func (s *server) serveHistory(w http.ResponseWriter, r *http.Request) {
	query, err := history.ParseQuery(r.URL.RawQuery, time.Now())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	report, issuers, err := s.History(query)
	if err != nil {
		answerProbe(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = report.Write(w, issuers) // It fails only when the client has gone.
}
