package status

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/pkg/jwks"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func expectPrinted(t *testing.T, report Report, want string) {
	t.Helper()
	var out strings.Builder
	report.Time = noon
	if err := report.Print(&out); err != nil || out.String() != want[1:] {
		t.Errorf("got %v:\n%s\nwant:%s", err, out.String(), want)
	}
}

func TestTheTableShowsWhereARotationStands(t *testing.T) {
	rsa := harness.RSAKey(t)
	ec := harness.ECKey(t)
	key := func(id string, pair *harness.Key, state jwks.KeyState, age time.Duration, sources ...string) jwks.KeyStatus {
		k, err := jwks.NewKey(id, pair.Public())
		if err != nil {
			t.Fatal(err)
		}
		return jwks.KeyStatus{Key: k, State: state, Sources: sources, PublishedSince: noon.Add(-age)}
	}
	retained := key("old", rsa, jwks.Retained, 72*time.Hour)
	revoked := key("leaked\x1b[2J", rsa, jwks.Revoked, 0, "file:a")
	retained.RetainedUntil = noon.Add(3 * time.Hour)
	revoked.PublishedSince = time.Time{}
	issuer := Describe(jwks.Status{
		Ready: true,
		Keys: []jwks.KeyStatus{
			key("current", rsa, jwks.Active, 5*time.Hour, "file:a", "apiserver:b"), revoked, retained,
			key("next", ec, jwks.Active, 10*time.Minute, "file:a"), key("partial", ec, jwks.Active, time.Minute, "apiserver:b"),
		},
		Sources: []jwks.SourceStatus{
			{Name: "file:a", LastSuccess: noon.Add(-4 * time.Minute), Err: errors.New("is empty")},
			{Name: "apiserver:b", LastSuccess: noon, Reading: jwks.Reading{Disputed: []string{"partial"}}},
		},
	}, 5*time.Minute, noon.Add(-72*time.Hour))
	issuer.URL = "https://a.example"
	issuer.Adopted = true
	issuer.ServedSince = noon.Add(-time.Hour)
	expectPrinted(t, Report{Issuers: []Issuer{issuer}}, `
Issuer: https://a.example (adopted from the cluster)
Last request: none in the last 60m
Source 1: file:a
Source 2: apiserver:b

KEY ID         ALG    STATE     SOURCES  PUBLISHED  SAFE TO SIGN
leaked\x1b[2J  RS256  revoked   1        -          -
old            RS256  retained  -        3d+ ago    -
current        RS256  active    1,2      5h ago     now
next           ES256  active    1        10m ago    in 15m
partial        ES256  active    2        60s ago    no: disputed

note: the key old is retained until 2030-01-02 15:00Z (in 3h)
stale source: file:a, last read 2030-01-02 11:56Z (4m ago): is empty
disagreement: only some apiserver replicas list the key partial
warning: key next brings a new algorithm, ES256; go-oidc reads the list of algorithms once, so restart its users before it signs
`)
}

func TestAFleetIsSummarisedWithTheUnhealthyFirst(t *testing.T) {
	keys := []Key{{State: "active"}, {State: "revoked"}}
	live := []Source{{LastSuccess: noon}}
	expectPrinted(t, Report{Problems: []string{"one\ntwo"}, Issuers: []Issuer{
		{URL: "https://ok", Ready: true, Keys: keys, Sources: live},
		{URL: "https://weak", Ready: true, Keys: keys, Sources: live, Warnings: []string{"short key"}},
		{URL: "https://stale", Ready: true, Keys: keys, Sources: []Source{{Name: "jwks:b"}}},
		{URL: "https://empty", Ready: true, Keys: keys[1:], Sources: live},
		{URL: "https://down", Sources: []Source{{Name: "jwks:a", Error: "refused"}}},
	}}, `
5 issuers: 2 down, 1 degraded, 1 with warnings, 1 ok. Use --issuer URL for one's keys.

ISSUER         HEALTH    ACTIVE  RETAINED  REVOKED  LAST REQUEST  NOTE
https://empty  down      0       0         1        -             problem: the published set is empty, so no token verifies
https://down   down      0       0         0        -             stale source: jwks:a, not read since the start: refused
https://stale  degraded  1       0         1        -             stale source: jwks:b, not read since the start: no answer yet
https://weak   warning   1       0         1        -             warning: short key
https://ok     ok        1       0         1        -             -

problem: one; two
`)
}

func TestOnlyAReportOfThisVersionIsTaken(t *testing.T) {
	for body, want := range map[string]string{
		`<html>`:       "without a status report",
		`{"keys": []}`: "without a status report",
		`{"apiVersion": "issuer-discovery/v2", "kind": "Status"}`: `has version "issuer-discovery/v2"`,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
		_, err := Fetch(t.Context(), server.Listener.Addr().String(), "")
		server.Close()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", body, err, want)
		}
	}
}
