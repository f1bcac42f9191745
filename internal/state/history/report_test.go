package history

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheJSONStaysAsItIs(t *testing.T) {
	log := Log{}.then(0, "a:added").then(1, "a:retained")
	issuers := []Issuer{log.Timeline(blue), log.Snapshot(blue, second(1), false), log.Snapshot(blue, second(-1), false), Log{}.Timeline(blue)}
	var got strings.Builder
	if err := (Report{APIVersion: "v", Kind: Kind, Time: second(2)}).Write(&got, slices.Values(issuers)); err != nil {
		t.Fatal(err)
	}
	const want = `{"apiVersion":"v","kind":"History","time":"2026-03-17T12:00:02Z","issuers":[` +
		`{"url":"https://oidc.example/blue","since":"2026-03-17T12:00:00Z","events":[` +
		`{"time":"2026-03-17T12:00:00Z","change":"added","kid":"a","fingerprint":"A","source":"file:sa.pub",` +
		`"issuer":"https://oidc.example/blue","initial":true},` +
		`{"time":"2026-03-17T12:00:01Z","change":"retained","kid":"a","fingerprint":"A","source":"file:sa.pub",` +
		`"issuer":"https://oidc.example/blue"}]},` +
		`{"url":"https://oidc.example/blue","since":"2026-03-17T12:00:00Z","state":"running","keys":[` +
		`{"kid":"a","fingerprint":"A","state":"retained","since":"2026-03-17T12:00:01Z","source":"file:sa.pub"}]},` +
		`{"url":"https://oidc.example/blue","since":"2026-03-17T12:00:00Z","state":"unknown"},` +
		`{"url":"https://oidc.example/blue","events":[]}]}`
	if strings.ReplaceAll(got.String(), "\n", "") != want || !json.Valid([]byte(got.String())) {
		t.Error(got.String())
	}
}

func TestARemovedIssuersKeysArePublishedOnlyInItsCopy(t *testing.T) {
	log := Log{}.then(0, "a:added b:revoked").then(1, "a:added b:revoked :issuer_removed")
	served := log.Snapshot(blue, second(1), false)
	copied := log.Snapshot(blue, second(1), true)
	if served.State != StateRemoved || len(served.Keys) != 0 || len(copied.Keys) != 1 {
		t.Errorf("served: %+v, copied: %+v", served, copied)
	}
}

func TestATableKeepsTextFromASourceOnItsLine(t *testing.T) {
	log := Log{}.then(0, "a\x1b[2J:added")
	for _, report := range []Report{{Issuers: []Issuer{log.Timeline(blue)}}, {At: noon, Issuers: []Issuer{log.Snapshot(blue, noon, false)}}} {
		var got strings.Builder
		if err := report.Print(&got); err != nil || !strings.Contains(got.String(), `a\x1b[2J (fingerprint A\x1b[2J)`) {
			t.Errorf("%q, %v", got.String(), err)
		}
	}
}

func TestATimeIsReadAsPeopleTypeItOrRefused(t *testing.T) {
	now := noon.Add(36 * time.Hour)
	for _, text := range []string{
		"2026-03-17T12:00:00Z", "2026-03-17T12:00:00.000Z*", "2026-03-17 12:00Z", "2026-03-17t12:00:00z",
		" 2026-03-17 13:00:00+01:00\n", "36h", "-36h",
	} {
		if got, err := ParseTime(text, now); !got.Equal(noon) {
			t.Errorf("%q is %s, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "2026-03-17", "2026-03-17T12:00:00", "last Tuesday", "3d", "--1h", "0001-01-01T00:00:00Z", "2026-03-20T12:00:00Z",
	} {
		if got, err := ParseTime(text, now); err == nil {
			t.Errorf("%q is %s", text, got)
		}
	}
}
