package released

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/issuerdiscovery/issuer-discovery/pkg/discovery"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

func TestReleasedRoutesAnswerAsTheyDid(t *testing.T) {
	t.Parallel()
	const jwks, configuration = discovery.JWKSPath, discovery.ConfigurationPath
	honour(t, v010, "routes.txt", func(t *testing.T, b build) facts {
		api := harness.SharedAPIServer(t)
		s := newSite(t, api)
		observed := facts{}
		ask := func(server string, client *http.Client, requests ...string) {
			for _, request := range requests {
				observed.add(server+": "+request, observeResponse(t, client, request)...)
			}
		}

		r := s.serve(t, b, byFlags)
		r.awaitKeys(t, byFlags, 0)
		ask("flags", r.client,
			"GET "+blue+configuration, "GET "+blue+jwks, "HEAD "+blue+jwks, "OPTIONS "+blue+jwks, "POST "+blue+jwks,
			"GET "+blue+jwks+" If-None-Match:*", "GET "+blue+jwks+" Accept:application/json", "GET "+blue+jwks+" Accept:text/html",
			"GET "+blue+"/"+jwks+"/", "GET "+blue+"/other",
			"GET "+formerBlue+configuration, "GET "+formerBlue+configuration+"?issuer=first",
			"GET https://other.example.com"+configuration, "GET https://other.example.com"+jwks)
		ask("admin", s.ca.Client(r.AdminAddress), "GET http://admin/livez", "GET http://admin/readyz", "GET http://admin/metrics",
			"GET http://admin/status", "GET http://admin/status?issuer="+formerBlue,
			"GET http://admin/status?issuer="+red, "GET http://admin"+jwks)

		r = s.serve(t, b, byFile)
		r.awaitKeys(t, byFile, 0)
		ask("fleet", r.client, "GET "+red+configuration, "GET https://keys.example.com/red.json", "GET https://red.identity.svc/red"+jwks,
			"GET https://OIDC.example.com:8443/green"+jwks, "GET "+formerBlue+jwks,
			"GET https://oidc.example.com"+jwks, "GET https://other.example.com/blue"+jwks)

		r = s.serve(t, b, adopted, "--authorization-mode=RBAC", "--cache-max-age=1m", "--external-address=keys.example.com")
		ask("RBAC, no token", r.client, "GET "+green+jwks, "OPTIONS "+green+jwks)
		ask("RBAC, a stranger", harness.WithToken(r.client, api.StrangerToken), "GET "+green+jwks)
		ask("RBAC, a service account", harness.WithToken(r.client, api.Token(t, harness.TokenRequest{})),
			"GET "+green+configuration, "GET "+green+jwks)

		ask("gate off", s.serve(t, b, adopted, "--feature-gates=ServiceAccountIssuerDiscovery=false").client, "GET "+green+jwks)

		s.write(t, "revoked", cluster.key(0).ID)
		r = s.listen(t, b, "--revoked-keys-file=revoked")
		harness.WaitForKeys(t, r.client, green+jwks)
		ask("all revoked", r.client, "GET "+green+jwks)

		s.loseSources(t)
		r = s.listen(t, b, "--service-account-issuer="+green)
		ask("no keys", r.client, "GET "+green+configuration, "GET "+green+jwks)
		ask("no keys", s.ca.Client(r.AdminAddress), "GET http://admin/livez", "GET http://admin/readyz")
		return observed
	})
}

// observeResponse sends "METHOD URL [HEADER:VALUE]". A document's ETag is a digest, so it stands for the body.
func observeResponse(t *testing.T, client *http.Client, line string) []string {
	t.Helper()
	words := strings.Fields(line)
	request, err := http.NewRequestWithContext(t.Context(), words[0], words[1], http.NoBody)
	check(t, err)
	for _, field := range words[2:] {
		name, value, _ := strings.Cut(field, ":")
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	check(t, err)

	observed := []string{fmt.Sprint(response.StatusCode)}
	for name, values := range response.Header {
		if name != "Date" && name != "Content-Length" {
			// A description is only wording.
			value, _, _ := strings.Cut(strings.Join(values, ", "), ", error_description=")
			observed = append(observed, name+": "+value)
		}
	}
	if response.Header.Get("Access-Control-Allow-Origin") == "" {
		observed = append(observed, "no CORS")
	}
	return observed
}

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (issuer_discovery_\w+|go_goroutines|process_resident_memory_bytes) (\w+)$`)
	seriesLine = regexp.MustCompile(`(?m)^(issuer_discovery_\w+?)(_bucket|_sum|_count)?(?:\{(.*)\})? \S+$`)
	labelPair  = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

func TestReleasedMetricsKeepTheirTypesAndLabels(t *testing.T) {
	t.Parallel()
	honour(t, v010, "metrics.txt", func(t *testing.T, b build) facts {
		s := newSite(t, nil)
		observed := facts{}
		r := s.serve(t, b, byFile)
		r.awaitReads(t)
		for _, path := range []string{discovery.ConfigurationPath, discovery.JWKSPath, "/other"} {
			harness.Get(t, r.client, green+path)
		}
		publisher := s.command(b, slices.Concat([]string{"publish", "public", "--watch"}, adopted.flags)...).Listen(t)
		publisher.WaitReady(t)

		observeMetrics(observed, "serve ", r.Admin(t, "/metrics").Body)
		observeMetrics(observed, "publish ", publisher.Admin(t, "/metrics").Body)
		return observed
	})
}

// observeMetrics takes a series' labels as one fact, because a further label breaks queries that join on them all.
func observeMetrics(observed facts, command, exposition string) {
	for _, match := range typeLine.FindAllStringSubmatch(exposition, -1) {
		observed.add(command+match[1], match[2])
	}
	for _, match := range seriesLine.FindAllStringSubmatch(exposition, -1) {
		var names []string
		for _, pair := range labelPair.FindAllStringSubmatch(match[3], -1) {
			names = append(names, pair[1])
			if match[1] != "issuer_discovery_build_info" {
				observed.add(command+match[1], pair[0])
			}
		}
		observed.add(command+match[1], match[2]+"{"+strings.Join(names, ",")+"}")
	}
}
