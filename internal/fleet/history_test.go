package fleet

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl"
	"github.com/issuerdiscovery/issuer-discovery/internal/config"
	"github.com/issuerdiscovery/issuer-discovery/internal/fleet/ending"
	"github.com/issuerdiscovery/issuer-discovery/internal/state"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/history"
	"github.com/issuerdiscovery/issuer-discovery/internal/state/record"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
	"github.com/issuerdiscovery/issuer-discovery/test/memorystore"
)

func (r *running) historyOf(text string) []history.Event {
	url := issuerurl.Address(text)

	return r.histories.Log(url).Events(url)
}

// expectChanges takes words such as "added", with a star for an initial event.
func (r *running) expectChanges(url, want string) {
	r.t.Helper()
	var got []string
	for _, event := range r.historyOf(url) {
		got = append(got, string(event.Change)+map[bool]string{true: "*"}[event.Initial])
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("the history of %s is %q, want %q", url, got, want)
	}
}

func (r *running) metric(name string) string {
	_, rest, _ := strings.Cut(r.metrics(), "issuer_discovery_"+name+" = ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (r *running) historyFile(url string) string {
	return r.path("state/" + state.RecordName(url) + ".serve.history.json")
}

func TestAStrangersKeyIsLoggedCountedAndRememberedAndARestartIsNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		r.key("blue.pub")
		r.configure(fromFile(blue, "blue.pub"))
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		expectIn(t, r.metrics(), "key_changes_total added = 0", "newest_key_timestamp_seconds "+blue+" = 0")
		hash := r.metric("key_set_hash")

		stranger := r.key("blue.pub")
		time.Sleep(time.Minute)
		const format = "issuer=%s event=key_added kid=%s fingerprint=%[2]s source=file:%s initial=false"
		line := fmt.Sprintf(format, blue, stranger.ID, r.path("blue.pub"))
		expectIn(t, r.log.String(), line, "event=key_removed")
		expectIn(t, r.metrics(), "key_changes_total added = 1", "key_changes_total removed = 1")
		newest := r.metric("newest_key_timestamp_seconds " + blue)
		if newest == "0" || r.metric("key_set_hash") == hash {
			t.Errorf("the metrics haven't moved:\n%s", r.metrics())
		}

		hash = r.metric("key_set_hash")
		r.stop()
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		r.expectChanges(blue, "added* added removed")
		expectIn(t, r.metrics(), "key_changes_total added = 0", blue+" = "+newest, "key_set_hash = "+hash)
		if lines := strings.Count(r.log.String(), "event="); lines != 3 {
			t.Errorf("the log has %d events:\n%s", lines, r.log.String())
		}

		r.stop()
		r.key("blue.pub")
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		r.expectChanges(blue, "added* added removed added removed")
		expectIn(t, r.metrics(), "key_changes_total added = 1")
	})
}

func TestAnObjectThatGoesLeavesItsHistoryUntilItIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.startFile(Config{Stores: r.stored().Stores, RefreshInterval: time.Hour})
		url := tenantURL("team/a")
		time.Sleep(time.Minute)
		r.put("team/a")
		time.Sleep(time.Minute)
		expectIn(t, r.metrics(), "key_changes_total added = 0")
		r.putData("team/a", []byte(`{"keys":[]}`), "")
		time.Sleep(time.Minute)
		r.cluster.Delete("team", "a-sa")
		time.Sleep(time.Minute)
		r.expectChanges(url, "added* removed issuer_removed issuer_ended")

		// Relying parties still trust the URL, so a new object's key is news.
		r.put("team/a")
		time.Sleep(time.Minute)
		r.cluster.Delete("team", "a-sa")
		time.Sleep(time.Minute)
		expectIn(t, r.metrics(), "key_changes_total added = 1", "key_changes_total issuer_removed = 2")
		expectIn(t, r.log.String(), "issuer="+url+" event=issuer_ended source=secret:team/a-sa")

		r.stop()
		time.Sleep(ending.KeepEnded - time.Hour)
		r.startFile(Config{Stores: r.stored().Stores, RefreshInterval: time.Hour})
		time.Sleep(time.Minute)
		r.expectChanges(url, "added* removed issuer_removed issuer_ended issuer_returned added issuer_removed removed issuer_ended")
		if !slices.Equal(issuerurl.Strings(r.historyURLs()), []string{url}) {
			t.Errorf("it reports on %q", r.historyURLs())
		}
		time.Sleep(time.Hour)
		r.expectChanges(url, "")
		if _, err := os.Stat(r.historyFile(url)); err == nil {
			t.Error("the record is still there")
		}
	})
}

func TestAStoreThatAnswersLateGetsWhatHasChangedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		store := memorystore.New(r.path("state"))
		r.key("blue.pub")
		r.configure(fromFile(blue, "blue.pub"))
		r.startFile(Config{Stores: []state.Store{store}})
		time.Sleep(time.Minute)
		r.stop()

		r.key("blue.pub")
		store.SetDown(true)
		r.startFile(Config{Stores: []state.Store{store}})
		if _, _, err := r.History(history.Query{}); err == nil {
			t.Error("it answers while it waits for the store")
		}
		time.Sleep(time.Minute)
		store.SetDown(false)
		time.Sleep(10 * time.Second)
		r.expectChanges(blue, "added* added removed")
		if r.metric("newest_key_timestamp_seconds "+blue) == "0" {
			t.Error("the new key passes for a first one")
		}
	})
}

func TestADeletedOrCorruptHistoryIsWrittenAgainOrLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		r.key("blue.pub")
		r.configure(fromFile(blue, "blue.pub"))
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		harness.ReplaceFile(t, r.historyFile(blue), []byte("{"))
		key := r.key("blue.pub")
		time.Sleep(time.Minute)
		r.expect(blue, key)
		report, _, _ := r.History(history.Query{})
		expectIn(t, fmt.Sprint(report.Warnings), "history.json", "corrupt")

		if err := os.Remove(r.historyFile(blue)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		r.stop()
		r.startFile(r.stored())
		r.expectChanges(blue, "added* added removed")
	})
}

func TestAnEventFromAClockThatIsAheadIsAWarningAndKeepsNoAlertFiring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		r.key("blue.pub")
		r.configure(fromFile(blue, "blue.pub"))
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		r.key("blue.pub")
		time.Sleep(time.Minute)
		r.stop()
		stored, _ := os.ReadFile(r.historyFile(blue))
		harness.ReplaceFile(t, r.historyFile(blue), []byte(strings.ReplaceAll(string(stored), "2000-01-01T00:01", "2000-01-02T00:01")))

		r.startFile(r.stored())
		report, _, _ := r.History(history.Query{})
		expectIn(t, fmt.Sprint(report.Warnings), "has events in the future")
		expectIn(t, r.metrics(), "newest_key_timestamp_seconds "+blue+" = 0")
	})
}

func TestAnObjectThatIsRefusedAgainAndAgainDoesNotFillTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.startFile(Config{})
		for range 100 {
			r.cluster.Put("team", "a-sa", harness.ECKey(t).PublicPEM, strings.Repeat("x", 9000))
			time.Sleep(2 * time.Second)
			r.cluster.Delete("team", "a-sa")
			time.Sleep(2 * time.Second)
		}
		if got := strings.Count(r.log.String(), `msg="an object gets no issuer"`); got == 0 || got > 30 {
			t.Errorf("it is logged %d times", got)
		}
	})
}

func TestReplicasThatDisagreeForHoursLeaveRoomInTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memorystore.New(t.TempDir())
		start := func() (*running, *harness.Key) {
			r := newRunning(t)
			key := r.key("blue.pub")
			issuer := config.Issuer{URLs: []issuerurl.Address{blue}, Sources: []config.Source{{File: r.path("blue.pub")}}}
			if err := r.startFlags(Config{Stores: []state.Store{store}, RefreshInterval: time.Minute}, issuer); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			return r, key
		}
		old, key := start()
		bad, _ := start()
		time.Sleep(time.Minute)
		report, _, _ := old.History(history.Query{})
		expectIn(t, fmt.Sprint(report.Warnings), "has other keys for "+blue)
		time.Sleep(3 * time.Hour)
		if got := len(old.historyOf(blue)); got > 25 {
			t.Errorf("there are %d events", got)
		}
		bad.stop()
		time.Sleep(3 * time.Hour)
		if got := old.histories.Log(blue).State().With(history.Added); len(got) != 1 || got[0].ID != key.ID {
			t.Errorf("the history ends with %v, and the one server has %s", got, key.ID)
		}
	})
}

func TestASourceThatFlapsForAnHourFillsNeitherTheStoreNorTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withTemplate(t)
		r.templates = strings.Replace(objectTemplate, ", keyRetention: 1h", "", 1)
		r.configure()
		store := memorystore.New(r.path("state"))
		r.put("team/calm")
		versions := [][]byte{r.put("team/flapping").PublicPEM, harness.ECKey(t).PublicPEM, []byte("not a key")}
		r.startFile(Config{Stores: []state.Store{store}})
		time.Sleep(time.Second)
		r.put("team/calm")

		flap := func(minutes int) (lines, stored int) {
			for n := range 30 * minutes {
				r.putData("team/flapping", versions[n%len(versions)], "")
				time.Sleep(2 * time.Second)
			}
			records, _ := store.List(t.Context(), nil)
			for _, record := range records {
				stored += len(record.Data)
			}
			return strings.Count(r.log.String(), "\n"), stored
		}
		earlyLines, earlySize := flap(10)
		lines, size := flap(49)
		if lines > earlyLines || lines > 250 || size > earlySize+earlySize/100 {
			t.Errorf("after 10 minutes there are %d lines and %d bytes, and after 59 there are %d and %d", earlyLines, earlySize, lines, size)
		}
		stranger := r.put("team/flapping")
		time.Sleep(time.Second)
		expectIn(t, r.log.String(), "event=key_added kid="+stranger.ID)
		r.expectChanges(tenantURL("team/calm"), "added* added removed")
		if got := len(r.historyOf(tenantURL("team/flapping"))); got != history.MaxEvents {
			t.Errorf("it has %d events", got)
		}
	})
}

func TestEachCommandHasAHistoryOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunning(t)
		r.key("blue.pub")
		r.configure(fromFile(blue, "blue.pub"))
		r.startFile(r.stored())
		time.Sleep(time.Minute)
		r.stop()
		r.key("blue.pub")
		r.startFile(Config{Stores: r.stored().Stores, Provider: record.Provider{Command: record.Publish, File: "fleet.yaml"}})
		time.Sleep(time.Minute)
		r.expectChanges(blue, "added*")
	})
}

func TestOnlyAKeyThatWasThereAtTheStartMayBeOlder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rotated, late = "https://oidc.example/rotated", "https://oidc.example/late"
		entries := []string{fromFile(blue, "blue.pub"), fromFile(rotated, "rotated.pub"), fromFile(late, "late.pub")}
		r := withTemplate(t, entries...)
		r.templates = strings.Replace(objectTemplate, ", keyRetention: 1h", "", 1)
		r.configure(entries...)
		r.key("blue.pub")
		r.key("green.pub")
		r.key("rotated.pub")
		r.put("team/first")
		r.startFile(Config{})
		time.Sleep(time.Minute)
		r.key("late.pub")
		r.key("rotated.pub")
		r.put("team/second")
		time.Sleep(time.Minute)
		r.configure(entries[0]+", keyRetention: 1m", entries[1]+", keyRetention: 1m", entries[2], fromFile(green, "green.pub"))
		time.Sleep(time.Minute)

		var got []string
		for _, issuer := range r.Status("").Issuers {
			if issuer.Keys[0].MayBeOlder {
				got = append(got, issuer.URL)
			}
		}
		if want := []string{blue, tenantURL("team/first")}; !slices.Equal(got, want) {
			t.Errorf("the keys of %q may be older, want %q", got, want)
		}
	})
}
