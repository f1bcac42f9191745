package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
)

// test/released opens what the releases really stored. These tests are about when old records are read and deleted.

const url = "https://oidc.example"

// format1 is a ledger in which a source has answered.
func format1(source string) string {
	return fmt.Sprintf(`{"version":1,"sources":[{"name":%q,"observedAt":"2000-01-01T00:00:00Z","keys":{}}],"keys":[]}`, source)
}

const object = `{"version":2,"id":"uid","urls":["https://oidc.example/a"],"sources":["secret"],"provider":"serve /fleet.yaml",
	"object":{"kind":"Secret","namespace":"a","name":"b","created":"2000-01-01T00:00:00Z"},"history":{"urls":["https://oidc.example/a"]},
	"keyring":{"version":1,"sources":[],"keys":[]}}`

type site struct {
	t          *testing.T
	raw, store state.Store
	urls       []string
}

func newSite(t *testing.T, urls ...string) *site {
	s := &site{t: t, raw: state.Directory(t.TempDir()), urls: urls}
	s.restart()
	return s
}

func (s *site) restart() {
	s.store = Store(s.raw, Process{Command: "serve", URLs: func() []issuerurl.Address { return issuerurl.Addresses(s.urls) }})
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) writeOld(name, content string) {
	_, err := state.Update(s.t.Context(), s.raw, name, func([]byte) ([]byte, error) { return []byte(content), nil })
	s.check(err)
}

// sync lists the records and writes the unsaved ones, as a syncer does. It returns the listing.
func (s *site) sync() map[string]state.Record {
	records, err := s.store.List(s.t.Context(), nil)
	s.check(err)
	for name, r := range records {
		if r.Unsaved {
			_, err := state.Update(s.t.Context(), s.store, name, func([]byte) ([]byte, error) { return nil, nil })
			s.check(err)
		}
	}
	return records
}

func (s *site) onlyIssuer() (r record.Issuer, unsaved bool) {
	s.t.Helper()
	records := slices.Collect(maps.Values(s.sync()))
	if len(records) != 1 {
		s.t.Fatalf("%d records are listed", len(records))
	}
	r, err := record.DecodeIssuer(records[0].Data)
	s.check(err)
	return r, records[0].Unsaved
}

func (s *site) has(name string) bool {
	r, err := s.raw.Get(s.t.Context(), name)
	s.check(err)
	return r.Data != nil
}

func TestAnOldRecordIsConvertedOnceAndAgainWhenAnOldReplicaChangesIt(t *testing.T) {
	s := newSite(t, url)
	s.writeOld(state.RecordName(url), format1("first"))
	if r, unsaved := s.onlyIssuer(); !unsaved || r.URLs[0] != url {
		t.Errorf("at first: %+v, unsaved %t", r, unsaved)
	}
	s.restart()
	if _, unsaved := s.onlyIssuer(); unsaved {
		t.Error("a restart converts it again")
	}
	s.writeOld(state.RecordName(url), format1("second"))
	if r, unsaved := s.onlyIssuer(); !unsaved || !slices.Equal(r.UsedNames.Sources, []string{"first", "second"}) {
		t.Errorf("after a change: %+v, unsaved %t", r, unsaved)
	}
}

func TestAnOldRecordIsDeletedAnHourAfterItsLastChangeIfItsURLIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		name := state.RecordName(url)
		expectAfter := func(wait time.Duration, kept bool) {
			t.Helper()
			s.sync()
			time.Sleep(wait)
			s.sync()
			if s.has(name) != kept {
				t.Fatalf("after %s, want the old record's presence to be %t", wait, kept)
			}
		}
		s.writeOld(name, format1("first"))
		expectAfter(2*time.Hour, true)
		s.urls = []string{url}
		expectAfter(59*time.Minute, true)
		s.writeOld(name, format1("second"))
		expectAfter(59*time.Minute, true)
		expectAfter(time.Minute, false)

		s.restart()
		if r, _ := s.onlyIssuer(); r.URLs[0] != url || len(r.UsedNames.Sources) != 2 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestARemovedRecordDoesNotComeBackFromItsOldOne(t *testing.T) {
	s := newSite(t)
	s.writeOld(state.RecordName("uid")+".serve.object", object)
	s.onlyIssuer()
	s.check(state.Remove(t.Context(), s.store, state.ObjectName("uid", "serve")))
	s.restart()
	if records := s.sync(); len(records) > 0 {
		t.Errorf("got %v", records)
	}
}

func TestACorruptOldRecordIsReportedAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, url)
		names := []string{state.RecordName(url), "a.1.issuer", "a.serve.object", "a.copy"}
		for _, name := range names {
			s.writeOld(name, object[:50])
		}
		s.sync()
		time.Sleep(2 * time.Hour)
		records := s.sync()
		for _, name := range names {
			if !strings.Contains(fmt.Sprint(records[name].Err), "corrupt") || !s.has(name) {
				t.Errorf("%s is listed as %+v", name, records[name])
			}
		}
	})
}

func TestAForgottenIssuerIsNotConvertedAgain(t *testing.T) {
	const url = "https://oidc.example/state-dir"
	entry := fmt.Sprintf(`{"version":2,"id":"a","urls":[%[1]q],"sources":["f"],"provider":"serve /fleet.yaml","history":{"urls":[%[1]q]},
		"keyring":{"version":1,"sources":[],"keys":[]}}`, url)
	for name, old := range map[string]map[string]string{
		"format 1": {state.RecordName(url): format1("f")},
		"format 2": {state.RecordName(url): format1("f"), state.RecordName("id:a") + ".1" + issuerSuffix: entry},
	} {
		s := newSite(t, url)
		for name, content := range old {
			s.writeOld(name, content)
		}
		s.onlyIssuer()
		s.restart()
		deleted, err := state.Forget(t.Context(), s.store, url)
		s.check(err)
		s.restart()
		if left := s.sync(); len(deleted) != 1 || len(left) > 0 {
			t.Errorf("%s: %q are deleted, and %d are left", name, deleted, len(left))
		}
	}
}

func TestAListingThatLeavesOutWhatIsKnownStillConvertsEveryOldRecord(t *testing.T) {
	s := newSite(t, url)
	s.writeOld(state.RecordName(url), format1("first"))
	s.writeOld(state.RecordName("uid")+".serve.object", object)
	s.sync()
	known := s.sync()
	list := func() map[string]state.Record {
		records, err := s.store.List(t.Context(), func(name string) state.Record { return state.Record{Version: known[name].Version} })
		s.check(err)
		return records
	}
	for name, r := range list() {
		if !r.IsLeftOut() {
			t.Errorf("at rest, %s is listed as %+v", name, r)
		}
	}
	s.writeOld(state.RecordName(url), format1("second"))
	records := list()
	for name, r := range records {
		if r.Err != nil || r.Unsaved != strings.HasPrefix(name, state.RecordName(url)) || len(records) != 2 {
			t.Errorf("after a change, %s is listed as %+v", name, r)
		}
	}
}

// eventful has a watch that tells of some names, for as long as it is wanted.
type eventful struct {
	state.Store
	names []string
}

func (e eventful) Watch(ctx context.Context, _ time.Duration, changed func(name, version string)) error {
	for _, name := range e.names {
		if ctx.Err() == nil {
			changed(name, "1")
		}
	}
	return nil
}

func TestAChangeOfAnOldRecordEndsTheWatch(t *testing.T) {
	store := Store(eventful{names: []string{"a" + state.IssuerSuffix, "b" + objectSuffix, "c" + state.IssuerSuffix}}, Process{})
	var got []string
	err := store.Watch(t.Context(), time.Second, func(name, _ string) { got = append(got, name) })
	if err != nil || !slices.Equal(got, []string{"a" + state.IssuerSuffix}) {
		t.Errorf("got %q, %v", got, err)
	}
}
