package discovery_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/testkeys"
)

func TestHandlersShareMetricsWhoseLabelsComeFromNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		open := newHandler(discovery.Config{Registerer: registry, JWKSURI: issuer + "/keys"})
		slow := newHandler(discovery.Config{Registerer: registry, Access: authorizer(func(*http.Request, string) error {
			time.Sleep(3 * time.Second)
			return discovery.ErrForbidden
		})})
		get(open, wellKnown)
		get(open, jwksPath)
		get(open, "/keys")
		get(open, jwksPath, "If-None-Match: *")
		do(open, "INVENTED", wellKnown)
		get(open, "/one")
		get(open, "/two")
		get(slow, jwksPath)

		got := map[string]float64{}
		for _, family := range testkeys.Must(registry.Gather()) {
			for _, metric := range family.GetMetric() {
				name := family.GetName()
				for _, label := range metric.GetLabel() {
					name += fmt.Sprintf(" %s=%s", label.GetName(), label.GetValue())
				}
				got[name] = metric.GetCounter().GetValue() + metric.GetHistogram().GetSampleSum()
			}
		}
		want := map[string]float64{
			"issuer_discovery_requests_total code=200 document=discovery":  1,
			"issuer_discovery_requests_total code=304 document=discovery":  0,
			"issuer_discovery_requests_total code=405 document=discovery":  1,
			"issuer_discovery_requests_total code=200 document=jwks":       2,
			"issuer_discovery_requests_total code=304 document=jwks":       1,
			"issuer_discovery_requests_total code=403 document=jwks":       1,
			"issuer_discovery_requests_total code=404 document=other":      2,
			"issuer_discovery_request_duration_seconds document=discovery": 0,
			"issuer_discovery_request_duration_seconds document=jwks":      3,
			"issuer_discovery_request_duration_seconds document=other":     0,
		}
		if !maps.Equal(got, want) {
			t.Errorf("\n got %v\nwant %v", got, want)
		}
	})
}

func TestMetricNameThatIsTakenIsAnError(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "issuer_discovery_requests_total"}))
	config := discovery.Config{Issuers: []string{issuer}, Access: discovery.AllowAll, Registerer: registry}
	if _, err := discovery.NewHandler(config); err == nil {
		t.Error("the handler would record into nothing")
	}
}

// sink is a ResponseWriter that costs nothing itself.
type sink struct {
	header http.Header
	code   int
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) WriteHeader(code int)        { s.code = code }
func (s *sink) Write(p []byte) (int, error) { return len(p), nil }

// commonRequests returns functions that each serve one request, with metrics on.
func commonRequests(tb testing.TB) map[string]func() {
	h := newHandler(discovery.Config{Issuers: []string{issuer + "/a", "https://other.example/a"}, Registerer: prometheus.NewRegistry()})
	request := func(path string, code int, header http.Header) func() {
		w := &sink{header: http.Header{}}
		r := httptest.NewRequest(http.MethodGet, "https://other.example:8443/a"+path, nil)
		r.Header = header
		return func() {
			clear(w.header)
			h.ServeHTTP(w, r)
			if w.code != code {
				tb.Errorf("%s answered %d", path, w.code)
			}
		}
	}
	return map[string]func(){
		"discovery":    request(wellKnown, http.StatusOK, nil),
		"jwks":         request(jwksPath, http.StatusOK, http.Header{"Accept": {"application/json;q=0.9, */*"}}),
		"not modified": request(jwksPath, http.StatusNotModified, http.Header{"If-None-Match": keySet(jwksBody).header["Etag"]}),
	}
}

func TestRequestAllocatesNothing(t *testing.T) {
	for name, serve := range commonRequests(t) {
		if got := testing.AllocsPerRun(100, serve); got != 0 {
			t.Errorf("%s allocates %v times", name, got)
		}
	}
}

func BenchmarkHandler(b *testing.B) {
	for name, serve := range commonRequests(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}
